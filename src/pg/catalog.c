/*
 * catalog.c
 *		Looking up the extension's own objects, types, functions and columns.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_index.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "pg/catalog.h"
#include "pg/compat.h"

typedef struct Installation
{
	Oid extension;
	Oid schema;
	Oid vector_type;
	Oid projection_type;
	Oid input_type;
	NameData version;
} Installation;

static Installation cached;

/*
 * The cache is valid while these are equal.  Counting, unlike a flag, also catches an
 * invalidation that arrives while the cache is being filled.
 */
static uint64 ninvalidations = 1;
static uint64 cached_after = 0;

/*
 * Creating, dropping or moving the extension changes its types, and an update changes
 * its functions, so watching those is enough.
 */
static void
forget_installation(Datum arg, int cache_id, uint32 hash)
{
	ninvalidations++;
}

static Oid
type_in_schema(const char *name, Oid schema)
{
	return GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum(name),
						   ObjectIdGetDatum(schema));
}

/* NULL in a database that does not have the extension */
static const Installation *
find_installation(void)
{
	uint64 ninvalidations_before = ninvalidations;
	Relation catalog;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	bool isnull;

	if (cached_after == ninvalidations)
		return OidIsValid(cached.extension) ? &cached : NULL;

	cached = (Installation){0};
	catalog = table_open(ExtensionRelationId, AccessShareLock);
	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum("cknn"));
	scan = systable_beginscan(catalog, ExtensionNameIndexId, true, NULL, 1, &key);
	tuple = systable_getnext(scan);
	if (HeapTupleIsValid(tuple))
	{
		cached.extension = ((Form_pg_extension) GETSTRUCT(tuple))->oid;
		cached.schema = ((Form_pg_extension) GETSTRUCT(tuple))->extnamespace;
		namestrcpy(&cached.version, TextDatumGetCString(heap_getattr(
										tuple, Anum_pg_extension_extversion,
										RelationGetDescr(catalog), &isnull)));
		cached.vector_type = type_in_schema("cvector", cached.schema);
		cached.projection_type = type_in_schema("cknn_projection", cached.schema);
		cached.input_type = type_in_schema("cknn_input", cached.schema);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);

	cached_after = ninvalidations_before;
	return find_installation();
}

static const Installation *
installation(void)
{
	const Installation *found = find_installation();

	if (found == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("extension \"cknn\" does not exist"));
	return found;
}

const char *
cknn_installed_version(void)
{
	return NameStr(installation()->version);
}

void
cknn_require_update(void)
{
	if (strcmp(cknn_installed_version(), CKNN_VERSION) != 0)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("extension \"cknn\" is at version %s, but its library is version %s",
				   cknn_installed_version(), CKNN_VERSION),
			errhint(CKNN_UPDATE_HINT));
}

Oid
cknn_vector_type(void)
{
	return installation()->vector_type;
}

Oid
cknn_projection_type(void)
{
	return installation()->projection_type;
}

/* Until the extension is updated, a type of that name would be some user's. */
Oid
cknn_input_type(void)
{
	return strcmp(cknn_installed_version(), "0.1.0") == 0 ||
				   strcmp(cknn_installed_version(), "0.2.0") == 0
			   ? InvalidOid
			   : installation()->input_type;
}

char *
cknn_qualify(const char *name)
{
	return quote_qualified_identifier(get_namespace_name(installation()->schema), name);
}

char *
cknn_operator_sql(const char *name)
{
	return psprintf("OPERATOR(%s.%s)",
					quote_identifier(get_namespace_name(installation()->schema)), name);
}

/*
 * Membership in the extension does not prove that its script created the function,
 * since an ordinary role that installs a trusted extension can add its own.  The
 * script's objects are owned by a superuser.  That role may have lost the attribute
 * since, so the owner of cvector counts too.
 */
bool
cknn_is_our_function(Oid function, const char *name)
{
	Oid owner;

	if (function < FirstNormalObjectId || find_installation() == NULL ||
		(name != NULL && strcmp(get_func_name(function), name) != 0) ||
		getExtensionOfObject(ProcedureRelationId, function) !=
			installation()->extension)
		return false;
	owner = GetSysCacheOid1(PROCOID, Anum_pg_proc_proowner, ObjectIdGetDatum(function));
	return superuser_arg(owner) ||
		   owner == GetSysCacheOid1(TYPEOID, Anum_pg_type_typowner,
									ObjectIdGetDatum(cknn_vector_type()));
}

bool
cknn_is_users_function(Oid function)
{
	return function >= FirstNormalObjectId && !cknn_is_our_function(function, NULL);
}

char *
cknn_named_operator_sql(Oid oid)
{
	HeapTuple tuple = SearchSysCache1(OPEROID, ObjectIdGetDatum(oid));
	Form_pg_operator form;
	char *sql;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for operator %u", oid);
	form = (Form_pg_operator) GETSTRUCT(tuple);
	sql = psprintf("OPERATOR(%s.%s)",
				   quote_identifier(get_namespace_name_or_temp(form->oprnamespace)),
				   NameStr(form->oprname));
	ReleaseSysCache(tuple);
	return sql;
}

char *
cknn_equality_sql(Oid type)
{
	return cknn_named_operator_sql(lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr);
}

Oid
cknn_btree_operator(Oid type, int16 strategy)
{
	const TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY);

	return get_opfamily_member(entry->btree_opf, entry->btree_opintype,
							   entry->btree_opintype, strategy);
}

Oid
cknn_argument_type(FunctionCallInfo fcinfo, int argno)
{
	Oid type = get_fn_expr_argtype(fcinfo->flinfo, argno);

	if (!OidIsValid(type))
		elog(ERROR, "could not determine the type of argument %d", argno + 1);
	return type;
}

bool
cknn_type_is_numeric(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID || type == FLOAT4OID ||
		   type == FLOAT8OID || type == NUMERICOID;
}

char **
cknn_argument_names(Oid function)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	Oid *types;
	char **names;
	char *modes;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	get_func_arg_info(tuple, &types, &names, &modes);
	ReleaseSysCache(tuple);
	return names;
}

ArrayType *
cknn_make_array(Oid element_type, Datum *values, int count)
{
	int16 length;
	bool by_value;
	char alignment;

	get_typlenbyvalalign(element_type, &length, &by_value, &alignment);
	return construct_array(values, count, element_type, length, by_value, alignment);
}

static int
compare_labels(const ListCell *a, const ListCell *b)
{
	float4 left = ((Form_pg_enum) lfirst(a))->enumsortorder;
	float4 right = ((Form_pg_enum) lfirst(b))->enumsortorder;

	return (left > right) - (left < right);
}

ArrayType *
cknn_enum_labels(Oid type)
{
	CatCList *members = SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(type));
	int count = members->n_members;
	Datum *labels = palloc(sizeof(Datum) * count);
	List *sorted = NIL;

	for (int i = 0; i < count; i++)
		sorted = lappend(sorted, GETSTRUCT(&members->members[i]->tuple));
	list_sort(sorted, compare_labels);
	for (int i = 0; i < count; i++)
		labels[i] = ObjectIdGetDatum(((Form_pg_enum) list_nth(sorted, i))->oid);
	ReleaseSysCacheList(members);
	return cknn_make_array(type, labels, count);
}

void
cknn_catalog_init(void)
{
	CacheRegisterSyscacheCallback(TYPEOID, forget_installation, (Datum) 0);
	CacheRegisterSyscacheCallback(PROCOID, forget_installation, (Datum) 0);
}

CknnColumn *
cknn_column(Oid relid, AttrNumber attnum)
{
	CknnColumn *column = palloc(sizeof(CknnColumn));

	column->name = get_attname(relid, attnum, false);
	column->attnum = attnum;
	get_atttypetypmodcoll(relid, attnum, &column->type, &column->typmod,
						  &column->collation);
	return column;
}

CknnColumn *
cknn_column_named(Oid relid, const char *name)
{
	AttrNumber attnum = get_attnum(relid, name);

	return attnum == InvalidAttrNumber ? NULL : cknn_column(relid, attnum);
}

Node *
cknn_column_generation(Oid relid, const char *name)
{
	HeapTuple tuple = SearchSysCacheCopyAttName(relid, name);
	Form_pg_attribute column =
		tuple != NULL ? (Form_pg_attribute) GETSTRUCT(tuple) : NULL;
	Relation defaults;
	ScanKeyData keys[2];
	SysScanDesc scan;
	Node *expression = NULL;
	bool is_null;

	if (column == NULL || column->attgenerated != ATTRIBUTE_GENERATED_STORED)
		return NULL;
	defaults = table_open(AttrDefaultRelationId, AccessShareLock);
	ScanKeyInit(&keys[0], Anum_pg_attrdef_adrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	ScanKeyInit(&keys[1], Anum_pg_attrdef_adnum, BTEqualStrategyNumber, F_INT2EQ,
				Int16GetDatum(column->attnum));
	scan = systable_beginscan(defaults, AttrDefaultIndexId, true, NULL, 2, keys);
	tuple = systable_getnext(scan);
	if (HeapTupleIsValid(tuple))
		expression = stringToNode(TextDatumGetCString(heap_getattr(
			tuple, Anum_pg_attrdef_adbin, RelationGetDescr(defaults), &is_null)));
	systable_endscan(scan);
	table_close(defaults, AccessShareLock);
	return expression;
}

bool
cknn_columns_include(const List *columns, const CknnColumn *column)
{
	ListCell *cell;

	foreach(cell, columns)
		if (((CknnColumn *) lfirst(cell))->attnum == column->attnum)
			return true;
	return false;
}

bool
cknn_column_is_readable(Oid relid, AttrNumber attnum)
{
	return pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK ||
		   pg_attribute_aclcheck(relid, attnum, GetUserId(), ACL_SELECT) == ACLCHECK_OK;
}

void
cknn_require_executable(Oid function)
{
	AclResult permission = cknn_function_aclcheck(function, GetUserId(), ACL_EXECUTE);

	if (permission != ACLCHECK_OK)
		aclcheck_error(permission, OBJECT_FUNCTION, get_func_name(function));
}

List *
cknn_primary_key(Oid relid)
{
	Relation rel = relation_open(relid, AccessShareLock);
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, RelationGetIndexList(rel))
	{
		HeapTuple tuple = SearchSysCache1(INDEXRELID, lfirst_oid(cell));
		Form_pg_index index;

		if (!HeapTupleIsValid(tuple))
			continue;
		index = (Form_pg_index) GETSTRUCT(tuple);
		for (int i = 0; index->indisprimary && i < index->indnkeyatts; i++)
			columns = lappend(columns, cknn_column(relid, index->indkey.values[i]));
		ReleaseSysCache(tuple);
	}
	relation_close(rel, NoLock);
	return columns;
}

List *
cknn_dependents(Oid class, Oid object, int subid)
{
	Relation depend = table_open(DependRelationId, AccessShareLock);
	List *dependents = NIL;
	ScanKeyData keys[3];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], Anum_pg_depend_refclassid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(class));
	ScanKeyInit(&keys[1], Anum_pg_depend_refobjid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(object));
	ScanKeyInit(&keys[2], Anum_pg_depend_refobjsubid, BTEqualStrategyNumber, F_INT4EQ,
				Int32GetDatum(subid));
	scan = systable_beginscan(depend, DependReferenceIndexId, true, NULL,
							  subid != 0 ? 3 : 2, keys);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		dependents =
			lappend(dependents, memcpy(palloc(sizeof(FormData_pg_depend)),
									   GETSTRUCT(tuple), sizeof(FormData_pg_depend)));
	systable_endscan(scan);
	table_close(depend, AccessShareLock);
	return dependents;
}

List *
cknn_dependent_views(Oid relid)
{
	Relation rules = table_open(RewriteRelationId, AccessShareLock);
	List *views = NIL;
	ListCell *cell;

	foreach(cell, cknn_dependents(RelationRelationId, relid, 0))
	{
		Form_pg_depend dependent = lfirst(cell);
		HeapTuple rule = dependent->classid == RewriteRelationId
							 ? get_catalog_object_by_oid(rules, Anum_pg_rewrite_oid,
														 dependent->objid)
							 : NULL;
		Oid view =
			rule != NULL ? ((Form_pg_rewrite) GETSTRUCT(rule))->ev_class : InvalidOid;

		if (get_rel_relkind(view) == RELKIND_VIEW)
			views = list_append_unique_oid(views, view);
	}
	table_close(rules, AccessShareLock);
	return views;
}

Oid
cknn_relation_owner(Oid relid)
{
	return GetSysCacheOid1(RELOID, Anum_pg_class_relowner, ObjectIdGetDatum(relid));
}

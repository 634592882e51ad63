/*
 * columns.c
 *		Looking up a relation's columns and keys.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_index.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "pg/columns.h"
#include "shard/citus.h"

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

static Node *
read_default(Oid relid, AttrNumber attnum)
{
	Relation defaults = table_open(AttrDefaultRelationId, AccessShareLock);
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;
	Node *expression = NULL;
	bool is_null;

	ScanKeyInit(&keys[0], Anum_pg_attrdef_adrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	ScanKeyInit(&keys[1], Anum_pg_attrdef_adnum, BTEqualStrategyNumber, F_INT2EQ,
				Int16GetDatum(attnum));
	scan = systable_beginscan(defaults, AttrDefaultIndexId, true, NULL, 2, keys);
	tuple = systable_getnext(scan);
	if (HeapTupleIsValid(tuple))
		expression = stringToNode(TextDatumGetCString(heap_getattr(
			tuple, Anum_pg_attrdef_adbin, RelationGetDescr(defaults), &is_null)));
	systable_endscan(scan);
	table_close(defaults, AccessShareLock);
	return expression;
}

Node *
cknn_column_generation(Oid relid, const char *name)
{
	HeapTuple tuple = SearchSysCacheCopyAttName(relid, name);
	Form_pg_attribute column;

	if (!HeapTupleIsValid(tuple))
		return NULL;
	column = (Form_pg_attribute) GETSTRUCT(tuple);
	return column->attgenerated == ATTRIBUTE_GENERATED_STORED
			   ? read_default(relid, column->attnum)
			   : NULL;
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

bool
cknn_has_unique_ctid(Oid relid)
{
	char kind = get_rel_relkind(relid);

	return kind == RELKIND_MATVIEW ||
		   (kind == RELKIND_RELATION &&
			find_inheritance_children(relid, NoLock) == NIL &&
			cknn_citus_nshards(relid) == 0);
}

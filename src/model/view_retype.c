/*
 * view_retype.c
 *		Changing the type of a column of a model's view.
 *
 * CREATE OR REPLACE VIEW cannot do that, and dropping the view would lose its grants
 * and dependents.  A view stores no rows, so only its catalog entry needs to change,
 * provided that nothing else relies on the old type and that the query is replaced
 * straight after.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_type.h"
#include "commands/tablecmds.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "model/model.h"

bool
cknn_view_needs_retype(Oid relid, const CknnColumn *old, const CknnColumn *new)
{
	List *dependents;

	if (old->type == new->type && old->typmod == new->typmod &&
		old->collation == new->collation)
		return false;

	dependents = cknn_dependents(RelationRelationId, relid, old->attnum);
	if (dependents != NIL)
	{
		Form_pg_depend entry = linitial(dependents);
		ObjectAddress user = {entry->classid, entry->objid, entry->objsubid};

		ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot change column \"%s\" of model \"%s\" from type %s to %s",
					   old->name, get_rel_name(relid),
					   format_type_with_typemod(old->type, old->typmod),
					   format_type_be(new->type)),
				errdetail("%s depends on it.", getObjectDescription(&user, false)),
				errhint("Drop that object, or make it do without the column."));
	}

	find_composite_type_dependencies(get_rel_type_id(relid), NULL, get_rel_name(relid));
	return true;
}

void
cknn_view_retype(Oid relid, const CknnColumn *old, const CknnColumn *new)
{
	ObjectAddress column = {RelationRelationId, relid, old->attnum};
	Relation catalog = table_open(DependRelationId, RowExclusiveLock);
	ScanKeyData keys[3];
	SysScanDesc scan;
	HeapTuple tuple;
	Form_pg_attribute attribute;

	/* A view's column depends only on its type and its collation. */
	ScanKeyInit(&keys[0], Anum_pg_depend_classid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(RelationRelationId));
	ScanKeyInit(&keys[1], Anum_pg_depend_objid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	ScanKeyInit(&keys[2], Anum_pg_depend_objsubid, BTEqualStrategyNumber, F_INT4EQ,
				Int32GetDatum(old->attnum));
	scan = systable_beginscan(catalog, DependDependerIndexId, true, NULL, 3, keys);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		CatalogTupleDelete(catalog, &tuple->t_self);
	systable_endscan(scan);
	table_close(catalog, RowExclusiveLock);
	recordDependencyOn(&column, &(ObjectAddress){TypeRelationId, new->type},
					   DEPENDENCY_NORMAL);
	if (OidIsValid(new->collation))
		recordDependencyOn(&column,
						   &(ObjectAddress){CollationRelationId, new->collation},
						   DEPENDENCY_NORMAL);

	catalog = table_open(AttributeRelationId, RowExclusiveLock);
	tuple = SearchSysCacheCopyAttNum(relid, old->attnum);
	attribute = (Form_pg_attribute) GETSTRUCT(tuple);
	attribute->atttypid = new->type;
	attribute->atttypmod = new->typmod;
	attribute->attcollation = new->collation;
	attribute->attstorage = get_typstorage(new->type);
	get_typlenbyvalalign(new->type, &attribute->attlen, &attribute->attbyval,
						 &attribute->attalign);
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	table_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();
}

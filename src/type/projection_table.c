/*
 * projection_table.c
 *		Projections stored as tables, with a row for each component.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/tableam.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "server/catalog.h"
#include "server/execute.h"
#include "server/names.h"
#include "type/projection.h"

void
cknn_projection_store(RangeVar *name, const CknnProjection *projection)
{
	const CknnRecipe *recipe = &projection->recipe;
	const char *table = cknn_place_relation(name, "DROP TABLE");
	CknnVector *weights = cknn_vector_alloc(recipe->input_dims);
	Oid types[] = {INT4OID, cknn_vector_type(), TEXTOID};
	Datum values[] = {0, PointerGetDatum(weights),
					  CStringGetTextDatum(cknn_projection_print(projection))};
	SPIPlanPtr insert;

	cknn_execute(psprintf("CREATE TABLE %s (component integer PRIMARY KEY, "
						  "weights %s(%d) NOT NULL, recipe pg_catalog.text)",
						  table, cknn_qualify("cvector"), recipe->input_dims));

	SPI_connect();
	insert = SPI_prepare(psprintf("INSERT INTO %s VALUES ($1, $2, $3)", table),
						 lengthof(types), types);
	for (int component = 0; component < recipe->output_dims; component++)
	{
		const float *matrix = cknn_projection_matrix(projection);

		for (int i = 0; i < recipe->input_dims; i++)
			weights->values[i] = matrix[(Size) i * recipe->output_dims + component];
		values[0] = Int32GetDatum(component + 1);
		if (SPI_execute_plan(insert, values, NULL, false, 0) != SPI_OK_INSERT)
			elog(ERROR, "could not insert into %s", table);
	}
	SPI_finish();
}

static void
reject_table(Relation rel, const char *reason)
{
	ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("\"%s\" is not a projection", RelationGetRelationName(rel)),
			errdetail("%s", reason),
			errhint("The view cknn_projections lists the stored projections."));
}

static AttrNumber
require_column(Relation rel, const char *name, Oid type)
{
	CknnColumn *column = cknn_column_named(RelationGetRelid(rel), name);

	if (column == NULL || column->type != type)
		reject_table(rel, psprintf("It has no column \"%s\" of type %s.", name,
								   format_type_be(type)));
	return column->attnum;
}

static void
check_readable(Relation rel)
{
	AclResult permission =
		pg_class_aclcheck(RelationGetRelid(rel), GetUserId(), ACL_SELECT);

	if (permission != ACLCHECK_OK)
		aclcheck_error(permission, get_relkind_objtype(rel->rd_rel->relkind),
					   RelationGetRelationName(rel));
	if (rel->rd_rel->relkind != RELKIND_RELATION)
		reject_table(rel, "It is not a plain table.");
	if (RELATION_IS_OTHER_TEMP(rel))
		reject_table(rel, "It is a temporary table of another session.");
	if (check_enable_rls(RelationGetRelid(rel), InvalidOid, true) == RLS_ENABLED)
		reject_table(rel, "Row-level security may hide part of its matrix.");
}

/*
 * The table is scanned directly, because this runs inside an input function, where no
 * rule, policy or other user code may.  It is read as catalogs are, with the latest
 * snapshot: the active one can be older than the command that created the table.
 */
CknnProjection *
cknn_projection_load(Oid relid)
{
	Relation rel = relation_open(relid, AccessShareLock);
	char *recipe = NULL;
	AttrNumber recipe_attnum;
	Snapshot snapshot;
	TableScanDesc scan;
	TupleTableSlot *slot;

	check_readable(rel);
	require_column(rel, "component", INT4OID);
	require_column(rel, "weights", cknn_vector_type());
	recipe_attnum = require_column(rel, "recipe", TEXTOID);

	snapshot = RegisterSnapshot(GetCatalogSnapshot(relid));
	scan = table_beginscan(rel, snapshot, 0, NULL);
	slot = table_slot_create(rel, NULL);
	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		bool isnull;
		Datum value = slot_getattr(slot, recipe_attnum, &isnull);

		if (isnull)
			reject_table(rel, "A row has no recipe.");
		if (recipe == NULL)
			recipe = TextDatumGetCString(value);
		else if (strcmp(recipe, TextDatumGetCString(value)) != 0)
			reject_table(rel, "Its rows have different recipes.");
	}
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	UnregisterSnapshot(snapshot);

	if (recipe == NULL)
		reject_table(rel, "It has no rows.");
	relation_close(rel, NoLock);
	return cknn_projection_parse(recipe);
}

/*
 * projection_table.c
 *		Projections stored as tables, with a row for each component, and the input
 *		function, which takes the name of one.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/tableam.h"
#include "catalog/namespace.h"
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

#include "pg/command.h"
#include "pg/names.h"
#include "type/projection.h"

/* What has been read of a table */
typedef struct Contents
{
	Relation rel;
	AttrNumber component_attnum;
	AttrNumber weights_attnum;
	AttrNumber recipe_attnum;
	char *recipe;
	List *components; /* the numbers of the rows that have no recipe */
	List *weights;	  /* those rows' vectors */
} Contents;

static bool
looks_like_projection(Oid relid)
{
	return get_rel_relkind(relid) == RELKIND_RELATION &&
		   get_attnum(relid, "component") != InvalidAttrNumber &&
		   get_attnum(relid, "weights") != InvalidAttrNumber &&
		   get_attnum(relid, "recipe") != InvalidAttrNumber;
}

char *
cknn_projection_place(RangeVar *name)
{
	return cknn_place_relation(name, looks_like_projection, "DROP TABLE");
}

void
cknn_projection_store(RangeVar *name, const CknnProjection *projection)
{
	const CknnRecipe *recipe = &projection->recipe;
	const char *table = cknn_projection_place(name);
	bool has_recipe = cknn_projection_has_recipe(projection);
	Oid types[] = {INT4OID, cknn_vector_type(), TEXTOID};
	Datum values[] = {
		0, 0, has_recipe ? CStringGetTextDatum(cknn_projection_print(projection)) : 0};
	SPIPlanPtr insert;

	cknn_execute(psprintf("CREATE TABLE %s (component integer PRIMARY KEY, "
						  "weights %s(%d) NOT NULL, recipe pg_catalog.text)",
						  table, cknn_qualify("cvector"), recipe->input_dims),
				 true);

	SPI_connect();
	insert = SPI_prepare(psprintf("INSERT INTO %s VALUES ($1, $2, $3)", table),
						 lengthof(types), types);
	for (int component = 0; component < recipe->output_dims; component++)
	{
		CknnVector *weights = cknn_projection_component(projection, component);

		values[0] = Int32GetDatum(component + 1);
		values[1] = PointerGetDatum(weights);
		if (SPI_execute_plan(insert, values, has_recipe ? NULL : "  n", false, 0) !=
			SPI_OK_INSERT)
			elog(ERROR, "could not insert into %s", table);
		pfree(weights);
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
read_row(Contents *table, TupleTableSlot *slot)
{
	bool isnull;
	Datum recipe = slot_getattr(slot, table->recipe_attnum, &isnull);
	const CknnVector *weights;

	if (!isnull)
	{
		if (table->recipe == NULL)
			table->recipe = TextDatumGetCString(recipe);
		else if (strcmp(table->recipe, TextDatumGetCString(recipe)) != 0)
			reject_table(table->rel, "Its rows have different recipes.");
		return;
	}
	if (slot_attisnull(slot, table->component_attnum) ||
		slot_attisnull(slot, table->weights_attnum))
		reject_table(table->rel,
					 "A row has no recipe, and a NULL component or weights.");
	table->components = lappend_int(
		table->components,
		DatumGetInt32(slot_getattr(slot, table->component_attnum, &isnull)));
	weights = cknn_vector_from_datum(PointerGetDatum(
		PG_DETOAST_DATUM_COPY(slot_getattr(slot, table->weights_attnum, &isnull))));
	table->weights = lappend(table->weights, unconstify(CknnVector *, weights));
	cknn_recipe_check(&(CknnRecipe){.method = CKNN_METHOD_MATRIX,
									.input_dims = cknn_vector_ndims(weights),
									.output_dims = list_length(table->weights)});
}

static CknnProjection *
assemble_matrix(const Contents *table)
{
	CknnRecipe recipe = {.method = CKNN_METHOD_MATRIX,
						 .input_dims = cknn_vector_ndims(linitial(table->weights)),
						 .output_dims = list_length(table->weights)};
	CknnProjection *projection = cknn_projection_make(recipe);
	bool *is_seen = palloc0(sizeof(bool) * recipe.output_dims);

	for (int i = 0; i < recipe.output_dims; i++)
	{
		int component = list_nth_int(table->components, i);
		const CknnVector *weights = list_nth(table->weights, i);

		if (component < 1 || component > recipe.output_dims || is_seen[component - 1])
			reject_table(table->rel,
						 "Its components are not numbered 1, 2, 3 and so on.");
		if (cknn_vector_ndims(weights) != recipe.input_dims)
			reject_table(table->rel, "Its weights have different lengths.");
		is_seen[component - 1] = true;
		cknn_projection_set_component(projection, component - 1, weights->values);
	}
	return projection;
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
	AclResult permission = pg_class_aclcheck(relid, GetUserId(), ACL_SELECT);
	Contents table = {.rel = rel};
	CknnProjection *projection;
	Snapshot snapshot;
	TableScanDesc scan;
	TupleTableSlot *slot;

	if (permission != ACLCHECK_OK)
		aclcheck_error(permission, get_relkind_objtype(rel->rd_rel->relkind),
					   RelationGetRelationName(rel));
	if (rel->rd_rel->relkind != RELKIND_RELATION)
		reject_table(rel, "It is not a plain table.");
	if (RELATION_IS_OTHER_TEMP(rel))
		reject_table(rel, "It is a temporary table of another session.");
	if (check_enable_rls(relid, InvalidOid, true) == RLS_ENABLED)
		reject_table(rel, "Row-level security may hide part of its matrix.");
	table.component_attnum = require_column(rel, "component", INT4OID);
	table.weights_attnum = require_column(rel, "weights", cknn_vector_type());
	table.recipe_attnum = require_column(rel, "recipe", TEXTOID);

	snapshot = RegisterSnapshot(GetCatalogSnapshot(relid));
	scan = table_beginscan(rel, snapshot, 0, NULL);
	slot = table_slot_create(rel, NULL);
	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		CHECK_FOR_INTERRUPTS();
		read_row(&table, slot);
	}
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	UnregisterSnapshot(snapshot);

	if (table.recipe == NULL && table.weights == NIL)
		reject_table(rel, "It has no rows.");
	if (table.recipe != NULL && table.weights != NIL)
		reject_table(rel, "Only some of its rows have a recipe.");
	projection = table.recipe != NULL ? cknn_projection_parse(table.recipe)
									  : assemble_matrix(&table);
	relation_close(rel, NoLock);
	return projection;
}

CknnProjection *
cknn_projection_resolve(const char *text)
{
	RangeVar *name;

	/* A name can hold a parenthesis only inside double quotes. */
	if (text[strcspn(text, "(\"")] == '(')
		return cknn_projection_parse(text);
	name = cknn_parse_relation_name(text, "projection");
	return cknn_projection_load(RangeVarGetRelid(name, AccessShareLock, false));
}

PG_FUNCTION_INFO_V1(cknn_projection_in);
Datum
cknn_projection_in(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(cknn_projection_resolve(PG_GETARG_CSTRING(0)));
}

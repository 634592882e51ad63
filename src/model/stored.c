/*
 * stored.c
 *		Whether a column or an index of the source holds a model's search vectors.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "catalog/pg_index.h"
#include "catalog/pg_inherits.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "index/index.h"
#include "model/model.h"
#include "pg/catalog.h"

bool
cknn_model_searches_features(const CknnModel *model)
{
	return cknn_transform_is_identity(&model->transform) &&
		   list_length(model->features) == 1 &&
		   !cknn_features_are_encoded(model->features) &&
		   getBaseType(((CknnColumn *) linitial(model->features))->type) ==
			   cknn_vector_type();
}

/*
 * Changes a partition's expression to use the columns of "source".  Only the catalogs
 * are read: a search must not wait for a partition that it will not scan.
 */
static Node *
move_to_source(Node *expression, Oid relid, Oid source)
{
	ListCell *cell;

	foreach(cell, pull_var_clause(expression, 0))
	{
		Var *var = lfirst(cell);
		const char *used = get_attname(relid, var->varattno, true);

		var->varattno = used == NULL ? InvalidAttrNumber : get_attnum(source, used);
	}
	return expression;
}

/* NULL unless it is a stored generated column */
static Node *
generation_expression(Oid relid, const char *name, Oid source)
{
	return move_to_source(cknn_column_generation(relid, name), relid, source);
}

/*
 * From PostgreSQL 16 on, a partition may generate a column in its own way.  That may
 * be only another spelling of the same numbers.
 */
static bool
partitions_agree(const CknnModel *model, const char *name)
{
	Oid source = model->source;
	Node *expression = generation_expression(source, name, source);
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "cknn partition", ALLOCSET_DEFAULT_SIZES);
	bool agree = true;
	ListCell *cell;

	for_each_from(cell, find_all_inheritors(source, NoLock, NULL), 1)
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		Node *own =
			agree ? generation_expression(lfirst_oid(cell), name, source) : NULL;

		agree = own != NULL && (equal(own, expression) ||
								cknn_expression_matches(own, source, &model->transform,
														model->features));
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	return agree;
}

static bool
holds_vectors(const CknnModel *model, Relation source, AttrNumber attnum)
{
	Form_pg_attribute column = TupleDescAttr(RelationGetDescr(source), attnum - 1);
	Node *expression;

	if (column->attisdropped || column->attgenerated != ATTRIBUTE_GENERATED_STORED ||
		column->atttypid != cknn_vector_type())
		return false;
	if (list_length(model->features) == 1 &&
		attnum == ((CknnColumn *) linitial(model->features))->attnum)
		return cknn_model_searches_features(model);
	expression = build_column_default(source, attnum);
	return cknn_expression_matches(expression, model->source, &model->transform,
								   model->features) &&
		   partitions_agree(model, NameStr(column->attname));
}

bool
cknn_model_is_stored_in(const CknnModel *model, AttrNumber attnum)
{
	Relation source = relation_open(model->source, NoLock);
	bool is_stored = attnum > 0 && holds_vectors(model, source, attnum);

	relation_close(source, NoLock);
	return is_stored;
}

CknnColumn *
cknn_model_find_stored(const CknnModel *model)
{
	Relation source = relation_open(model->source, NoLock);
	AttrNumber attnum = 1;
	int natts = RelationGetNumberOfAttributes(source);

	while (attnum <= natts && !holds_vectors(model, source, attnum))
		attnum++;
	relation_close(source, NoLock);
	return attnum <= natts ? cknn_column(model->source, attnum) : NULL;
}

/*
 * The expressions of a table's valid cknn indexes, in terms of the source's columns.
 * Indexes that a partition inherits are left out.
 */
static List *
index_expressions(Oid relid, Oid source)
{
	Relation indexes = table_open(IndexRelationId, AccessShareLock);
	List *expressions = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_index_indrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	scan = systable_beginscan(indexes, IndexIndrelidIndexId, true, NULL, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_index index = (Form_pg_index) GETSTRUCT(tuple);
		bool is_null;
		Datum tree = heap_getattr(tuple, Anum_pg_index_indexprs,
								  RelationGetDescr(indexes), &is_null);

		if (!is_null && index->indisvalid && cknn_is_our_index(index->indexrelid) &&
			(relid == source || !get_rel_relispartition(index->indexrelid)))
			expressions =
				list_concat(expressions, stringToNode(TextDatumGetCString(tree)));
	}
	systable_endscan(scan);
	table_close(indexes, AccessShareLock);
	return (List *) move_to_source((Node *) expressions, relid, source);
}

/*
 * The planner takes an index only for its own spelling of the vector, which may have
 * literals or another model's holder.  An index on the model's own holder is preferred,
 * as the likeliest to have its metric and filter.
 */
Node *
cknn_model_find_indexed(const CknnModel *model)
{
	Node *found = NULL;
	ListCell *table;
	ListCell *cell;

	foreach(table, find_all_inheritors(model->source, NoLock, NULL))
	{
		foreach(cell, index_expressions(lfirst_oid(table), model->source))
			if ((found == NULL ||
				 cknn_expression_holder(lfirst(cell)) == model->holder) &&
				cknn_expression_matches(lfirst(cell), model->source, &model->transform,
										model->features))
				found = lfirst(cell);
		if (found != NULL)
			break;
	}
	return found;
}

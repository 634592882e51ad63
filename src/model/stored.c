/*
 * stored.c
 *		Recognizing the columns and indexes that hold a model's search vectors.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "catalog/pg_index.h"
#include "catalog/pg_inherits.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "index/directory.h"
#include "index/index.h"
#include "model/stored.h"

bool
cknn_model_searches_features(const CknnModel *model)
{
	return model->transform.nlayers == 0 && !cknn_model_lacks_pipeline(model) &&
		   list_length(model->features) == 1 &&
		   !cknn_features_are_encoded(model->features) &&
		   getBaseType(((CknnColumn *) linitial(model->features))->type) ==
			   cknn_vector_type();
}

char *
cknn_model_input_sql(const CknnModel *model, bool by_name)
{
	return cknn_input_sql(model->features,
						  &(CknnFitName){model->fit.table, model->fit.pipeline.digest},
						  by_name);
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

static bool
computes_vectors(Node *expression, const CknnModel *model)
{
	CknnPipeline pipeline = cknn_model_pipeline(model);

	return !cknn_model_lacks_pipeline(model) &&
		   cknn_expression_matches(expression, model->source, &pipeline);
}

/*
 * From PostgreSQL 16 on, a partition may generate a column in its own way.  That may
 * be only another spelling of the same numbers.
 */
static bool
partitions_agree(const CknnModel *model, const char *name)
{
	Oid source = model->source;
	Node *expression = cknn_column_generation(source, name);
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "cknn partition", ALLOCSET_DEFAULT_SIZES);
	bool agree = true;
	ListCell *cell;

	for_each_from(cell, find_all_inheritors(source, NoLock, NULL), 1)
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		Oid partition = lfirst_oid(cell);
		Node *own =
			move_to_source(cknn_column_generation(partition, name), partition, source);

		agree = own != NULL && (equal(own, expression) || computes_vectors(own, model));
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
		if (!agree)
			break;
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
	return computes_vectors(expression, model) &&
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
 * ALTER TABLE can change or drop a column's generation expression under the view.  The
 * model then goes back to its features, which are always right.
 */
void
cknn_model_confirm_stored(CknnModel *model)
{
	if (model->stored != NULL &&
		(cknn_model_lacks_pipeline(model)
			 ? !get_attgenerated(model->source, model->stored->attnum)
			 : !cknn_model_is_stored_in(model, model->stored->attnum)))
		model->stored = NULL;

	/* See write_expressions() for why the view may not name the column. */
	if (model->fit.has_pipeline && !model->fit.is_unread &&
		(model->column_use == CKNN_COLUMN_SHARED ||
		 model->column_use == CKNN_COLUMN_OWN))
		model->stored = cknn_model_find_stored(model);
	if (model->stored != NULL && model->column_use == CKNN_COLUMN_NONE)
		model->column_use = CKNN_COLUMN_SHARED;
}

static Node *
read_tree(HeapTuple tuple, AttrNumber attnum, TupleDesc desc)
{
	bool is_null;
	Datum tree = heap_getattr(tuple, attnum, desc, &is_null);

	return is_null ? NULL : stringToNode(TextDatumGetCString(tree));
}

static CknnSourceIndex *
read_index(HeapTuple tuple, TupleDesc desc, Oid source)
{
	Form_pg_index form = (Form_pg_index) GETSTRUCT(tuple);
	CknnSourceIndex *index = palloc0(sizeof(CknnSourceIndex));
	List *expressions = (List *) read_tree(tuple, Anum_pg_index_indexprs, desc);
	Oid class = get_index_column_opclass(form->indexrelid, 1);

	index->oid = form->indexrelid;
	index->table = form->indrelid;
	index->key = move_to_source(
		expressions != NIL ? linitial(expressions)
						   : (Node *) makeVar(1, form->indkey.values[0],
											  cknn_vector_type(), -1, InvalidOid, 0),
		index->table, source);
	index->predicate = move_to_source(read_tree(tuple, Anum_pg_index_indpred, desc),
									  index->table, source);
	index->metric = OidIsValid(get_opfamily_member(
						get_opclass_family(class), get_opclass_input_type(class),
						cknn_vector_type(), CKNN_COSINE_STRATEGY))
						? CKNN_METRIC_COSINE
						: CKNN_METRIC_EUCLIDEAN;
	index->is_valid = form->indisvalid;
	cknn_input_read(index->key, source, 1, &index->fit);
	return index;
}

List *
cknn_source_indexes(Oid source)
{
	Relation catalog = table_open(IndexRelationId, AccessShareLock);
	List *indexes = NIL;
	ListCell *cell;

	foreach(cell, find_all_inheritors(source, NoLock, NULL))
	{
		ScanKeyData key;
		SysScanDesc scan;
		HeapTuple tuple;

		ScanKeyInit(&key, Anum_pg_index_indrelid, BTEqualStrategyNumber, F_OIDEQ,
					ObjectIdGetDatum(lfirst_oid(cell)));
		scan = systable_beginscan(catalog, IndexIndrelidIndexId, true, NULL, 1, &key);
		while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		{
			Oid index = ((Form_pg_index) GETSTRUCT(tuple))->indexrelid;

			if (cknn_is_our_index(index) &&
				(lfirst_oid(cell) == source || !get_rel_relispartition(index)))
				indexes = lappend(indexes,
								  read_index(tuple, RelationGetDescr(catalog), source));
		}
		systable_endscan(scan);
	}
	table_close(catalog, AccessShareLock);
	return indexes;
}

bool
cknn_index_holds_vectors(const CknnSourceIndex *index, const CknnModel *model)
{
	const CknnFit *fit = &model->fit;
	AttrNumber attnum =
		IsA(index->key, Var) ? castNode(Var, index->key)->varattno : InvalidAttrNumber;

	if (OidIsValid(index->fit.table))
		return fit->is_current && fit->has_pipeline && index->fit.table == fit->table &&
			   cknn_digest_equal(&index->fit.digest, &fit->pipeline.digest) &&
			   cknn_features_equal(
				   cknn_input_read(index->key, model->source, 1, &(CknnFitName){0}),
				   cknn_features_outer(model->features));
	if (attnum == InvalidAttrNumber)
		return computes_vectors(index->key, model);
	return (model->stored != NULL && attnum == model->stored->attnum) ||
		   (cknn_model_searches_features(model) &&
			attnum == ((CknnColumn *) linitial(model->features))->attnum);
}

static bool
has_own_spelling(const CknnSourceIndex *index, const CknnModel *model)
{
	const CknnHeld *held =
		model->held != NULL ? cknn_held_read(index->key, model->source, 1) : NULL;

	return OidIsValid(index->fit.table) ||
		   (held != NULL && held->holder == model->held->holder);
}

/*
 * The planner takes an index only for its own spelling of the vector, which may have
 * literals or another model's holder.  The model's own is preferred, as the likeliest
 * to have its metric and filter.
 */
const CknnSourceIndex *
cknn_model_find_indexed(const CknnModel *model)
{
	const CknnSourceIndex *found = NULL;
	ListCell *cell;

	foreach(cell, cknn_source_indexes(model->source))
	{
		const CknnSourceIndex *index = lfirst(cell);

		if (index->is_valid && !IsA(index->key, Var) &&
			(found == NULL ||
			 (has_own_spelling(index, model) && !has_own_spelling(found, model))) &&
			cknn_index_holds_vectors(index, model))
			found = index;
	}
	return found;
}

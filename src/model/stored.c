/*
 * stored.c
 *		Whether a column of the source holds a model's search vectors.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_inherits.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "model/model.h"
#include "server/catalog.h"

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
 * A column's stored generation expression, on the columns of "source", or NULL.  Only
 * the catalogs are read: a search must not wait for a partition that it will not scan.
 */
static Node *
generation_expression(Oid relid, const char *name, Oid source)
{
	Node *expression = cknn_column_generation(relid, name);
	ListCell *cell;

	foreach(cell, pull_var_clause(expression, 0))
	{
		Var *var = lfirst(cell);
		const char *used = get_attname(relid, var->varattno, true);

		var->varattno = used == NULL ? InvalidAttrNumber : get_attnum(source, used);
	}
	return expression;
}

/* From PostgreSQL 16 on, a partition may generate a column in its own way. */
static bool
partitions_agree(Oid source, const char *name)
{
	Node *expression = generation_expression(source, name, source);
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "cknn partition", ALLOCSET_DEFAULT_SIZES);
	bool agree = true;
	ListCell *cell;

	for_each_from(cell, find_all_inheritors(source, NoLock, NULL), 1)
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		agree = agree && equal(expression,
							   generation_expression(lfirst_oid(cell), name, source));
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
		   partitions_agree(model->source, NameStr(column->attname));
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

/*
 * indexing.c
 *		The index that would serve a model, and whether there may be one.
 */
#include "postgres.h"

#include "access/relation.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "index/index.h"
#include "index/page.h"
#include "model/model.h"
#include "pg/catalog.h"

/*
 * The longest predicate, as nodeToString() prints it.  Once compressed, it leaves room
 * for the key in the index's row of pg_index.
 */
#define MAX_PREDICATE_NBYTES 12000

/* The room in a row of pg_index for the key and the predicate, once compressed */
#define MAX_EXPRESSIONS_NBYTES 7500

static bool
can_be_indexed(const CknnModel *model)
{
	return cknn_metric_uses_dots(model->metric) &&
		   cknn_transform_output_dims(&model->transform) <= CKNN_MAX_INDEX_DIMS;
}

bool
cknn_model_may_have_index(const CknnModel *model)
{
	Relation source = relation_open(model->source, AccessShareLock);
	bool may_have =
		source->rd_rel->relkind == RELKIND_VIEW || source->rd_rel->relhassubclass;
	ListCell *cell;

	foreach(cell, RelationGetIndexList(source))
		may_have |= cknn_is_our_index(lfirst_oid(cell));
	relation_close(source, NoLock);
	return may_have && can_be_indexed(model);
}

/* No index can read a system or virtual column, or a whole row, which may have one. */
static bool
can_index_column(Oid relid, AttrNumber attnum)
{
	return attnum > 0 &&
		   (get_attgenerated(relid, attnum) == '\0' ||
			get_attgenerated(relid, attnum) == ATTRIBUTE_GENERATED_STORED);
}

/*
 * The model's filter as the index's WHERE clause, or "" if it cannot be one.  The index
 * should skip the other rows, whose vectors may even have another length.
 */
static const char *
predicate_sql(const CknnModel *model)
{
	ListCell *cell;

	if (model->filter == NULL || checkExprHasSubLink(model->filter) ||
		contain_mutable_functions(model->filter) ||
		strlen(nodeToString(model->filter)) > MAX_PREDICATE_NBYTES)
		return "";
	foreach(cell, pull_var_clause(model->filter, 0))
		if (!can_index_column(model->source, lfirst_node(Var, cell)->varattno))
			return "";
	return psprintf(" WHERE %s", cknn_filter_sql(model->source, model->filter));
}

static char *
create_index_sql(const CknnModel *model, const char *key_sql)
{
	return psprintf("CREATE INDEX ON %s USING cknn (%s%s)%s",
					cknn_relation_sql(model->source), key_sql,
					model->metric == CKNN_METRIC_COSINE
						? psprintf(" %s", cknn_qualify("cvector_cosine_ops"))
						: "",
					predicate_sql(model));
}

char *
cknn_model_index_sql(const CknnModel *model)
{
	const CknnColumn *found;
	const char *column;
	Oid holder;
	Size nbytes;
	ListCell *cell;

	if (!can_be_indexed(model) || get_rel_relkind(model->source) == RELKIND_VIEW ||
		cknn_shards_of(model->source).are_declared)
		return NULL;
	if (model->stored != NULL)
		return create_index_sql(model, quote_identifier(model->stored->name));
	foreach(cell, model->features)
		if (!can_index_column(model->source, ((CknnColumn *) lfirst(cell))->attnum))
			return NULL;
	if (cknn_model_searches_features(model))
		return create_index_sql(model, cknn_columns_sql(model->features));

	/* This expects a predicate to compress to a third. */
	holder = cknn_model_holder(model);
	nbytes =
		cknn_expression_nbytes(&model->transform, model->features, OidIsValid(holder));
	if (*predicate_sql(model) != '\0')
		nbytes += strlen(nodeToString(model->filter)) / 3;
	if (nbytes <= MAX_EXPRESSIONS_NBYTES)
		return create_index_sql(
			model,
			cknn_expression_held_sql(&model->transform, model->features, holder, true));
	found = cknn_model_find_stored(model);
	if (found == NULL && !cknn_model_can_add_column(model))
		return NULL;

	column =
		quote_identifier(found != NULL ? found->name : cknn_model_choose_column(model));
	return psprintf("SELECT %s(%s, %s); %s", cknn_qualify("cknn_materialize"),
					quote_literal_cstr(cknn_relation_sql(model->relid)),
					quote_literal_cstr(column), create_index_sql(model, column));
}

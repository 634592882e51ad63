/*
 * indexing.c
 *		The index that would serve a model, and whether there may be one.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_inherits.h"
#include "commands/defrem.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "index/index.h"
#include "index/page.h"
#include "model/stored.h"

/*
 * The longest predicate, as nodeToString() prints it.  Once compressed, it leaves room
 * for the key in the index's row of pg_index.
 */
#define MAX_PREDICATE_NBYTES 12000

/* The room in a row of pg_index for the key and the predicate, once compressed */
#define MAX_EXPRESSIONS_NBYTES 7500

#define NAME_SUFFIX "cknn"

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

/* The index should skip other rows, whose vectors may even have another length. */
const char *
cknn_model_predicate_sql(const CknnModel *model)
{
	ListCell *cell;

	if (model->filter == NULL || checkExprHasSubLink(model->filter) ||
		contain_mutable_functions(model->filter) ||
		strlen(nodeToString(model->filter)) > MAX_PREDICATE_NBYTES)
		return "";
	foreach(cell, pull_var_clause(model->filter, 0))
		if (!can_index_column(model->source, lfirst_node(Var, cell)->varattno))
			return "";
	return cknn_filter_sql(model->source, model->filter);
}

/* NULL unless its view names a holder that has the model's numbers */
static const CknnHeld *
find_held(const CknnModel *model)
{
	CknnPipeline pipeline = cknn_model_pipeline(model);

	return model->held != NULL && cknn_held_matches(model->held, &pipeline)
			   ? model->held
			   : NULL;
}

static char *
key_sql(const CknnModel *model)
{
	CknnPipeline pipeline = cknn_model_pipeline(model);
	const CknnHeld *held = find_held(model);

	if (model->stored != NULL)
		return cknn_columns_sql(list_make1(model->stored));
	if (cknn_model_searches_features(model))
		return cknn_columns_sql(model->features);
	if (model->fit.has_pipeline)
		return cknn_model_input_sql(model, true);
	return held != NULL ? cknn_held_sql(held, true) : cknn_expression_sql(&pipeline);
}

/*
 * Whether the definition would overflow pg_index.  A predicate is assumed to compress
 * to a third.
 */
static bool
is_too_long(const CknnModel *model)
{
	CknnPipeline spelled = cknn_model_pipeline(model);
	const CknnHeld *held = find_held(model);
	Size nbytes = *cknn_model_predicate_sql(model) != '\0'
					  ? strlen(nodeToString(model->filter)) / 3
					  : 0;

	if (model->stored != NULL || cknn_model_searches_features(model))
		return false;
	if (model->fit.has_pipeline || held != NULL)
		spelled = (CknnPipeline){held != NULL ? held->features
											  : cknn_features_outer(model->features)};
	return nbytes + cknn_expression_nbytes(&spelled) > MAX_EXPRESSIONS_NBYTES;
}

/* Why the model can have no index, apart from the length of its key; or NULL */
static const char *
find_obstacle(const CknnModel *model)
{
	ListCell *cell;

	if (!cknn_metric_uses_dots(model->metric))
		return psprintf("No index serves the metric %s.", cknn_metric_print(model));
	if (!can_be_indexed(model))
		return psprintf("An index holds at most %d dimensions.", CKNN_MAX_INDEX_DIMS);
	if (get_rel_relkind(model->source) == RELKIND_VIEW ||
		cknn_shards_of(model->source).are_declared)
		return psprintf("Its source \"%s\" has no rows of its own to index.",
						get_rel_name(model->source));
	if (model->stored != NULL)
		return NULL;
	foreach(cell, model->features)
		if (!can_index_column(model->source, ((CknnColumn *) lfirst(cell))->attnum))
			return psprintf("No index can read column \"%s\".",
							((CknnColumn *) lfirst(cell))->name);
	if (model->fit.has_pipeline &&
		get_rel_persistence(model->relid) == RELPERSISTENCE_TEMP &&
		get_rel_persistence(model->source) != RELPERSISTENCE_TEMP)
		return "The model is temporary, but its source is not.";
	return NULL;
}

static bool
shards_lack_fit(const CknnModel *model)
{
	return model->stored == NULL && model->fit.has_pipeline &&
		   cknn_shards_of(model->source).are_managed &&
		   !cknn_shard_is_shared(model->fit.table);
}

const char *
cknn_model_index_obstacle(const CknnModel *model)
{
	const char *obstacle = find_obstacle(model);

	if (obstacle == NULL && is_too_long(model))
		return "It has too many features for an index's definition.";
	if (obstacle == NULL && shards_lack_fit(model))
		return "Its fit can be copied to the shards only if the coordinator is among the nodes.";
	return obstacle;
}

bool
cknn_index_serves(const CknnSourceIndex *index, const CknnModel *model)
{
	return index->metric == model->metric &&
		   (model->stored == NULL || IsA(index->key, Var)) &&
		   cknn_index_holds_vectors(index, model);
}

const CknnSourceIndex *
cknn_model_find_index(const CknnModel *model, Oid table)
{
	ListCell *cell;

	foreach(cell, cknn_source_indexes(model->source))
	{
		const CknnSourceIndex *index = lfirst(cell);

		if (index->is_valid && (!OidIsValid(table) || index->table == table) &&
			cknn_index_serves(index, model) &&
			(index->predicate == NULL ||
			 strcmp(cknn_filter_sql(model->source, index->predicate),
					cknn_model_predicate_sql(model)) == 0))
			return index;
	}
	return NULL;
}

List *
cknn_model_fit_indexes(const CknnModel *model)
{
	List *oids = NIL;
	ListCell *cell;

	foreach(cell, cknn_source_indexes(model->source))
	{
		const CknnSourceIndex *index = lfirst(cell);

		if (OidIsValid(index->fit.table) && cknn_index_serves(index, model))
			oids = list_concat(oids, find_all_inheritors(index->oid, NoLock, NULL));
	}
	return oids;
}

char *
cknn_model_choose_index(const CknnModel *model, Oid table)
{
	return ChooseRelationName(model->name,
							  table != model->source ? get_rel_name(table) : NULL,
							  NAME_SUFFIX, get_rel_namespace(table), false);
}

bool
cknn_model_chose_index(const CknnModel *model, const CknnSourceIndex *index)
{
	return cknn_name_is_chosen(
		get_rel_name(index->oid), model->name,
		index->table != model->source ? get_rel_name(index->table) : NULL, NAME_SUFFIX);
}

char *
cknn_model_create_index_sql(const CknnModel *model, const char *name, Oid table,
							const char *options_sql, const char *predicate_sql)
{
	bool takes_input = model->stored == NULL && model->fit.has_pipeline;

	return psprintf(
		"CREATE INDEX IF NOT EXISTS %s ON %s USING cknn (%s%s)%s%s%s",
		quote_identifier(name), cknn_relation_sql(table), key_sql(model),
		model->metric == CKNN_METRIC_COSINE
			? psprintf(" %s", cknn_qualify(takes_input ? "cknn_input_cosine_ops"
													   : "cvector_cosine_ops"))
			: "",
		options_sql, *predicate_sql != '\0' ? " WHERE " : "", predicate_sql);
}

char *
cknn_model_index_definition(const CknnModel *model)
{
	const char *materialize =
		psprintf("SELECT %s(%s", cknn_qualify("cknn_materialize"),
				 quote_literal_cstr(cknn_relation_sql(model->relid)));
	const CknnSourceIndex *index;
	CknnModel stored = *model;
	const char *first = "";

	if (find_obstacle(model) != NULL || (is_too_long(model) && model->fit.has_pipeline))
		return NULL;
	if (shards_lack_fit(model) ||
		(is_too_long(model) && cknn_model_has_private_pipeline(model)))
		return psprintf("%s)", materialize);

	/* Numbers that are public anyway can go in a column first. */
	if (is_too_long(model))
	{
		stored.stored = cknn_model_find_stored(model);
		if (stored.stored == NULL && !cknn_model_can_add_column(model))
			return NULL;
		if (stored.stored == NULL)
		{
			stored.stored = palloc0(sizeof(CknnColumn));
			stored.stored->name = cknn_model_choose_column(model);
		}
		first = psprintf("%s, %s); ", materialize,
						 quote_literal_cstr(cknn_column_sql(stored.stored)));
	}
	index = cknn_model_find_index(&stored, model->source);
	return psprintf("%s%s", first,
					cknn_model_create_index_sql(
						&stored,
						index != NULL ? get_rel_name(index->oid)
									  : cknn_model_choose_index(model, model->source),
						model->source, "", cknn_model_predicate_sql(model)));
}

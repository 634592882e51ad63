/*
 * route.c
 *		The route that has postgres_fdw or Citus run the search aggregate on each shard.
 *
 * Where postgres_fdw cannot, the rows are fetched, and a notice tells the user why.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "foreign/foreign.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "model/rows.h"
#include "pg/notice.h"
#include "search/aggregation.h"
#include "search/key_filter.h"
#include "search/route.h"

static char *
list_extension_hint(const ForeignServer *server, const char *extension)
{
	return psprintf("Add %s to the option \"extensions\" of server \"%s\".", extension,
					server->servername);
}

/* The first obstacle that can be seen from here */
static char *
find_remedy(const CknnModel *model, const ForeignServer *server)
{
	List *columns = list_concat(cknn_rows_fields(model), model->features);
	CknnColumn *optional[] = {model->groups, model->scope, model->shard};
	char *extension;
	ListCell *cell;

	if (strcmp(GetForeignDataWrapper(server->fdwid)->fdwname, "postgres_fdw") != 0)
		return "Only postgres_fdw can search on another server.";
	if (get_rel_relkind(model->source) == RELKIND_VIEW)
		return "Create the model on the partitioned table, not on a view of it.";
	if (model->shard == NULL && get_rel_relkind(model->source) != RELKIND_FOREIGN_TABLE)
		return "Partition the source by LIST on one column, with a foreign table for each shard.";
	if (!cknn_shard_knows_type(server->serverid, cknn_vector_type(), &extension))
		return list_extension_hint(server, extension);

	foreach(cell, model->match)
		columns = lappend(columns, ((CknnComparison *) lfirst(cell))->column);
	for (int i = 0; i < (int) lengthof(optional); i++)
		if (optional[i] != NULL)
			columns = lappend(columns, optional[i]);
	foreach(cell, columns)
	{
		const CknnColumn *column = lfirst(cell);

		if (cknn_shard_knows_type(server->serverid, column->type, &extension))
			continue;
		if (extension != NULL)
			return list_extension_hint(server, extension);
		return psprintf(
			"postgres_fdw cannot send type %s to a shard. Give column \"%s\" a built-in type.",
			format_type_be(column->type), column->name);
	}
	return "The model's filter and the source's row security may use only immutable functions that the shards know, and any sub-partitions must be on the same key.";
}

static void
advise(const CknnModel *model, const CknnOutline *outline)
{
	const ForeignServer *server;

	if (OidIsValid(outline->sending_rows) &&
		cknn_notice_is_first(model->relid, "shards"))
	{
		server = GetForeignServer(outline->sending_rows);
		ereport(
			NOTICE,
			errmsg(
				"model \"%s\" fetches its rows from server \"%s\" instead of searching there",
				model->name, server->servername),
			errhint("%s", find_remedy(model, server)));
	}
	else if (OidIsValid(outline->waited_for) && outline->naggregating > 1 &&
			 cknn_notice_is_first(model->relid, "shards"))
	{
		server = GetForeignServer(outline->waited_for);
		ereport(
			NOTICE,
			errmsg("model \"%s\" searches its shards one at a time", model->name),
			errhint(
				"Set the option \"async_capable\" of server \"%s\", and keep enable_async_append on.",
				server->servername));
	}
}

/* Every other route would fetch the shards' rows, so this one is always tried. */
static double
estimate_ns(CknnBlock *block)
{
	return block->predictor->layout.shards.count > 0 ? CKNN_FREE_NS : CKNN_NEVER_NS;
}

static CknnOutcome
search(CknnBlock *block, double allowance_ns)
{
	const CknnModel *model = block->predictor->model;
	CknnAggregation aggregation = {block->predictor, block->queries, block->count,
								   .on_shards = true};
	ErrorContextCallback callback = {error_context_stack, cknn_shard_types_callback};
	bool is_complete;

	if (!cknn_aggregation_prepare(&aggregation))
		return CKNN_TOO_MANY;
	advise(model, &aggregation.prepared->outline);
	if (aggregation.prepared->outline.naggregating == 0 &&
		!block->predictor->layout.shards.are_managed)
		return CKNN_GAVE_WAY;

	if (model->scope != NULL)
		callback.arg = list_make1(model->scope);
	if (model->task == CKNN_TASK_REGRESSION)
		callback.arg = lappend(callback.arg, model->target);
	error_context_stack = &callback;
	is_complete = cknn_aggregation_run(&aggregation, block);
	error_context_stack = callback.previous;

	if (is_complete)
	{
		cknn_aggregation_answer(&aggregation, block);
		return CKNN_ANSWERED;
	}
	if (aggregation.mistyped == NULL)
		return CKNN_TOO_MANY;
	if (cknn_notice_is_first(model->relid, "shard's type"))
		ereport(
			NOTICE,
			errmsg(
				"model \"%s\" fetches its rows, because a shard's column \"%s\" differs from its declaration",
				model->name, aggregation.mistyped->name),
			errdetail("%s", aggregation.mistyped_detail),
			errhint("Give the column the same type and collation on every server."));
	return CKNN_GAVE_WAY;
}

const CknnRoute cknn_shards_route = {
	.name = "shards", .estimate_ns = estimate_ns, .search = search};

/*
 * shard_advice.c
 *		Telling the user why a search did not run on the shards, or not on all at once.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "foreign/foreign.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "search/shard_advice.h"
#include "server/catalog.h"

static TimestampTz advised_statement;
static List *advised_models = NIL;

static bool
is_first_advice(Oid model)
{
	MemoryContext caller;

	if (advised_statement != GetCurrentStatementStartTimestamp())
	{
		advised_statement = GetCurrentStatementStartTimestamp();
		list_free(advised_models);
		advised_models = NIL;
	}
	if (list_member_oid(advised_models, model))
		return false;
	caller = MemoryContextSwitchTo(TopMemoryContext);
	advised_models = lappend_oid(advised_models, model);
	MemoryContextSwitchTo(caller);
	return true;
}

/* The columns that the search names, other than cvectors of its own making */
static List *
searched_columns(const CknnModel *model)
{
	List *columns =
		lappend(list_concat_copy(model->id, model->features), model->target);

	if (model->scope != NULL)
		columns = lappend(columns, model->scope);
	if (model->shard != NULL)
		columns = lappend(columns, model->shard);
	return columns;
}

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
	char *extension;
	ListCell *cell;

	if (strcmp(GetForeignDataWrapper(server->fdwid)->fdwname, "postgres_fdw") != 0)
		return "Only postgres_fdw can search on another server.";
	if (get_rel_relkind(model->source) == RELKIND_VIEW)
		return "Create the model on the partitioned table, not on a view of it.";
	if (model->shard == NULL && get_rel_relkind(model->source) != RELKIND_FOREIGN_TABLE)
		return "Partition the source by LIST on one column, with a foreign table for each shard.";
	if (!cknn_server_knows_type(server->serverid, cknn_vector_type(), &extension))
		return list_extension_hint(server, extension);
	foreach(cell, searched_columns(model))
	{
		const CknnColumn *column = lfirst(cell);

		if (cknn_server_knows_type(server->serverid, column->type, &extension))
			continue;
		if (extension != NULL)
			return list_extension_hint(server, extension);
		return psprintf(
			"postgres_fdw cannot send type %s to a shard. Give column \"%s\" a built-in type.",
			format_type_be(column->type), column->name);
	}
	return "The model's filter and the source's row security may use only immutable functions that the shards know, the model must not be a security_barrier view, and any sub-partitions must be on the same key.";
}

void
cknn_shards_advise(const CknnModel *model, const CknnRemoteWork *work)
{
	const ForeignServer *server;

	if (work->sending_rows != NIL && is_first_advice(model->relid))
	{
		server = GetForeignServer(linitial_oid(work->sending_rows));
		ereport(
			NOTICE,
			errmsg(
				"model \"%s\" fetches its rows from server \"%s\" instead of searching there",
				model->name, server->servername),
			errhint("%s", find_remedy(model, server)));
	}
	else if (work->waited_for != NIL && list_length(work->aggregating) > 1 &&
			 is_first_advice(model->relid))
	{
		server = GetForeignServer(linitial_oid(work->waited_for));
		ereport(
			NOTICE,
			errmsg("model \"%s\" searches its shards one at a time", model->name),
			errhint(
				"Set the option \"async_capable\" of server \"%s\", and keep enable_async_append on.",
				server->servername));
	}
}

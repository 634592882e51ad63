/*
 * row_cache.c
 *		Training rows loaded once, for a statement that predicts row by row.
 *
 * The first call in a statement scans, as it may be the only one.  The second loads the
 * rows, and later ones reuse them.  Reuse is right only while the same rows would be
 * read again, and row security can make that depend on the role and on any setting.
 * So there are two conditions:
 *
 * The call must belong to the statement that the executor is running.  A function's
 * own cache, fn_extra, will not do: PL/pgSQL keeps that for a whole transaction.
 *
 * The role and the settings must be as they were.  They can change between the fetches
 * of a cursor, and even within a statement, by set_config().
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "core/store.h"
#include "search/row_cache.h"
#include "search/row_vector.h"
#include "server/guc.h"

typedef enum EntryState
{
	ENTRY_NEW,
	ENTRY_SEEN,
	ENTRY_LOADED,
	ENTRY_TOO_LARGE,
} EntryState;

/* One model in one statement.  It lives in the statement's memory. */
typedef struct Entry
{
	dlist_node node;
	MemoryContextCallback at_end;
	MemoryContext statement;
	Oid model;
	EntryState state;

	/* What the last call saw */
	Oid user;
	bytea *settings;
	int ndims;

	MemoryContext context; /* of the store and its rows */
	CknnStore *store;
} Entry;

typedef struct Loader
{
	Entry *entry;
	CknnRowType *row_type;
	Size budget;
	CknnStats *stats;
} Loader;

static dlist_head entries = DLIST_STATIC_INIT(entries);

/* The es_query_cxt of the innermost running executor */
static MemoryContext running_statement = NULL;

static ExecutorRun_hook_type next_executor_run;

static void
track_statement(CKNN_EXECUTOR_RUN_PARAMETERS)
{
	MemoryContext outer = running_statement;

	running_statement = desc->estate->es_query_cxt;
	PG_TRY();
	{
		next_executor_run(CKNN_EXECUTOR_RUN_ARGUMENTS);
	}
	PG_FINALLY();
	{
		running_statement = outer;
	}
	PG_END_TRY();
}

static void
forget_entry(void *entry)
{
	dlist_delete(&((Entry *) entry)->node);
}

static Entry *
find_entry(MemoryContext statement, Oid model)
{
	dlist_iter iter;
	Entry *entry;

	dlist_foreach(iter, &entries)
	{
		entry = dlist_container(Entry, node, iter.cur);
		if (entry->statement == statement && entry->model == model)
			return entry;
	}
	entry = MemoryContextAlloc(statement, sizeof(Entry));
	*entry = (Entry){
		.at_end = {forget_entry, entry}, .statement = statement, .model = model};
	entry->context =
		AllocSetContextCreate(statement, "cknn cached rows", ALLOCSET_SMALL_MINSIZE,
							  ALLOCSET_SMALL_INITSIZE, 1024 * 1024);
	MemoryContextRegisterResetCallback(statement, &entry->at_end);
	dlist_push_head(&entries, &entry->node);
	return entry;
}

/*
 * All the settings that are not at their defaults, as a parallel worker would get them
 */
static bytea *
current_settings(void)
{
	Size nbytes = EstimateGUCStateSpace();
	bytea *settings = palloc0(VARHDRSZ + nbytes);

	SET_VARSIZE(settings, VARHDRSZ + nbytes);
	SerializeGUCState(nbytes, VARDATA(settings));
	return settings;
}

/* Starts the entry afresh if this call might see other rows than the last one did. */
static void
revalidate(Entry *entry, int ndims)
{
	bytea *settings = current_settings();

	if (entry->state != ENTRY_NEW && entry->user == GetUserId() &&
		entry->ndims == ndims && VARSIZE(entry->settings) == VARSIZE(settings) &&
		memcmp(entry->settings, settings, VARSIZE(settings)) == 0)
		return;
	MemoryContextReset(entry->context);
	if (entry->settings != NULL)
		pfree(entry->settings);
	entry->settings = memcpy(MemoryContextAlloc(entry->statement, VARSIZE(settings)),
							 settings, VARSIZE(settings));
	entry->user = GetUserId();
	entry->ndims = ndims;
	entry->state = ENTRY_NEW;
}

static Size
unused_budget(void)
{
	Size left = cknn_work_mem_nbytes();
	dlist_iter iter;

	dlist_foreach(iter, &entries)
	{
		const Entry *entry = dlist_container(Entry, node, iter.cur);

		if (entry->state == ENTRY_LOADED)
			left -= Min(left, MemoryContextMemAllocated(entry->context, false));
	}
	return left;
}

/* The slot holds the id's fields, the target and the vector. */
static bool
load_row(TupleTableSlot *slot, void *arg)
{
	const Loader *loader = arg;
	Entry *entry = loader->entry;
	int nfields = loader->row_type->nfields;
	const CknnVector *vector;
	CknnRow *row;

	if (slot->tts_isnull[nfields] || slot->tts_isnull[nfields - 1])
		return true;
	vector = cknn_vector_from_datum(slot->tts_values[nfields]);
	cknn_row_check(loader->row_type, slot->tts_values, slot->tts_isnull, vector,
				   entry->ndims);
	row = cknn_row_make(loader->row_type, slot->tts_values, entry->context);

	MemoryContextSwitchTo(entry->context);
	cknn_store_add(entry->store, vector->values, row);
	loader->stats->rows_scanned++;
	if (MemoryContextMemAllocated(entry->context, false) +
			cknn_store_seal_nbytes(entry->store) >
		loader->budget)
		entry->store = NULL;
	return entry->store != NULL;
}

static void
load(Entry *entry, CknnPredictor *predictor, CknnStats *stats)
{
	const CknnModel *model = predictor->model;
	CknnSpace space = {
		.kernel = cknn_kernel, .metric = CKNN_METRIC_EUCLIDEAN, .ndims = entry->ndims};
	Loader loader = {entry, &predictor->row_type, unused_budget(), stats};
	CknnStatement statement;
	MemoryContext caller;

	cknn_statement_init(&statement);
	appendStringInfo(&statement.sql, "SELECT %s, target, %s FROM %s",
					 cknn_training_id_sql(model),
					 cknn_training_vector_sql(&statement, model),
					 cknn_statement_from(&statement, model->relid));

	MemoryContextReset(entry->context);
	caller = MemoryContextSwitchTo(entry->context);
	entry->store = cknn_store_create(&space);
	MemoryContextSwitchTo(caller);
	stats->workers = cknn_statement_run(&statement, load_row, &loader);

	if (entry->store != NULL)
	{
		MemoryContextSwitchTo(entry->context);
		cknn_store_seal(entry->store);
		MemoryContextSwitchTo(caller);
		entry->state = ENTRY_LOADED;
		return;
	}
	entry->state = ENTRY_TOO_LARGE;
	MemoryContextReset(entry->context);
	ereport(
		NOTICE,
		errmsg("model \"%s\" does not fit in cknn.work_mem, so every call scans it",
			   model->name),
		errhint(
			"Use a batch function such as cknn_classify_batch(), or raise cknn.work_mem."));
}

bool
cknn_row_cache_search(MemoryContext call_context, CknnPredictor *predictor,
					  const CknnVector *query, CknnTopK *topk, CknnStats *stats)
{
	Entry *entry;

	if (call_context != running_statement)
		return false;
	entry = find_entry(call_context, predictor->model->relid);
	if (entry->state == ENTRY_TOO_LARGE)
		return false;

	revalidate(entry, cknn_vector_ndims(query));
	if (entry->state == ENTRY_NEW)
		entry->state = ENTRY_SEEN;
	else if (entry->state == ENTRY_SEEN)
		load(entry, predictor, stats);
	if (entry->state != ENTRY_LOADED)
		return false;

	stats->route = "cache";
	stats->exact_distances = cknn_store_search(entry->store, query->values, topk);
	return true;
}

void
cknn_row_cache_init(void)
{
	next_executor_run = ExecutorRun_hook ? ExecutorRun_hook : standard_ExecutorRun;
	ExecutorRun_hook = track_statement;
}

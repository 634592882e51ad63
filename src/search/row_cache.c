/*
 * row_cache.c
 *		Training rows loaded once, for a statement that predicts row by row.
 *
 * The first call for a scope scans, as it may be the only one.  The second loads its
 * rows, or with an index a much later one, and the rest reuse them.
 *
 * Reuse is right only while the same rows would be read again, and row security can
 * make that depend on the role and on any setting.  So there are two conditions:
 *
 * The call must belong to the statement that the executor is running.  A function's
 * own cache, fn_extra, will not do: PL/pgSQL keeps that for a whole transaction.
 *
 * The role and the settings must be as they were.  They can change between the fetches
 * of a cursor, and even within a statement, by set_config().
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "core/store.h"
#include "field/map.h"
#include "model/rows.h"
#include "search/row_cache.h"
#include "server/guc.h"
#include "server/running.h"

/* Loading the rows costs about as much as this many searches of an index. */
#define INDEXED_CALLS 256

/* The rows of one scope, or of a model that has none */
typedef struct Scope
{
	CknnMapEntry entry;
	int ncalls;
	CknnStore *store; /* NULL until it is loaded */
} Scope;

/* One model in one statement.  It lives in the statement's memory. */
typedef struct Entry
{
	dlist_node node;
	MemoryContextCallback at_end;
	MemoryContext statement;
	Oid model;
	bool is_full; /* some rows did not fit, so no more are tried */

	/* What the last call saw */
	CknnPredictor *predictor;
	Oid user;
	bytea *settings;
	int ndims;

	MemoryContext context; /* of the scopes; each store has a child */
	CknnFieldMap *scopes;
	Size nbytes;
} Entry;

typedef struct Loader
{
	Entry *entry;
	MemoryContext context;
	CknnStore *store;
	Size budget;
	CknnStats *stats;
} Loader;

static dlist_head entries = DLIST_STATIC_INIT(entries);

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
		AllocSetContextCreate(statement, "cknn scopes", ALLOCSET_SMALL_SIZES);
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
revalidate(Entry *entry, CknnPredictor *predictor, int ndims)
{
	bytea *settings = current_settings();
	MemoryContext caller;

	if (entry->predictor == predictor && entry->user == GetUserId() &&
		entry->ndims == ndims &&
		datum_image_eq(PointerGetDatum(entry->settings), PointerGetDatum(settings),
					   false, -1))
		return;
	MemoryContextReset(entry->context);
	caller = MemoryContextSwitchTo(entry->context);
	entry->predictor = predictor;
	entry->user = GetUserId();
	entry->ndims = ndims;
	entry->settings = DatumGetByteaPCopy(PointerGetDatum(settings));
	entry->scopes =
		cknn_map_create(predictor->model->scope != NULL ? &predictor->scope : NULL,
						sizeof(Scope), entry->context);
	entry->nbytes = 0;
	entry->is_full = false;
	MemoryContextSwitchTo(caller);
}

static Size
unused_budget(void)
{
	Size left = cknn_work_mem_nbytes();
	dlist_iter iter;

	dlist_foreach(iter, &entries)
	{
		const Entry *entry = dlist_container(Entry, node, iter.cur);

		left -=
			Min(left, entry->nbytes + MemoryContextMemAllocated(entry->context, false));
	}
	return left;
}

/* The slot holds the id's fields, the target and the vector. */
static bool
load_row(TupleTableSlot *slot, void *arg)
{
	Loader *loader = arg;
	CknnRowType *type = &loader->entry->predictor->row_type;
	const CknnVector *vector;
	CknnRow *row;

	if (slot->tts_isnull[type->nfields] || slot->tts_isnull[type->nfields - 1])
		return true;
	vector = cknn_vector_from_datum(slot->tts_values[type->nfields]);
	cknn_row_check(type, slot->tts_values, slot->tts_isnull, vector,
				   loader->entry->ndims);
	row = cknn_row_make(type, slot->tts_values, loader->context);

	MemoryContextSwitchTo(loader->context);
	cknn_store_add(loader->store, vector->values, row);
	loader->stats->rows_scanned++;
	if (loader->stats->rows_scanned == CKNN_MAX_STORE_ROWS ||
		MemoryContextMemAllocated(loader->context, false) +
				cknn_store_seal_nbytes(loader->store) >
			loader->budget)
		loader->store = NULL;
	return loader->store != NULL;
}

/* Returns NULL if the rows do not fit. */
static CknnStore *
load(Entry *entry, Datum scope, CknnStats *stats)
{
	const CknnModel *model = entry->predictor->model;
	CknnSpace space = {cknn_kernel, model->metric, model->power, entry->ndims};
	Loader loader = {.entry = entry, .budget = unused_budget(), .stats = stats};
	CknnStatement statement;
	MemoryContext caller;

	cknn_rows_begin(&statement, model);
	cknn_rows_select(&statement, model,
					 psprintf("%s, %s", cknn_rows_fields_sql(model),
							  cknn_rows_vector_sql(&statement, model)));
	if (model->scope != NULL)
		cknn_statement_match(&statement, model->scope, &scope, 1);

	loader.context = AllocSetContextCreate(entry->context, "cknn cached rows",
										   ALLOCSET_SMALL_MINSIZE,
										   ALLOCSET_SMALL_INITSIZE, 1024 * 1024);
	caller = MemoryContextSwitchTo(loader.context);
	loader.store = cknn_store_create(&space);
	MemoryContextSwitchTo(caller);
	stats->workers = cknn_statement_run(&statement, load_row, &loader);
	if (loader.store == NULL)
	{
		MemoryContextDelete(loader.context);
		return NULL;
	}

	MemoryContextSwitchTo(loader.context);
	cknn_store_seal(loader.store);
	MemoryContextSwitchTo(caller);
	entry->nbytes += MemoryContextMemAllocated(loader.context, false);
	return loader.store;
}

/* Returns NULL if the scope has had too few calls, or its rows do not fit. */
static CknnStore *
find_store(Entry *entry, Datum value, CknnStats *stats)
{
	CknnPredictor *predictor = entry->predictor;
	Scope *scope = cknn_map_find(entry->scopes, value);

	if (scope != NULL && scope->store != NULL)
		return scope->store;
	if (entry->is_full || unused_budget() == 0)
		return NULL;
	scope = cknn_map_enter(entry->scopes, value);
	if (scope->ncalls++ < (predictor->used_index ? INDEXED_CALLS : 1))
		return NULL;

	scope->store = load(entry, value, stats);
	entry->is_full = scope->store == NULL;
	if (entry->is_full && !predictor->used_index)
		ereport(
			NOTICE,
			errmsg("model \"%s\" does not fit in cknn.work_mem, so every call scans it",
				   predictor->model->name),
			errhint(
				"Use a batch function such as cknn_classify_batch(), create the index that cknn_models suggests, or raise cknn.work_mem."));
	return scope->store;
}

bool
cknn_row_cache_search(MemoryContext call_context, CknnPredictor *predictor,
					  CknnQuery *query, int k, CknnStats *stats)
{
	CknnStore *store;
	CknnTopK topk;
	Entry *entry;

	if (call_context != cknn_running_statement())
		return false;
	entry = find_entry(call_context, predictor->model->relid);
	revalidate(entry, predictor, cknn_vector_ndims(query->vector));
	store = find_store(entry, query->scope, stats);
	if (store == NULL)
		return false;

	cknn_topk_init(&topk, &predictor->row_type.methods, 1, k);
	stats->route = "cache";
	stats->exact_distances = cknn_store_search(store, query->vector->values, &topk);
	query->neighbors = cknn_ranked_neighbors(&topk, 0);
	return true;
}

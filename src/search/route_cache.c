/*
 * route_cache.c
 *		The route that loads the training rows once, for a statement of many calls.
 *
 * We cannot know how many calls will come.  Loading a scope costs about one scan, so it
 * is done once the statement has spent that much on the scope by other routes: at the
 * second call, or with an index at a much later one.  Likewise all scopes are loaded in
 * one pass, once their scans have cost as much as that.
 *
 * Reuse is right only while the same rows would be read again, and row security can
 * make that depend on the role and on any setting.  So there are two conditions:
 *
 * The call must belong to the statement that loaded the rows: see pg/session.c.
 *
 * The role and the settings must be as they were.  They can change between the fetches
 * of a cursor, and even within a statement, by set_config().
 */
#include "postgres.h"

#include "access/xact.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "index/range_search.h"
#include "pg/command.h"
#include "pg/guc.h"
#include "pg/map.h"
#include "pg/session.h"
#include "quantize/store.h"
#include "search/route.h"
#include "search/scoped.h"

/* Clustering a store costs about as much as searching it this many times. */
#define CLUSTER_AFTER 512

/* Testing a cached row's conditions.  If few rows meet them, every row is tested. */
#define TEST_NS 10

/* Keeping one row */
#define LOAD_NS 300

/* Loading all scopes is considered only after this many scans. */
#define FEWEST_SCOPE_SCANS 8

/* The rows of one scope, or of a model that has none */
typedef struct Scope
{
	CknnMapEntry entry;
	double nscans;		/* the work that other routes have done, in scans */
	CknnStore *store;	/* NULL until it is loaded */
	CknnStore *filling; /* while it is being loaded */
	int64 nsearches;
} Scope;

/* One model in one statement.  It lives in the statement's memory. */
typedef struct Entry
{
	dlist_node node;
	MemoryContextCallback at_end;
	MemoryContext statement;
	Oid model;
	bool is_full; /* some rows could not be kept, so no more are tried */
	bool owes_notice;
	double nscans; /* of all scopes */
	bool tried_all;
	bool has_all;		 /* so a scope with no store has no rows */
	bool index_gave_way; /* so the vectors are computed instead */

	/* What the last call saw */
	uint64 predictor_serial;
	Oid user;
	int ndims;
	bytea *settings; /* NULL until rows are loaded that depend on them */

	MemoryContext context; /* of the scopes; each store has a child */
	CknnFieldMap *scopes;
	Size nbytes; /* of the stores */
} Entry;

typedef struct Loader
{
	const CknnBlock *block;
	Entry *entry;
	CknnPrepared *prepared;
	bool is_whole; /* it reads every scope, or the model has none */
	MemoryContext context;
	List *scopes; /* that are being filled */
	Size finish_nbytes;
	Size budget;
	int64 nrows;
	bool lacks_vector;
	bool has_failed;
} Loader;

static dlist_head entries = DLIST_STATIC_INIT(entries);

static void
forget_entry(void *entry)
{
	dlist_delete(&((Entry *) entry)->node);
}

/* NULL if there is none */
static Entry *
find_entry(const CknnBlock *block)
{
	MemoryContext statement = cknn_running_statement(block->call_context);
	dlist_iter iter;

	dlist_foreach(iter, &entries)
	{
		Entry *entry = dlist_container(Entry, node, iter.cur);

		if (entry->statement == statement &&
			entry->model == block->predictor->model->relid)
			return entry;
	}
	return NULL;
}

static void
note_settings(Entry *entry)
{
	MemoryContext caller = MemoryContextSwitchTo(entry->context);

	entry->settings = cknn_session_capture();
	MemoryContextSwitchTo(caller);
}

/* Starts the entry afresh if this call might see other rows than the last one did. */
static void
revalidate(Entry *entry, const CknnBlock *block)
{
	CknnPredictor *predictor = block->predictor;
	int ndims = cknn_vector_ndims(block->queries->vector);

	if (entry->predictor_serial == predictor->serial && entry->user == GetUserId() &&
		entry->ndims == ndims &&
		(entry->settings == NULL ||
		 cknn_session_equal(entry->settings, cknn_session_capture())))
		return;
	MemoryContextReset(entry->context);
	entry->predictor_serial = predictor->serial;
	entry->user = GetUserId();
	entry->ndims = ndims;
	if (entry->settings != NULL)
		note_settings(entry);
	entry->scopes =
		cknn_map_create(predictor->model->scope != NULL ? &predictor->scope : NULL,
						sizeof(Scope), entry->context);
	entry->nbytes = 0;
	entry->nscans = 0;
	entry->is_full = entry->owes_notice = entry->tried_all = entry->has_all = false;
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

static CknnStore *
store_to_fill(Loader *loader, Datum value)
{
	const CknnModel *model = loader->block->predictor->model;
	Scope *scope = cknn_map_enter(loader->entry->scopes, value);

	if (scope->store == NULL && scope->filling == NULL)
	{
		scope->filling = cknn_store_create(&(CknnSpace){
			cknn_kernel, model->metric, model->power, loader->entry->ndims});
		loader->finish_nbytes += cknn_store_finish_nbytes(scope->filling);
		loader->scopes = lappend(loader->scopes, scope);
	}
	return scope->filling;
}

static bool
load_row(TupleTableSlot *slot, void *arg)
{
	Loader *loader = arg;
	CknnPredictor *predictor = loader->block->predictor;
	CknnRowType *type = &predictor->cached_type;
	bool has_scope = loader->is_whole && predictor->model->scope != NULL;
	const CknnVector *vector;
	CknnStore *store;

	/* A shard has not filled the stored column.  The scan knows what to do then. */
	if (slot->tts_isnull[type->nfields] && predictor->layout.shards.count > 0 &&
		predictor->model->stored != NULL)
	{
		loader->lacks_vector = loader->has_failed = true;
		return false;
	}
	if (has_scope && slot->tts_isnull[type->nfields + 1])
		return true;
	vector = cknn_row_read(type, slot, loader->entry->ndims);
	if (vector == NULL)
		return true;

	MemoryContextSwitchTo(loader->context);
	store = store_to_fill(loader, has_scope ? slot->tts_values[type->nfields + 1]
											: loader->block->queries->scope);
	if (store == NULL)
		return true;
	loader->finish_nbytes -= cknn_store_finish_nbytes(store);
	cknn_store_add(store, vector->values,
				   cknn_row_make(type, slot->tts_values, loader->context));
	loader->finish_nbytes += cknn_store_finish_nbytes(store);
	loader->has_failed =
		++loader->nrows == CKNN_MAX_STORE_ROWS ||
		MemoryContextMemAllocated(loader->context, false) + loader->finish_nbytes >
			loader->budget;
	return !loader->has_failed;
}

static void
run_loader(void *arg)
{
	Loader *loader = arg;
	const CknnRangeQueries *ranges = loader->prepared->read_by;
	int nworkers = cknn_prepared_run(loader->prepared, &loader->block->queries->scope,
									 load_row, loader);

	loader->block->stats->workers = Max(nworkers, 0);
	loader->block->stats->rows_scanned += loader->nrows;
	if (nworkers < 0 || (ranges != NULL && ranges->gave_way))
		loader->entry->index_gave_way = loader->has_failed = true;
}

/* Loads the query's scope, or all.  Returns false if the rows cannot be kept. */
static bool
load(Entry *entry, CknnBlock *block, bool takes_all)
{
	bool is_whole = takes_all || block->predictor->model->scope == NULL;
	CknnPrepared *prepared =
		is_whole ? cknn_scoped_prepare_all(block->predictor, entry->ndims,
										   !entry->index_gave_way)
				 : cknn_scoped_prepare_rows(block->predictor, &block->queries->scope);
	Loader loader = {block, entry, prepared, is_whole, .budget = unused_budget()};
	bool uses_index = prepared->read_by != NULL;
	MemoryContext caller;
	ListCell *cell;

	if (prepared->reads_settings && entry->settings == NULL)
		note_settings(entry);
	loader.context = AllocSetContextCreate(entry->context, "cknn cached rows",
										   ALLOCSET_SMALL_MINSIZE,
										   ALLOCSET_SMALL_INITSIZE, 1024 * 1024);
	caller = MemoryContextSwitchTo(loader.context);
	store_to_fill(&loader, block->queries->scope);
	MemoryContextSwitchTo(caller);

	/* Other scopes' bad rows are no concern of this call. */
	if (takes_all)
		loader.has_failed |= cknn_peek(run_loader, &loader) != NULL;
	else
		run_loader(&loader);

	MemoryContextSwitchTo(loader.context);
	foreach(cell, loader.scopes)
	{
		Scope *scope = lfirst(cell);

		if (!loader.has_failed)
			cknn_store_finish(scope->store = scope->filling);
		scope->filling = NULL;
	}
	MemoryContextSwitchTo(caller);
	if (uses_index && entry->index_gave_way)
	{
		MemoryContextDelete(loader.context);
		return load(entry, block, takes_all);
	}
	if (!loader.has_failed)
	{
		entry->nbytes += MemoryContextMemAllocated(loader.context, false);
		return true;
	}
	if (!takes_all)
	{
		entry->is_full = true;
		entry->owes_notice = !loader.lacks_vector;
	}
	MemoryContextDelete(loader.context);
	return false;
}

/*
 * Whether the scans so far have cost more than one pass over all scopes would.  That
 * takes many scans where a B-tree or partitions make each one cheap.
 */
static bool
should_load_all(const Entry *entry, CknnBlock *block)
{
	const CknnPrepared *all;

	if (block->predictor->model->scope == NULL || entry->tried_all || entry->is_full ||
		entry->nscans < FEWEST_SCOPE_SCANS ||
		block->predictor->layout.shards.count > 0 || IsInParallelMode())
		return false;
	all =
		cknn_scoped_prepare_all(block->predictor, entry->ndims, !entry->index_gave_way);
	return entry->nscans * cknn_scan_route.estimate_ns(block) >
		   all->outline.unordered_ns + all->outline.nrows * (all->row_ns + LOAD_NS);
}

static bool
row_matches(const CknnRow *row, void *arg)
{
	const CknnBlock *block = arg;

	return cknn_conditions_hold(&block->predictor->conditions, block->queries->operands,
								cknn_row_extras(&block->predictor->cached_type, row));
}

static double
estimate_ns(CknnBlock *block)
{
	Entry *entry = find_entry(block);
	const Scope *scope;

	if (entry == NULL)
		return CKNN_NEVER_NS;

	/* A B-tree or partitions may find the matching rows sooner than the cache can. */
	if (block->queries->operands.count > 0 &&
		cknn_scan_route.estimate_ns(block) <
			TEST_NS * cknn_scoped_prepare_rows(block->predictor, &block->queries->scope)
						  ->outline.nrows)
		return CKNN_NEVER_NS;
	revalidate(entry, block);
	scope = cknn_map_find(entry->scopes, block->queries->scope);
	if (scope != NULL &&
		(scope->store != NULL ||
		 (scope->nscans >= 1 && !entry->is_full && unused_budget() > 0)))
		return CKNN_FREE_NS;
	if (entry->has_all || should_load_all(entry, block))
		return CKNN_FREE_NS;
	return CKNN_NEVER_NS;
}

static CknnOutcome
search(CknnBlock *block, double allowance_ns)
{
	Entry *entry = find_entry(block);
	Scope *scope = cknn_map_find(entry->scopes, block->queries->scope);
	CknnStoreQuery query = {block->queries->vector->values,
							block->queries->operands.count > 0 ? row_matches : NULL,
							block};
	CknnTopK topk;

	Assert(block->count == 1);
	if ((scope == NULL || scope->store == NULL) && should_load_all(entry, block))
	{
		entry->tried_all = true;
		entry->has_all = load(entry, block, true);
	}
	else if (scope != NULL && scope->store == NULL && !entry->has_all)
		load(entry, block, false);
	scope = cknn_map_find(entry->scopes, block->queries->scope);
	if (scope == NULL || scope->store == NULL)
	{
		if (!entry->has_all)
			return CKNN_GAVE_WAY;
		cknn_block_answer(block, (CknnNeighbors){0});
		return CKNN_ANSWERED;
	}
	if (++scope->nsearches == CLUSTER_AFTER)
		cknn_store_cluster(scope->store);

	cknn_topk_init(&topk, &block->predictor->row_type.methods, 1, block->k,
				   block->max_distance);
	block->stats->exact_distances += cknn_store_search(scope->store, &query, &topk);
	cknn_block_answer(block, cknn_ranked_neighbors(&topk, 0));
	return CKNN_ANSWERED;
}

static void
observe(const CknnBlock *block)
{
	const CknnModel *model = block->predictor->model;
	MemoryContext statement = cknn_running_statement(block->call_context);
	Entry *entry;

	if (statement == NULL || block->nscans == 0)
		return;
	entry = find_entry(block);
	if (entry == NULL)
	{
		entry = MemoryContextAlloc(statement, sizeof(Entry));
		*entry = (Entry){.at_end = {forget_entry, entry},
						 .statement = statement,
						 .model = model->relid};
		entry->context =
			AllocSetContextCreate(statement, "cknn scopes", ALLOCSET_SMALL_SIZES);
		MemoryContextRegisterResetCallback(statement, &entry->at_end);
		dlist_push_head(&entries, &entry->node);
	}
	revalidate(entry, block);
	entry->nscans += block->nscans;
	if (!entry->is_full && unused_budget() > 0)
		((Scope *) cknn_map_enter(entry->scopes, block->queries->scope))->nscans +=
			block->nscans;

	/* No notice is needed while an index answers, so wait for a call that scans. */
	if (entry->owes_notice && block->nscans >= 1)
	{
		entry->owes_notice = false;
		ereport(
			NOTICE,
			errmsg("model \"%s\" does not fit in cknn.work_mem, so every call scans it",
				   model->name),
			errhint(
				"Use a batch function such as cknn_classify_batch(), create the index that cknn_models suggests, or raise cknn.work_mem."));
	}
}

const CknnRoute cknn_cache_route = {
	.name = "cache", .estimate_ns = estimate_ns, .search = search, .observe = observe};

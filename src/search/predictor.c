/*
 * predictor.c
 *		A model made ready for searching, cached for each backend.
 *
 * An entry holds only what the catalogs tell everyone, so all roles can share it.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "search/predictor.h"

#define MAX_CACHED 64

/* Oldest first, in TopMemoryContext */
static List *cache = NIL;

/* The source matters too: renaming one of its columns does not touch the view. */
static void
invalidate(Datum arg, Oid relid)
{
	ListCell *cell;

	foreach(cell, cache)
	{
		CknnPredictor *entry = lfirst(cell);

		if (relid == InvalidOid || relid == entry->model->relid ||
			relid == entry->model->source)
			entry->is_valid = false;
	}
}

/* Entries also hold the functions that order and print ids and targets. */
static void
invalidate_all(Datum arg, int cache_id, uint32 hash)
{
	invalidate(arg, InvalidOid);
}

/* A search may still be using an entry, so the transaction's end frees it. */
static void
evict(void)
{
	ListCell *cell;

	foreach(cell, cache)
	{
		CknnPredictor *entry = lfirst(cell);

		if (entry->is_valid && list_length(cache) < MAX_CACHED)
			continue;
		MemoryContextSetParent(entry->context, TopTransactionContext);
		cache = foreach_delete_current(cache, cell);
	}
}

static CknnPredictor *
load(Oid relid)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "cknn model", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	CknnPredictor *entry = palloc0(sizeof(CknnPredictor));
	const CknnModel *model = cknn_view_read(relid, NoLock);

	entry->model = model;
	entry->context = context;
	entry->is_valid = true;
	cknn_row_type_init(&entry->row_type, lappend(list_copy(model->id), model->target));

	MemoryContextSwitchTo(TopMemoryContext);
	cache = lappend(cache, entry);
	MemoryContextSetParent(context, TopMemoryContext);
	MemoryContextSwitchTo(caller);
	return entry;
}

CknnPredictor *
cknn_predictor_open(Oid relid)
{
	ListCell *cell;

	LockRelationOid(relid, AccessShareLock);
	foreach(cell, cache)
	{
		CknnPredictor *entry = lfirst(cell);

		if (entry->model->relid != relid || !entry->is_valid)
			continue;

		/*
		 * Waiting for this lock can bring news of a change, but leaves the list alone.
		 */
		LockRelationOid(entry->model->source, AccessShareLock);
		if (entry->is_valid)
			return entry;
	}
	evict();
	return load(relid);
}

void
cknn_predictor_cache_init(void)
{
	CacheRegisterRelcacheCallback(invalidate, (Datum) 0);
	CacheRegisterSyscacheCallback(PROCOID, invalidate_all, (Datum) 0);
	CacheRegisterSyscacheCallback(CASTSOURCETARGET, invalidate_all, (Datum) 0);
}

/*
 * build.c
 *		CREATE INDEX, which writes the first generation.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/index.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"
#include "pgstat.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "index/builder.h"
#include "index/index.h"
#include "index/key.h"
#include "pg/guc.h"

#define FIRST_GENERATION 1

/* The least maintenance_work_mem for each process of a build, as for a B-tree */
#define MIN_PROCESS_KB (32 * 1024)

/* A parallel build's memory.  The table's scan and the sort follow. */
typedef struct Shared
{
	Oid heap;
	Oid index;
	bool is_concurrent;
	int nexpected;
	Size sort_offset;
	pg_atomic_uint32 ndims;
} Shared;

#define SCAN_OFFSET BUFFERALIGN(sizeof(Shared))

PGDLLEXPORT void cknn_index_build_main(dsm_segment *segment, shm_toc *toc);

typedef struct Build
{
	CknnBuilder *builder; /* NULL if the rows are inserted one by one */
	MemoryContext row_context;
	CknnKeyReader *reader;
	int64 nrows;
} Build;

char *
cknn_index_phase_name(int64 phase)
{
	switch (phase)
	{
		case PROGRESS_CREATEIDX_SUBPHASE_INITIALIZE:
			return "initializing";
		case CKNN_PHASE_SCAN:
			return "scanning table";
		case CKNN_PHASE_FIT:
			return "finding clusters";
		case CKNN_PHASE_ASSIGN:
			return "assigning rows to clusters";
		case CKNN_PHASE_WRITE:
			return "writing clusters";
		default:
			return NULL;
	}
}

static void
add_row(Relation index, ItemPointer tid, Datum *values, bool *nulls, bool is_alive,
		void *arg)
{
	Build *build = arg;
	MemoryContext caller = MemoryContextSwitchTo(build->row_context);
	const CknnVector *vector = cknn_key_read(build->reader, values[0], nulls[0]);

	if (build->reader->lacks_fit)
		cknn_index_mark_incomplete(index, build->reader);
	else if (build->builder == NULL)
		cknn_index_add_row(index, *tid, vector);
	else
		cknn_builder_add(build->builder, *tid, vector);
	build->nrows++;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(build->row_context);
}

/* Format 1 has no generations, and reads as generation 0. */
static void
write_empty(Relation index, ForkNumber fork)
{
	CknnMeta meta = {.format = cknn_meta_writable_format(),
					 .directory = InvalidBlockNumber,
					 .nulls = CKNN_META_BLOCK + 1,
					 .applies_fit = cknn_key_applies_fit(index)};

	meta.generation = meta.format == 1 ? 0 : FIRST_GENERATION;
	cknn_meta_create(index, fork, &meta);
	cknn_chain_write(&(CknnPages){index, meta.generation, .fork = fork},
					 cknn_overflow_kind(&meta, 0), NULL, 0);
}

/* The part that each process takes.  info and the result become the leader's totals. */
static IndexBuildResult
build_in(CknnCrew *crew, Relation heap, Relation index, IndexInfo *info)
{
	bool is_leader = cknn_crew_is_leader(crew);
	Build build = {
		NULL,
		AllocSetContextCreate(CurrentMemoryContext, "cknn build row",
							  ALLOCSET_DEFAULT_SIZES),
		cknn_key_reader_create(index, CKNN_KEY_FOR_TABLE, CurrentMemoryContext)};
	CknnBuilderCrew processes = {.nexpected = 1};
	TableScanDesc scan = NULL;
	IndexBuildResult result;
	int64 before;

	if (crew != NULL)
	{
		Shared *shared = cknn_crew_memory(crew);

		processes = (CknnBuilderCrew){
			crew, shared->nexpected,
			(Sharedsort *) ((char *) shared + shared->sort_offset), &shared->ndims};
		scan = table_beginscan_parallel(
			heap, (ParallelTableScanDesc) ((char *) shared + SCAN_OFFSET));
		if (!is_leader)
			tuplesort_attach_shared(processes.sort, cknn_crew_segment(crew));
	}
	if (crew != NULL || cknn_meta_writable_format() > 1)
		build.builder =
			cknn_builder_create(processes, (CknnPages){index, FIRST_GENERATION},
								maintenance_work_mem, is_leader);
	result.heap_tuples = table_index_build_scan(heap, index, info, crew != NULL,
												is_leader, add_row, &build, scan);
	result.heap_tuples =
		(double) cknn_crew_sum(crew, (int64) result.heap_tuples, &before);
	result.index_tuples = (double) cknn_crew_sum(crew, build.nrows, &before);
	info->ii_BrokenHotChain = cknn_crew_sum(crew, info->ii_BrokenHotChain, &before) > 0;
	if (build.builder != NULL)
	{
		CknnMeta meta = cknn_builder_write(build.builder);

		if (is_leader)
			cknn_meta_write(index, cknn_meta_lock(index, &(CknnMeta){0}), meta);
	}
	return result;
}

/* A worker takes the same locks that the server has given the leader. */
void
cknn_index_build_main(dsm_segment *segment, shm_toc *toc)
{
	CknnCrew *crew = cknn_crew_join(segment, toc);
	const Shared *shared = cknn_crew_memory(crew);
	Relation heap;
	Relation index;
	IndexInfo *info;

	heap = table_open(shared->heap,
					  shared->is_concurrent ? ShareUpdateExclusiveLock : ShareLock);
	index = index_open(shared->index,
					   shared->is_concurrent ? RowExclusiveLock : AccessExclusiveLock);
	info = BuildIndexInfo(index);
	info->ii_Concurrent = shared->is_concurrent;
	build_in(crew, heap, index, info);
	index_close(index, NoLock);
	table_close(heap, NoLock);
}

/*
 * The server's own count tells whether workers are safe, but goes by the table's pages,
 * which say nothing of TOAST.  Here each process gets min_parallel_table_scan_size of
 * both.
 */
static int
count_workers(Relation heap, Relation index)
{
	int64 npages = RelationGetNumberOfBlocks(heap);
	int64 nprocesses;
	int nest_level;
	int nworkers;

	if (OidIsValid(heap->rd_rel->reltoastrelid))
	{
		Relation toast = table_open(heap->rd_rel->reltoastrelid, AccessShareLock);

		npages += RelationGetNumberOfBlocks(toast);
		table_close(toast, AccessShareLock);
	}
	nprocesses = Min(npages / Max(min_parallel_table_scan_size, 1),
					 maintenance_work_mem / MIN_PROCESS_KB);
	if (!ActiveSnapshotSet() || npages == 0 ||
		(nprocesses < 2 && RelationGetParallelWorkers(heap, -1) < 0))
		return 0;

	nest_level = NewGUCNestLevel();
	cknn_guc_override("min_parallel_table_scan_size", "0");
	nworkers =
		plan_create_index_workers(RelationGetRelid(heap), RelationGetRelid(index));
	AtEOXact_GUC(true, nest_level);
	if (nworkers == 0 || RelationGetParallelWorkers(heap, -1) >= 0)
		return nworkers;
	return (int) Min(nprocesses - 1, max_parallel_maintenance_workers);
}

/* Starts the workers, or returns NULL if the leader is to build alone. */
static CknnCrew *
launch(Relation heap, Relation index, Snapshot snapshot)
{
	int nworkers = count_workers(heap, index);
	Size sort_offset =
		SCAN_OFFSET + BUFFERALIGN(table_parallelscan_estimate(heap, snapshot));
	CknnCrew *crew =
		nworkers == 0
			? NULL
			: cknn_crew_create("cknn_index_build_main", nworkers,
							   sort_offset + tuplesort_estimate_shared(nworkers + 1));
	Shared *shared;

	if (crew == NULL)
		return NULL;
	shared = cknn_crew_memory(crew);
	*shared = (Shared){RelationGetRelid(heap), RelationGetRelid(index),
					   IsMVCCSnapshot(snapshot), nworkers + 1, sort_offset};
	pg_atomic_init_u32(&shared->ndims, 0);
	table_parallelscan_initialize(
		heap, (ParallelTableScanDesc) ((char *) shared + SCAN_OFFSET), snapshot);
	tuplesort_initialize_shared((Sharedsort *) ((char *) shared + sort_offset),
								nworkers + 1, cknn_crew_segment(crew));
	ereport(DEBUG1, errmsg_internal(
						"building index \"%s\" with request for %d parallel workers",
						RelationGetRelationName(index), nworkers));
	cknn_crew_launch(crew);
	return crew;
}

IndexBuildResult *
cknn_index_build(Relation heap, Relation index, IndexInfo *info)
{
	IndexBuildResult *result = palloc(sizeof(IndexBuildResult));
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "cknn build",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	/* A concurrent build reads only the rows that it sees. */
	Snapshot snapshot =
		info->ii_Concurrent ? RegisterSnapshot(GetTransactionSnapshot()) : SnapshotAny;
	CknnCrew *crew = NULL;

	/* TRUNCATE can rebuild an index in place, under the same relcache entry. */
	cknn_directory_forget(index);

	cknn_index_check_ndims(TupleDescAttr(RelationGetDescr(index), 0)->atttypmod);

	/* In format 1 all rows go to one cluster, until a VACUUM may reorganize them. */
	if (cknn_meta_writable_format() == 1)
		write_empty(index, MAIN_FORKNUM);
	else
	{
		cknn_meta_create(index, MAIN_FORKNUM, &(CknnMeta){CKNN_INDEX_FORMAT});
		crew = launch(heap, index, snapshot);
	}
	pgstat_progress_update_param(PROGRESS_CREATEIDX_SUBPHASE, CKNN_PHASE_SCAN);
	*result = build_in(crew, heap, index, info);
	if (crew != NULL)
		cknn_crew_end(crew);
	if (info->ii_Concurrent)
		UnregisterSnapshot(snapshot);

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return result;
}

void
cknn_index_build_empty(Relation index)
{
	write_empty(index, INIT_FORKNUM);
}

/*
 * build.c
 *		CREATE INDEX, which writes the first generation.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/memutils.h"

#include "index/builder.h"
#include "index/index.h"
#include "index/key.h"

#define FIRST_GENERATION 1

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
					 .nulls = CKNN_META_BLOCK + 1};

	meta.generation = meta.format == 1 ? 0 : FIRST_GENERATION;
	cknn_meta_create(index, fork, &meta);
	cknn_chain_write(&(CknnPages){index, meta.generation, .fork = fork},
					 cknn_overflow_kind(&meta, 0), NULL, 0);
}

IndexBuildResult *
cknn_index_build(Relation heap, Relation index, IndexInfo *info)
{
	IndexBuildResult *result = palloc(sizeof(IndexBuildResult));
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "cknn build",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	CknnMeta empty = {CKNN_INDEX_FORMAT};
	Build build = {
		NULL, AllocSetContextCreate(context, "cknn build row", ALLOCSET_DEFAULT_SIZES),
		cknn_key_reader_create(index, CKNN_KEY_FOR_TABLE, context)};

	/* TRUNCATE can rebuild an index in place, under the same relcache entry. */
	cknn_directory_forget(index);

	cknn_index_check_ndims(TupleDescAttr(RelationGetDescr(index), 0)->atttypmod);

	/* In format 1 all rows go to one cluster, until a VACUUM may reorganize them. */
	if (cknn_meta_writable_format() == 1)
		write_empty(index, MAIN_FORKNUM);
	else
	{
		cknn_meta_create(index, MAIN_FORKNUM, &empty);
		build.builder = cknn_builder_create((CknnPages){index, FIRST_GENERATION},
											maintenance_work_mem, true);
	}
	pgstat_progress_update_param(PROGRESS_CREATEIDX_SUBPHASE, CKNN_PHASE_SCAN);
	result->heap_tuples =
		table_index_build_scan(heap, index, info, false, true, add_row, &build, NULL);
	result->index_tuples = (double) build.nrows;
	if (build.builder != NULL)
	{
		CknnMeta meta = cknn_builder_write(build.builder);

		cknn_meta_write(index, cknn_meta_lock(index, &empty), meta);
	}

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return result;
}

void
cknn_index_build_empty(Relation index)
{
	write_empty(index, INIT_FORKNUM);
}

/*
 * intake.c
 *		A process's start on a request, and its reading of each row.
 */
#include "postgres.h"

#include "storage/bufmgr.h"

#include "pg/guc.h"
#include "pg/notice.h"
#include "search/intake.h"

/*
 * Rows between reports of progress.  Each report reads the clock, which takes as long
 * as searching a short row.
 */
#define PROGRESS_ROWS 256
#define BATCH_PROGRESS_ROWS 16

#define PREFETCH_ROWS 4
#define PREFETCH_LINES 8

CknnIntake *
cknn_intake_create(const CknnRequest *request, int ndims, const List *columns)
{
	CknnExpectations expected = cknn_request_expectations(request);
	CknnIntake *intake = palloc0(sizeof(CknnIntake));
	int nscopes = Min(request->nscopes, 1);

	intake->request = request;
	cknn_row_type_init(&intake->row_type,
					   list_copy_tail(columns, nscopes + expected.nconditions),
					   expected.has_weight);
	intake->row_type.shuffles_ties = expected.shuffles_ties;
	cknn_topk_init(&intake->topk, &intake->row_type.methods, request->nqueries,
				   request->k, expected.max_distance);
	intake->topk.room->nspare = cknn_request_spare_hits(request);
	intake->queries =
		(CknnQuerySet){{cknn_kernel, request->metric, request->power, ndims},
					   request->queries,
					   1,
					   &request->nqueries,
					   expected.nconditions,
					   .topk = &intake->topk};
	if (expected.nconditions > 0)
	{
		intake->ranker =
			cknn_ranks_create(request, list_truncate(list_copy_tail(columns, nscopes),
													 expected.nconditions));
		intake->queries.conditions = cknn_ranks_ranges(intake->ranker);
	}
	if (nscopes > 0)
	{
		cknn_field_init(&intake->scope, linitial(columns));
		intake->scopes = cknn_request_scopes(request, &intake->scope);
		intake->queries.nparts = intake->scopes.count;
		intake->queries.counts = intake->scopes.nqueries;
	}
	return intake;
}

static void
prefetch_row(uintptr_t address)
{
	for (int line = -1; line < PREFETCH_LINES; line++)
		__builtin_prefetch((const void *) (address + line * CKNN_CACHE_LINE));
}

/*
 * A scan of inline vectors mostly waits for memory, as the hardware does not see its
 * rows coming.  So guess that rows and pages go on being spaced like the last ones, and
 * ask for the next rows' headers and first dimensions.  A wrong guess is harmless.
 */
static void
prefetch_rows(CknnPrefetcher *prefetcher, const void *vector)
{
	uintptr_t address = (uintptr_t) vector;
	uintptr_t page = address - (address - (uintptr_t) BufferBlocks) % BLCKSZ;

	if (page == prefetcher->last_page)
		prefetcher->row_step = address - prefetcher->last_address;
	else
	{
		prefetcher->is_regular = prefetcher->page_step == page - prefetcher->last_page;
		prefetcher->page_step = page - prefetcher->last_page;
		__builtin_prefetch((const void *) (page + prefetcher->page_step));
		__builtin_prefetch(
			(const void *) (page + prefetcher->page_step + CKNN_CACHE_LINE));
		for (int row = 1; !prefetcher->is_regular && row < PREFETCH_ROWS; row++)
			prefetch_row(address + row * prefetcher->row_step);
	}
	prefetch_row(address + prefetcher->page_step);
	if (!prefetcher->is_regular)
		prefetch_row(address + PREFETCH_ROWS * prefetcher->row_step);
	prefetcher->last_page = page;
	prefetcher->last_address = address;
}

bool
cknn_intake_read(CknnIntake *intake, const NullableDatum *row)
{
	const CknnRowType *type = &intake->row_type;
	const CknnScopes *scopes = &intake->scopes;
	const NullableDatum *compared = row + 1 + (scopes->count > 0);
	const NullableDatum *fields = compared + intake->queries.nconditions;
	int progress_rows = intake->topk.nqueries > 1 ? BATCH_PROGRESS_ROWS : PROGRESS_ROWS;
	const CknnVector *vector;
	bool nulls[FUNC_MAX_ARGS];

	if (row[0].isnull || (scopes->count > 0 && row[1].isnull))
		return false;
	if (scopes->count > 0)
		intake->part = cknn_field_search(&intake->scope, scopes->values, scopes->count,
										 row[1].value);
	if (intake->part < 0 || (intake->ranker != NULL &&
							 !cknn_ranks_find(intake->ranker, compared, intake->ranks)))
		return false;
	for (int i = 0; i < type->nfields; i++)
	{
		intake->fields[i] = fields[i].value;
		nulls[i] = fields[i].isnull;
	}
	if (!cknn_row_is_complete(type, nulls))
		return false;

	vector = cknn_vector_from_datum(intake->toast != NULL
										? cknn_toast_read(intake->toast, row[0].value)
										: row[0].value);
	cknn_row_check(type, intake->fields, nulls, vector, intake->queries.space.ndims);
	prefetch_rows(&intake->prefetcher, vector);
	intake->vector = vector->values;
	if (++intake->nrows % progress_rows == 0)
		cknn_progress_advance(progress_rows);
	return true;
}

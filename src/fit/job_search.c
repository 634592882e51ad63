/*
 * job_search.c
 *		The neighbors of some of a training set's rows, among the others.
 *
 * This is the scan that predictions use.  A row's scope and group are two more
 * conditions beside those of match, and the second keeps a row from finding itself.
 */
#include "postgres.h"

#include <float.h>

#include "miscadmin.h"
#include "utils/memutils.h"

#include "fit/job.h"
#include "knn/flat.h"
#include "pg/guc.h"

#define BUFFER_NBYTES ((Size) 16 * 1024 * 1024)

enum
{
	CONDITION_SCOPE,
	CONDITION_GROUP,
	CONDITION_MATCH,
};

static int
compare_rows(const CknnRowMethods *methods, const CknnRow *a, const CknnRow *b)
{
	return (a > b) - (a < b);
}

static void
keep_row(CknnRowMethods *methods, CknnRow *row)
{
}

static CknnRow *
take_row(void *row, int number)
{
	((CknnRow *) row)->nrefs = 1;
	return row;
}

static int
by_distance(const void *left, const void *right)
{
	const CknnHit *a = left;
	const CknnHit *b = right;

	return a->distance != b->distance ? (a->distance > b->distance ? 1 : -1)
									  : compare_rows(NULL, a->row, b->row);
}

static CknnRankRanges
list_ranges(const CknnExamples *examples, CknnSubset queries, int condition)
{
	const CknnRankRanges *match =
		condition >= CONDITION_MATCH
			? &examples->conditions[condition - CONDITION_MATCH]
			: NULL;
	CknnRankRanges own = {
		palloc(sizeof(int) * (queries.count + 1)),
		palloc(sizeof(CknnRankRange) *
			   (match != NULL ? match->starts[examples->nrows] : 2 * queries.count))};
	int count = 0;

	for (int i = 0; i < queries.count; i++)
	{
		int row = queries.rows[i];

		own.starts[i] = count;
		if (match != NULL)
			for (int j = match->starts[row]; j < match->starts[row + 1]; j++)
				own.ranges[count++] = match->ranges[j];
		else if (condition == CONDITION_SCOPE)
			own.ranges[count++] =
				(CknnRankRange){examples->scopes[row], examples->scopes[row] + 1};
		else
		{
			own.ranges[count++] = (CknnRankRange){0, examples->groups[row]};
			own.ranges[count++] =
				(CknnRankRange){examples->groups[row] + 1, CKNN_END_RANK};
		}
	}
	own.starts[queries.count] = count;
	return own;
}

/* With candidates, the distance that decides is the one without the projection. */
static void
rank_again(const CknnTrainingSet *set, const CknnJob *job, int query,
		   const CknnRow *rows, CknnHit *hits, int count)
{
	CknnTransform transform = cknn_transform_unprojected(job->transform);
	CknnSpace space = {cknn_kernel, job->metric, job->power, transform.input_dims};
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "cknn hits",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	const CknnVector *own = cknn_training_set_vector(set, &transform, query);

	for (int i = 0; i < count; i++)
		hits[i].distance = cknn_distance(
			&space, own->values,
			cknn_training_set_vector(set, &transform, (int) (hits[i].row - rows))
				->values);
	qsort(hits, count, sizeof(CknnHit), by_distance);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

static void
scan(const CknnTrainingSet *set, const CknnJob *job, CknnRow *rows, CknnTopK *topk)
{
	const CknnExamples *examples = &set->examples;
	int nconditions = CONDITION_MATCH + examples->nconditions;
	CknnRankRanges conditions[CONDITION_MATCH + CKNN_MAX_COMPARISONS];
	int32 ranks[CONDITION_MATCH + CKNN_MAX_COMPARISONS];
	CknnRows vectors = cknn_training_set_vectors(set, &job->transform, examples->nrows);
	CknnRows queries = {job->ndims,
						cknn_host_alloc(job->subset.count, sizeof(float) * job->ndims)};
	CknnQuerySet query_set = {{cknn_kernel, job->metric, job->power, job->ndims},
							  queries.values,
							  1,
							  &job->subset.count,
							  nconditions,
							  conditions,
							  topk};
	CknnFlatScan *flat;

	for (int i = 0; i < job->subset.count; i++)
		memcpy(cknn_rows_at(queries, i), cknn_rows_at(vectors, job->subset.rows[i]),
			   sizeof(float) * job->ndims);
	for (int c = 0; c < nconditions; c++)
		conditions[c] = list_ranges(examples, job->subset, c);
	flat = cknn_flat_begin(&query_set, BUFFER_NBYTES);
	for (int row = 0; row < examples->nrows; row++)
	{
		bool is_admitted = true;

		ranks[CONDITION_SCOPE] = examples->scopes[row];
		ranks[CONDITION_GROUP] = examples->groups[row];
		for (int c = 0; c < examples->nconditions; c++)
			is_admitted &=
				(ranks[CONDITION_MATCH + c] =
					 examples->ranks[(Size) row * examples->nconditions + c]) >= 0;
		CHECK_FOR_INTERRUPTS();
		if (is_admitted)
			cknn_flat_add(flat, 0, cknn_rows_at(vectors, row), ranks, take_row,
						  &rows[row]);
	}
	cknn_flat_flush(flat);
}

void
cknn_job_search(const CknnTrainingSet *set, CknnJob *job)
{
	int nqueries = job->subset.count;
	CknnRow *rows = palloc(sizeof(CknnRow) * set->examples.nrows);
	CknnRowMethods methods = {compare_rows, keep_row};
	CknnTopK topk;

	cknn_topk_init(&topk, &methods, nqueries, Max(job->k, job->candidates), INFINITY);
	scan(set, job, rows, &topk);

	job->counts = palloc(sizeof(int) * nqueries);
	job->rows = palloc0(sizeof(int) * nqueries * job->k);
	job->distances = palloc0(sizeof(float) * nqueries * job->k);
	for (int i = 0; i < nqueries; i++)
	{
		CknnHit *hits = cknn_topk_rank(&topk, i);

		CHECK_FOR_INTERRUPTS();
		if (job->candidates > 0)
			rank_again(set, job, job->subset.rows[i], rows, hits, topk.heaps[i].count);
		job->counts[i] = Min(topk.heaps[i].count, job->k);
		for (int j = 0; j < job->counts[i]; j++)
		{
			job->rows[(Size) i * job->k + j] = (int) (hits[j].row - rows);
			job->distances[(Size) i * job->k + j] =
				(float) Min(hits[j].distance, FLT_MAX);
		}
	}
}

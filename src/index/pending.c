/*
 * pending.c
 *		The entries that a scan has read but not yet taken, in bounded memory.
 *
 * Most entries are never taken, so they are not sorted.  They lie in short runs, and
 * only each run's least bound is in a priority queue.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/float.h"
#include "utils/memutils.h"

#include "index/pending.h"
#include "kernel/queue.h"

/* A run of this many just fits one of palloc()'s sizes. */
#define RUN_ENTRIES 72
#define FIRST_RUNS 8

/* The horizon is the median of a sample of this many bounds. */
#define NSAMPLES 63

typedef struct Run
{
	int count;
	int nearest;
	double bounds[RUN_ENTRIES];
	ItemPointerData tids[RUN_ENTRIES];
} Run;

struct CknnPending
{
	Run **runs;
	int nruns;		/* in use */
	int nqueued;	/* the runs after these are still being filled */
	int nallocated; /* a repacking leaves spare ones */
	int capacity;	/* of runs and queue */
	int max_runs;
	CknnQueue queue;
	bool has_horizon;
	double horizon;
};

CknnPending *
cknn_pending_create(Size max_nbytes)
{
	CknnPending *pending = palloc(sizeof(CknnPending));
	Size run_nbytes = sizeof(Run) + 4 * sizeof(CknnQueued); /* with its overheads */
	Size max_runs = Min(max_nbytes / run_nbytes, MaxAllocSize / sizeof(CknnQueued));

	*pending = (CknnPending){.runs = palloc(sizeof(Run *) * FIRST_RUNS),
							 .capacity = FIRST_RUNS,
							 .max_runs = (int) Max(max_runs, FIRST_RUNS),
							 .queue.items = palloc(sizeof(CknnQueued) * FIRST_RUNS),
							 .horizon = INFINITY};
	return pending;
}

static inline bool
is_kept(const CknnPending *pending, double bound)
{
	return !pending->has_horizon || bound < pending->horizon;
}

/* Moves the entries to be kept into the first runs, and leaves none of them queued. */
static void
repack(CknnPending *pending)
{
	int64 nkept = 0;

	for (int number = 0; number < pending->nruns; number++)
	{
		const Run *from = pending->runs[number];

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < from->count; i++)
		{
			Run *to = pending->runs[nkept / RUN_ENTRIES];

			to->bounds[nkept % RUN_ENTRIES] = from->bounds[i];
			to->tids[nkept % RUN_ENTRIES] = from->tids[i];
			nkept += is_kept(pending, from->bounds[i]);
		}
	}
	for (pending->nruns = 0; nkept > 0; nkept -= RUN_ENTRIES)
		pending->runs[pending->nruns++]->count = (int) Min(nkept, RUN_ENTRIES);
	pending->nqueued = pending->queue.count = 0;
}

static int
compare_bounds(const void *a, const void *b)
{
	return float8_cmp_internal(*(const double *) a, *(const double *) b);
}

static Run *
begin_run(CknnPending *pending)
{
	/*
	 * Free at least a quarter of the runs, so that the cost for each entry is constant.
	 */
	if (pending->nruns == pending->max_runs)
		for (repack(pending); pending->nruns > pending->max_runs / 4 * 3;
			 repack(pending))
		{
			int64 nentries = (int64) (pending->nruns - 1) * RUN_ENTRIES;
			double sample[NSAMPLES];

			for (int i = 0; i < NSAMPLES; i++)
			{
				int64 entry = nentries * i / NSAMPLES;

				sample[i] =
					pending->runs[entry / RUN_ENTRIES]->bounds[entry % RUN_ENTRIES];
			}
			qsort(sample, NSAMPLES, sizeof(double), compare_bounds);
			pending->horizon = sample[NSAMPLES / 2];
			pending->has_horizon = true;
		}

	if (pending->nruns == pending->capacity)
	{
		pending->capacity = Min(2 * pending->capacity, pending->max_runs);
		pending->runs = repalloc(pending->runs, sizeof(Run *) * pending->capacity);
		pending->queue.items =
			repalloc(pending->queue.items, sizeof(CknnQueued) * pending->capacity);
	}
	Assert(pending->nruns < pending->capacity);
	if (pending->nruns == pending->nallocated)
		pending->runs[pending->nallocated++] = palloc(sizeof(Run));
	pending->runs[pending->nruns]->count = 0;
	return pending->runs[pending->nruns++];
}

void
cknn_pending_add(CknnPending *pending, const double *bounds,
				 const ItemPointerData *tids, int count)
{
	for (int done = 0; done < count;)
	{
		Run *run = pending->nruns > pending->nqueued ? pending->runs[pending->nruns - 1]
													 : NULL;
		int ncopied;

		if (run == NULL || run->count == RUN_ENTRIES)
			run = begin_run(pending);
		ncopied = Min(count - done, RUN_ENTRIES - run->count);
		memcpy(run->bounds + run->count, bounds + done, sizeof(double) * ncopied);
		memcpy(run->tids + run->count, tids + done, sizeof(ItemPointerData) * ncopied);
		run->count += ncopied;
		done += ncopied;

		/* Drop the new entries that are beyond the horizon. */
		if (pending->has_horizon)
		{
			int nkept = run->count - ncopied;

			for (int i = nkept; i < run->count; i++)
			{
				run->bounds[nkept] = run->bounds[i];
				run->tids[nkept] = run->tids[i];
				nkept += is_kept(pending, run->bounds[i]);
			}
			run->count = nkept;
		}
	}
}

static void
queue_run(CknnPending *pending, int number)
{
	Run *run = pending->runs[number];
	double least = INFINITY;
	int nearest = 0;

	for (int i = 0; i < run->count; i++)
		if (run->bounds[i] < least)
			least = run->bounds[nearest = i];
	run->nearest = nearest;
	if (run->count > 0)
		cknn_queue_push(&pending->queue, least, number);
}

void
cknn_pending_flush(CknnPending *pending)
{
	while (pending->nqueued < pending->nruns)
		queue_run(pending, pending->nqueued++);
}

bool
cknn_pending_is_empty(const CknnPending *pending)
{
	Assert(pending->nqueued == pending->nruns);
	return pending->queue.count == 0;
}

double
cknn_pending_bound(const CknnPending *pending)
{
	return cknn_pending_is_empty(pending) ? pending->horizon
										  : pending->queue.items[0].key;
}

bool
cknn_pending_has_dropped(const CknnPending *pending)
{
	return pending->has_horizon;
}

ItemPointerData
cknn_pending_take(CknnPending *pending)
{
	int number = cknn_queue_pop(&pending->queue).number;
	Run *run = pending->runs[number];
	ItemPointerData tid = run->tids[run->nearest];

	Assert(is_kept(pending, run->bounds[run->nearest]));
	run->count--;
	run->tids[run->nearest] = run->tids[run->count];
	run->bounds[run->nearest] = run->bounds[run->count];
	queue_run(pending, number);
	return tid;
}

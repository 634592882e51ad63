/*
 * job_queue.c
 *		Sharing jobs among a leader and its parallel workers.
 *
 * The training set and the jobs are copied into shared memory, and each process takes
 * the longest job that is left.  Results are gathered once all are done.  If there is
 * no room for the set, the leader works alone.
 */
#include "postgres.h"

#include "port/atomics.h"
#include "utils/memutils.h"

#include "fit/job.h"
#include "kernel/arena.h"
#include "pg/crew.h"
#include "pg/notice.h"
#include "pg/planning.h"

typedef struct Counters
{
	pg_atomic_uint32 ntaken;
	pg_atomic_uint32 ndone;
} Counters;

typedef struct Queue
{
	Counters *counters;
	CknnTrainingSet set;
	int njobs;
	CknnJob *jobs;
} Queue;

typedef struct Ranked
{
	CknnJob *job;
	double ns;
} Ranked;

/*
 * Writes a structure to an arena or reads it from there, by the same calls in the same
 * order.  With no base, it only measures.
 */
typedef struct Carrier
{
	CknnArena arena;
	bool is_reading;
} Carrier;

PGDLLEXPORT void cknn_jobs_main(dsm_segment *segment, shm_toc *toc);

/* What is read stays in the arena. */
static void *
carry(Carrier *carrier, const void *bytes, Size nbytes)
{
	void *place = cknn_arena_take(&carrier->arena, 1, nbytes);

	if (carrier->is_reading)
		return place;
	if (place != NULL && nbytes > 0)
		memcpy(place, bytes, nbytes);
	return unconstify(void *, bytes);
}

#define CARRY_ARRAY(carrier, array, count)                                             \
	((array) = carry(carrier, array, sizeof(*(array)) * (count)))

/* The process gets a copy of its own, so that it can set the pointers in it. */
static void
carry_own(Carrier *carrier, void *bytes, Size nbytes)
{
	memmove(bytes, carry(carrier, bytes, nbytes), nbytes);
}

static void
carry_set(Carrier *carrier, CknnTrainingSet *set)
{
	CknnExamples *examples = &set->examples;
	CknnFeatureRows *features = &set->features;

	carry_own(carrier, set, sizeof(CknnTrainingSet));
	CARRY_ARRAY(carrier, examples->labels, examples->nrows);
	CARRY_ARRAY(carrier, examples->values, examples->nrows);
	CARRY_ARRAY(carrier, examples->votes, examples->nrows);
	CARRY_ARRAY(carrier, examples->stakes, examples->nrows);
	CARRY_ARRAY(carrier, examples->scopes, examples->nrows);
	CARRY_ARRAY(carrier, examples->groups, examples->nrows);
	CARRY_ARRAY(carrier, examples->ranks,
				(Size) examples->nrows * examples->nconditions);
	if (carrier->is_reading)
		examples->conditions = palloc(sizeof(CknnRankRanges) * examples->nconditions);
	for (int i = 0; i < examples->nconditions; i++)
	{
		CknnRankRanges *condition = &examples->conditions[i];

		CARRY_ARRAY(carrier, condition->starts, examples->nrows + 1);
		CARRY_ARRAY(carrier, condition->ranges, condition->starts[examples->nrows]);
	}
	CARRY_ARRAY(carrier, features->rows.values,
				(Size) examples->nrows * features->rows.ndims);
	CARRY_ARRAY(carrier, features->shifts, features->rows.ndims);
	CARRY_ARRAY(carrier, features->factors, features->rows.ndims);
	CARRY_ARRAY(carrier, set->origins, features->rows.ndims);
	CARRY_ARRAY(carrier, set->spans, examples->nrows);
	CARRY_ARRAY(carrier, set->entries, set->nentries);
}

static void
carry_transform(Carrier *carrier, CknnTransform *transform)
{
	for (int i = 0; i < transform->nlayers; i++)
	{
		CknnLayer *layer = &transform->layers[i];

		for (int j = 0; j < cknn_layer_kind(layer)->nconstants; j++)
			layer->constants[j] =
				carry(carrier, layer->constants[j],
					  VARSIZE(carrier->is_reading
								  ? carrier->arena.base + carrier->arena.nbytes
								  : layer->constants[j]));
	}
}

static void
carry_queue(Carrier *carrier, Queue *queue)
{
	queue->counters = CKNN_TAKE(&carrier->arena, Counters, 1);
	carry_set(carrier, &queue->set);
	carry_own(carrier, &queue->njobs, sizeof(int));
	if (carrier->is_reading)
		queue->jobs = palloc(sizeof(CknnJob) * queue->njobs);
	carry_own(carrier, queue->jobs, sizeof(CknnJob) * queue->njobs);
	for (int i = 0; i < queue->njobs; i++)
	{
		CARRY_ARRAY(carrier, queue->jobs[i].subset.rows, queue->jobs[i].subset.count);
		carry_transform(carrier, &queue->jobs[i].transform);
	}
}

/* The result is read into the leader's own job, whose other fields stay. */
static void
carry_result(Carrier *carrier, CknnJob *job)
{
	CknnTransform *transform = &job->transform;

	if (job->k > 0)
	{
		CARRY_ARRAY(carrier, job->counts, job->subset.count);
		CARRY_ARRAY(carrier, job->rows, (Size) job->subset.count * job->k);
		CARRY_ARRAY(carrier, job->distances, (Size) job->subset.count * job->k);
		return;
	}
	carry_own(carrier, &job->has_converged, sizeof(bool));
	carry_own(carrier, transform, sizeof(CknnTransform));
	carry_transform(carrier, transform);
}

static void
append_result(StringInfo results, int number, CknnJob *job)
{
	Carrier carrier = {0};

	carry_own(&carrier, &number, sizeof(int));
	carry_result(&carrier, job);
	enlargeStringInfo(results, (int) Min(carrier.arena.nbytes, PG_INT32_MAX));
	carrier.arena = (CknnArena){results->data, results->len};
	carry_own(&carrier, &number, sizeof(int));
	carry_result(&carrier, job);
	results->len = (int) carrier.arena.nbytes;
}

/* Does jobs until none is left.  Returns all processes' results to the leader. */
static StringInfoData
work(Queue *queue, CknnCrew *crew)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext context =
		AllocSetContextCreate(caller, "cknn job", ALLOCSET_DEFAULT_SIZES);
	StringInfoData results;
	int ncounted = 0;
	int number;
	int64 nbytes;

	initStringInfo(&results);
	while ((number = (int) pg_atomic_fetch_add_u32(&queue->counters->ntaken, 1)) <
		   queue->njobs)
	{
		int ndone;

		MemoryContextSwitchTo(context);
		cknn_job_do(&queue->set, &queue->jobs[number]);
		MemoryContextSwitchTo(caller);
		append_result(&results, number, &queue->jobs[number]);
		MemoryContextReset(context);

		ndone = (int) pg_atomic_add_fetch_u32(&queue->counters->ndone, 1);
		cknn_progress_advance(ndone - ncounted);
		ncounted = ndone;
	}
	MemoryContextDelete(context);

	nbytes = cknn_crew_sum(crew, results.len, &(int64){0});
	if (cknn_crew_is_leader(crew))
		enlargeStringInfo(&results, (int) Min(nbytes - results.len, PG_INT32_MAX));
	cknn_crew_gather(crew, results.data, results.len);
	cknn_progress_advance(queue->njobs - ncounted);
	results.len = (int) nbytes;
	return results;
}

void
cknn_jobs_main(dsm_segment *segment, shm_toc *toc)
{
	CknnCrew *crew = cknn_crew_join(segment, toc);
	Queue queue = {0};

	carry_queue(&(Carrier){{cknn_crew_memory(crew)}, true}, &queue);
	work(&queue, crew);
}

static int
longest_first(const void *left, const void *right)
{
	const Ranked *a = left;
	const Ranked *b = right;

	return (a->ns < b->ns) - (a->ns > b->ns);
}

void
cknn_jobs_do(const CknnTrainingSet *set, const List *jobs)
{
	int njobs = list_length(jobs);
	Ranked *order = palloc(sizeof(Ranked) * njobs);
	Queue queue = {
		.set = *set, .njobs = njobs, .jobs = palloc(sizeof(CknnJob) * njobs)};
	Carrier carrier = {0};
	CknnCrew *crew = NULL;
	Counters own_counters;
	StringInfoData results;
	double total_ns = 0;
	int nworkers;

	if (njobs == 0)
		return;
	for (int i = 0; i < njobs; i++)
	{
		order[i] = (Ranked){list_nth(jobs, i), cknn_job_ns(set, list_nth(jobs, i))};
		total_ns += order[i].ns;
	}
	qsort(order, njobs, sizeof(Ranked), longest_first);
	for (int i = 0; i < njobs; i++)
		queue.jobs[i] = *order[i].job;

	nworkers =
		Min(cknn_planning_nworkers(&(CknnOutline){.nrows = 1}, total_ns), njobs - 1);
	carry_queue(&carrier, &queue);
	if (nworkers > 0)
		crew = cknn_crew_create("cknn_jobs_main", nworkers, carrier.arena.nbytes);
	if (crew != NULL)
		carry_queue(&(Carrier){{cknn_crew_memory(crew)}}, &queue);
	else
		queue.counters = &own_counters;
	pg_atomic_init_u32(&queue.counters->ntaken, 0);
	pg_atomic_init_u32(&queue.counters->ndone, 0);
	if (crew != NULL)
		cknn_crew_launch(crew);
	results = work(&queue, crew);
	if (crew != NULL)
		cknn_crew_end(crew);

	carrier = (Carrier){{results.data}, true};
	while (carrier.arena.nbytes < (Size) results.len)
	{
		int number = 0;

		carry_own(&carrier, &number, sizeof(int));
		carry_result(&carrier, order[number].job);
	}
}

/*
 * crew.c
 *		A leader and its parallel workers, all running the same code.
 *
 * Data passes through one small window of shared memory, since its size is seldom known
 * before the workers start, and a container may have little.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/barrier.h"
#include "utils/wait_event.h"

#include "pg/command.h"
#include "pg/crew.h"

#define WINDOW_NBYTES ((Size) 512 * 1024)

#define POLL_USECS 200

/* Enough for the queues of some dozens of workers, and for a plan */
#define STATEMENT_NBYTES ((Size) 2 * 1024 * 1024)

enum
{
	KEY_SHARED = 1,
	KEY_CALLER,
};

typedef struct Shared
{
	Barrier barrier;
	pg_atomic_uint32 nprocesses;
	char window[WINDOW_NBYTES];
	int64 addends[FLEXIBLE_ARRAY_MEMBER];
} Shared;

typedef struct Creation
{
	Size nbytes;
	dsm_segment *segment;
} Creation;

struct CknnCrew
{
	ParallelContext *context; /* in the leader */
	dsm_segment *segment;
	Shared *shared;
	void *memory;
	int rank;
};

/* Pinning takes the segment from the subtransaction. */
static void
create_segment(void *arg)
{
	Creation *creation = arg;
	dsm_segment *segment = dsm_create(creation->nbytes, 0);

	dsm_detach(dsm_create(STATEMENT_NBYTES, 0));
	dsm_pin_mapping(segment);
	creation->segment = segment;
}

dsm_segment *
cknn_shared_try_create(Size nbytes)
{
	Creation creation = {nbytes};
	ErrorData *error = cknn_attempt(create_segment, &creation);

	if (error != NULL && !cknn_error_is_shortage(error))
		ReThrowError(error);
	if (error == NULL)
		dsm_unpin_mapping(creation.segment);
	return creation.segment;
}

static CknnCrew *
attach(ParallelContext *context, dsm_segment *segment, shm_toc *toc)
{
	Shared *shared = shm_toc_lookup(toc, KEY_SHARED, false);
	CknnCrew *crew = palloc(sizeof(CknnCrew));

	BarrierAttach(&shared->barrier);
	*crew = (CknnCrew){context, segment, shared, shm_toc_lookup(toc, KEY_CALLER, false),
					   (int) pg_atomic_fetch_add_u32(&shared->nprocesses, 1)};
	return crew;
}

CknnCrew *
cknn_crew_create(const char *entry, int nworkers, Size nbytes)
{
	Size shared_nbytes = offsetof(Shared, addends) + sizeof(int64) * (nworkers + 1);
	dsm_segment *trial =
		IsInParallelMode() ? NULL : cknn_shared_try_create(shared_nbytes + nbytes);
	ParallelContext *context;
	Shared *shared;

	if (trial == NULL)
		return NULL;
	dsm_detach(trial);

	EnterParallelMode();
	context = CreateParallelContext("cknn", entry, nworkers);
	shm_toc_estimate_chunk(&context->estimator, shared_nbytes);
	shm_toc_estimate_chunk(&context->estimator, nbytes);
	shm_toc_estimate_keys(&context->estimator, 2);
	InitializeParallelDSM(context);
	if (context->seg == NULL)
	{
		DestroyParallelContext(context);
		ExitParallelMode();
		return NULL;
	}
	shared = shm_toc_allocate(context->toc, shared_nbytes);
	BarrierInit(&shared->barrier, 0);
	pg_atomic_init_u32(&shared->nprocesses, 0);
	shm_toc_insert(context->toc, KEY_SHARED, shared);
	shm_toc_insert(context->toc, KEY_CALLER, shm_toc_allocate(context->toc, nbytes));
	return attach(context, context->seg, context->toc);
}

void
cknn_crew_launch(CknnCrew *crew)
{
	LaunchParallelWorkers(crew->context);

	/* After this, a worker that fails says so, and so ends the loop. */
	WaitForParallelWorkersToAttach(crew->context);
	while ((int) pg_atomic_read_u32(&crew->shared->nprocesses) <=
		   crew->context->nworkers_launched)
	{
		CHECK_FOR_INTERRUPTS();
		pg_usleep(POLL_USECS);
	}
}

CknnCrew *
cknn_crew_join(dsm_segment *segment, shm_toc *toc)
{
	return attach(NULL, segment, toc);
}

void *
cknn_crew_memory(const CknnCrew *crew)
{
	return crew->memory;
}

dsm_segment *
cknn_crew_segment(const CknnCrew *crew)
{
	return crew->segment;
}

bool
cknn_crew_is_leader(const CknnCrew *crew)
{
	return crew == NULL || crew->rank == 0;
}

void
cknn_crew_wait(CknnCrew *crew)
{
	if (crew != NULL)
		BarrierArriveAndWait(&crew->shared->barrier, PG_WAIT_EXTENSION);
}

int
cknn_crew_count(CknnCrew *crew)
{
	cknn_crew_wait(crew);
	return crew != NULL ? (int) pg_atomic_read_u32(&crew->shared->nprocesses) : 1;
}

int64
cknn_crew_sum(CknnCrew *crew, int64 own, int64 *before)
{
	int64 sum = 0;
	int nprocesses;

	*before = 0;
	if (crew == NULL)
		return own;
	crew->shared->addends[crew->rank] = own;
	nprocesses = cknn_crew_count(crew);
	for (int i = 0; i < nprocesses; i++)
	{
		if (i == crew->rank)
			*before = sum;
		sum += crew->shared->addends[i];
	}
	cknn_crew_wait(crew);
	return sum;
}

void
cknn_crew_broadcast(CknnCrew *crew, void *bytes, Size nbytes)
{
	for (Size start = 0; crew != NULL && start < nbytes; start += WINDOW_NBYTES)
	{
		Size length = Min(nbytes - start, WINDOW_NBYTES);

		if (crew->rank == 0)
			memcpy(crew->shared->window, (char *) bytes + start, length);
		cknn_crew_wait(crew);
		if (crew->rank > 0)
			memcpy((char *) bytes + start, crew->shared->window, length);
		cknn_crew_wait(crew);
	}
}

/* Positions count the workers' bytes alone. */
void
cknn_crew_gather(CknnCrew *crew, void *bytes, Size nbytes)
{
	bool is_leader = cknn_crew_is_leader(crew);
	int64 first;
	Size total = cknn_crew_sum(crew, is_leader ? 0 : (int64) nbytes, &first);

	for (Size start = 0; start < total; start += WINDOW_NBYTES)
	{
		Size end = Min(start + WINDOW_NBYTES, total);
		Size own_start = Max(start, (Size) first);
		Size own_end = Min(end, first + nbytes);

		if (!is_leader && own_start < own_end)
			memcpy(crew->shared->window + (own_start - start),
				   (char *) bytes + (own_start - first), own_end - own_start);
		cknn_crew_wait(crew);
		if (is_leader)
			memcpy((char *) bytes + nbytes + start, crew->shared->window, end - start);
		cknn_crew_wait(crew);
	}
}

void
cknn_crew_end(CknnCrew *crew)
{
	WaitForParallelWorkersToFinish(crew->context);
	DestroyParallelContext(crew->context);
	ExitParallelMode();
}

/*
 * crew.h
 *		A leader and its parallel workers, all running the same code, and the shared
 *		memory that they need.
 *
 * Each of the calls from cknn_crew_count() to cknn_crew_gather() waits for every
 * process to make it.  They take a NULL crew for a process that works alone.
 */
#ifndef CKNN_CREW_H
#define CKNN_CREW_H

#include "access/parallel.h"
#include "storage/dsm.h"

typedef struct CknnCrew CknnCrew;

/*
 * Enters parallel mode, and makes nbytes of shared memory for the caller to fill in.
 * Returns NULL if there is none to be had.  entry names an exported function of this
 * library.
 */
extern CknnCrew *cknn_crew_create(const char *entry, int nworkers, Size nbytes);

/* Returns once all the workers that could be had have joined. */
extern void cknn_crew_launch(CknnCrew *crew);

/* For that function */
extern CknnCrew *cknn_crew_join(dsm_segment *segment, shm_toc *toc);

extern void *cknn_crew_memory(const CknnCrew *crew);
extern dsm_segment *cknn_crew_segment(const CknnCrew *crew);
extern bool cknn_crew_is_leader(const CknnCrew *crew);

/* The number of its processes */
extern int cknn_crew_count(CknnCrew *crew);

extern void cknn_crew_wait(CknnCrew *crew);

/*
 * Processes have an order, with the leader first.  *before gets the sum over those
 * before this one.
 */
extern int64 cknn_crew_sum(CknnCrew *crew, int64 own, int64 *before);

/* Copies the leader's bytes over the others'. */
extern void cknn_crew_broadcast(CknnCrew *crew, void *bytes, Size nbytes);

/* Appends the others' bytes, in order, to the leader's, which must have room. */
extern void cknn_crew_gather(CknnCrew *crew, void *bytes, Size nbytes);

/* For the leader: waits for the workers to end, and leaves parallel mode. */
extern void cknn_crew_end(CknnCrew *crew);

/*
 * Whether a caught error says that there was no room for a segment.  Its code alone
 * could be any other shortage's.
 */
static inline bool
cknn_error_is_shortage(const ErrorData *error)
{
	return ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_INSUFFICIENT_RESOURCES &&
		   error->filename != NULL &&
		   strncmp(error->filename, "dsm", strlen("dsm")) == 0;
}

/*
 * Returns NULL if there is no room for the segment, and for a parallel statement's own
 * beside it.  This must not be called in parallel mode.
 */
extern dsm_segment *cknn_shared_try_create(Size nbytes);

#endif

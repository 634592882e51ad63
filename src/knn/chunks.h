/*
 * chunks.h
 *		The exact k nearest for a block of queries, found by any number of processes.
 *
 * Rows are gathered into a chunk of memory that all of them map.  Each row is loaded
 * and quantized once, by whichever process comes to it.  Then the queries are divided
 * into teams, and a process keeps the teams that it takes, with their hits, through all
 * later chunks.  So a query has one top k, and nothing is merged.
 *
 * The caller keeps the processes in step: all must end one step before any begins the
 * next.  A process may join at any step, but may not leave before the last chunk is
 * searched.
 */
#ifndef CKNN_CHUNKS_H
#define CKNN_CHUNKS_H

#include "knn/buffer.h"
#include "knn/match_mask.h"

/* The most that one process searches together */
#define CKNN_TEAM_PANELS 8
#define CKNN_TEAM_QUERIES (CKNN_TEAM_PANELS * CKNN_PANEL)

/* Queries come in parts, and a row is compared only with those of its own part. */
typedef struct CknnQuerySet
{
	CknnSpace space;
	const float *vectors; /* one after another */
	int nparts;
	const int *counts; /* of each part's queries */

	/* A scan is fastest if queries with similar ranges lie together. */
	int nconditions;
	const CknnRankRanges *conditions;

	CknnTopK *topk; /* each process's own */
} CknnQuerySet;

/* What all the processes must agree on */
typedef struct CknnChunkPlan
{
	int nprocesses; /* that are expected */
	int capacity;	/* of a chunk, in rows */
	int float_rows; /* for the BLAS filter; 0 if there is no candidate filter */
	bool may_prune;
	size_t nbytes; /* of the shared memory */
} CknnChunkPlan;

typedef enum CknnStep
{
	CKNN_STEP_LOAD,		/* the caller adds rows */
	CKNN_STEP_ARRANGE,	/* one process sorts them by part */
	CKNN_STEP_PREPARE,	/* each large part gets a rotation, or a tree */
	CKNN_STEP_QUANTIZE, /* a stretch of rows at a time */
	CKNN_STEP_SEARCH,	/* a team of queries at a time */
	CKNN_NSTEPS,
} CknnStep;

typedef struct CknnChunkCaller
{
	CknnMakeRow make_row;

	/*
	 * If not NULL, is told of each team that has been searched, and whether that was
	 * for the last time.
	 */
	void (*searched)(void *arg, const int *queries, int count, bool is_final);
	void *arg;
} CknnChunkCaller;

typedef struct CknnChunks CknnChunks;

/* The most memory that a process needs for so many queries, beside their vectors */
extern size_t cknn_chunks_query_nbytes(int ndims, int k, double max_distance,
									   int nqueries);

/* Whether one process would do better to measure each row as it comes */
extern bool cknn_chunks_are_needless(const CknnQuerySet *queries);

/*
 * Plans for about max_nbytes at most, of which the caller takes own_nbytes for each
 * row.  nrows is a guess, or 0.  It does not read the queries' vectors.
 */
extern CknnChunkPlan cknn_chunks_plan(const CknnQuerySet *queries, int nprocesses,
									  double nrows, size_t own_nbytes,
									  size_t max_nbytes);

/* The first to open the memory must do so before any other does. */
extern CknnChunks *cknn_chunks_open(const CknnQuerySet *queries, CknnChunkPlan plan,
									void *memory, bool is_first,
									CknnChunkCaller caller);

/* In the first load, one process may prepare the queries for so many rows meanwhile. */
extern void cknn_chunks_expect(CknnChunks *chunks, double nrows);

/* False if no query can admit such a row */
extern bool cknn_chunks_want(CknnChunks *chunks, int part, const int32_t *ranks);

/*
 * Copies a row into a chunk, and returns its number there, or -1 if that is full.  A
 * lone process can then hand over the row itself, and need have no make_row.
 */
extern int cknn_chunks_add(CknnChunks *chunks, int64_t chunk, int part,
						   const float *vector, const int32_t *ranks);
extern void cknn_chunks_set_row(CknnChunks *chunks, int number, CknnRow *row);

/* In a load, says that there will be another chunk. */
extern void cknn_chunks_continue(CknnChunks *chunks);

/*
 * Does tasks of a step other than loading, until none is left.  At least nprocesses
 * take part in the step.
 */
extern void cknn_chunks_work(CknnChunks *chunks, int64_t chunk, CknnStep step,
							 int nprocesses);

/* Once a chunk has been arranged */
extern bool cknn_chunks_are_done(const CknnChunks *chunks);

/* How many exact distances this process has computed */
extern int64_t cknn_chunks_nexact(const CknnChunks *chunks);

/*
 * Offers one row to count queries from first on, by its exact distances, and returns
 * their number.  It calls make_row at most once.  With a mask, its first query is
 * mask_first there.
 */
extern int64_t cknn_measure_row(const CknnQuerySet *queries, int first, int count,
								const CknnMatchMask *match_mask, int mask_first,
								const CknnBuffer *buffer, int number);

#endif

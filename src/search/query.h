/*
 * query.h
 *		One query, on its way from a vector to its neighbors, and what a search did.
 */
#ifndef CKNN_QUERY_H
#define CKNN_QUERY_H

#include "portability/instr_time.h"

#include "knn/topk.h"
#include "search/predictor.h"
#include "type/vector.h"

/* In rank order */
typedef struct CknnNeighbors
{
	int count;
	CknnHit *hits;
} CknnNeighbors;

typedef struct CknnQuery
{
	const CknnVector *vector;	   /* in the search space; NULL if there is none */
	const CknnVector *unprojected; /* if the model has candidates */
	Datum scope;				   /* if it has scopes */
	CknnOperands operands;		   /* if it has conditions */
	CknnNeighbors neighbors;

	/* For a prediction: the columns whose values no training row had; NULL for none */
	ArrayType *unknown;
	bool rests_on_unknown;

	/* In a batch */
	text *id_text;		 /* may be NULL */
	Datum *id;			 /* for leave-one-out */
	Datum target;		 /* if it was asked for; float8 for regression */
	char *packed_answer; /* if not NULL, it stands in for the neighbors: see answer.h */
} CknnQuery;

/* What a batch predicts.  The text is as the user gave it, or NULL. */
typedef struct CknnQueries
{
	Oid relid; /* InvalidOid for leave-one-out */
	const char *features;
	const char *id;
	const char *filter;

	bool with_targets; /* and only the rows that have one */
	int sample;		   /* the most rows to take; 0 is all */
	int64 seed;

	bool checks_domains;
	bool past_max_distance; /* whether to find all k, however far they are */
} CknnQueries;

/* The transform that a query goes through before cknn_query_set_vector() */
extern CknnTransform cknn_query_transform(const CknnModel *model);
extern void cknn_query_set_vector(CknnQuery *query, const CknnModel *model,
								  const CknnVector *vector);

/* Sets unknown, if the model has domains.  cells has one for each feature, or none. */
extern void cknn_query_check(CknnQuery *query, const CknnModel *model,
							 CknnCells *cells);

/* Removes the query's own row from its neighbors, of which at most nkept stay. */
extern void cknn_query_leave_out(CknnQuery *query, const CknnKey *id, int nkept);

static inline CknnNeighbors
cknn_ranked_neighbors(CknnTopK *topk, int query)
{
	return (CknnNeighbors){topk->heaps[query].count, cknn_topk_rank(topk, query)};
}

typedef struct CknnStats
{
	const char *route; /* NULL before the first search */
	const char *kernel;
	Oid role; /* that searched */
	int workers;
	int query_workers;
	int64 rows_scanned;
	int64 worker_rows;
	int64 exact_distances;
	instr_time started;
	double elapsed_ms;
} CknnStats;

/* The last search that this connection finished */
extern CknnStats cknn_last_stats;

extern void cknn_stats_begin(CknnStats *stats);
extern void cknn_stats_end(CknnStats *stats);

#endif

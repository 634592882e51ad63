/*
 * aggregation.h
 *		Running the search aggregate over a model, here or on its shards.
 */
#ifndef CKNN_AGGREGATION_H
#define CKNN_AGGREGATION_H

#include "index/range_search.h"
#include "pg/prepared.h"
#include "search/partial.h"
#include "search/request.h"
#include "search/route.h"

typedef struct CknnAggregation
{
	/* The caller sets these. */
	CknnPredictor *predictor;
	const CknnQuery *queries; /* in order of scope; the first has a vector */
	int count;
	bool on_shards;
	CknnRangeQueries *ranges; /* if not NULL, rows outside them may be passed over */
	CknnRangePlan range_plan;
	bool takes_vectors; /* from the index, with ranges that have every row */

	/* Preparing sets these. */
	int nqueries; /* that have a vector */
	int ndims;
	CknnScopes scopes;
	CknnOperands bound; /* a lone query's, if the WHERE clause tests its conditions */
	int ncompared;		/* the conditions that the aggregate tests instead */
	CknnPrepared *prepared;
	double row_nqueries; /* the queries that a row is compared with, on average */
	double pair_ns;		 /* for each such pair, as counted in prepared->row_ns */

	/* Running sets these. */
	CknnRowType row_type;
	CknnTopK *topk;		/* for each query that has a vector */
	bool has_wide_row;	/* which only the aggregate can take */
	char **answers;		/* likewise, any that are packed; may be NULL */
	bool is_second_try; /* a shard gave no vector, so it is sent all that it takes to
						   compute them */
	const CknnColumn *mistyped; /* a column that a shard has as another type, or NULL */
	const char *mistyped_detail;
} CknnAggregation;

/* Returns false if the model has shards, and the scopes are too many to send them. */
extern bool cknn_aggregation_prepare(CknnAggregation *aggregation);

/*
 * Returns false if there are several queries and they did not fit in memory, or if a
 * shard has a column of another type, which sets mistyped.
 */
extern bool cknn_aggregation_run(CknnAggregation *aggregation, CknnBlock *block);

/* Then answers them, as the first of the block. */
extern void cknn_aggregation_answer(const CknnAggregation *aggregation,
									CknnBlock *block);

#endif

/*
 * request.h
 *		A block of queries, as the one parameter of the search aggregate.
 */
#ifndef CKNN_REQUEST_H
#define CKNN_REQUEST_H

#include "search/predictor.h"
#include "search/query.h"

/* Queries are copied to shared memory, of which containers often allow 64 MB. */
#define CKNN_MAX_REQUEST_NBYTES ((Size) 32 * 1024 * 1024)

/*
 * A bytea.  This much is in the machine's byte order, so that it can be used where it
 * lies.  After the queries come, in network byte order:
 *
 *		int8 needs_vectors, int8 signatures, and each with a zero byte after it
 *		float8 max_distance, int8 flags, int8 conditions, and their operators
 *		int32 size of the operands, and for each condition:
 *			int32 values in all, and for each query, int32 values and those values
 *		for each scope, in order, int32 queries and its value
 *
 * An operator is an int8, and values are as cknn_field_send() writes them.
 */
typedef struct CknnRequest
{
	int32 vl_len_;
	uint32 magic; /* tells formats and byte orders apart */
	int32 ndims;
	int32 nqueries;
	int32 nscopes; /* 0 if the model has none */
	int32 k;

	/*
	 * The memory for ids and targets, and as much again for hits beyond each query's
	 * first few.  A search that needs more gives up on the block.
	 */
	int32 row_budget_kb;

	int32 metric;
	double power;
	float queries[FLEXIBLE_ARRAY_MEMBER];
} CknnRequest;

typedef struct CknnScopes
{
	int count;
	Datum *values; /* if there are none, one that is 0 */
	int *nqueries;
} CknnScopes;

/* What the sender takes the aggregate's arguments to be, and which rows it wants */
typedef struct CknnExpectations
{
	bool needs_vectors;	 /* a NULL vector means that a stored column was not filled */
	List *signatures;	 /* of each argument after the vector; NIL unless on shards */
	double max_distance; /* see CknnTopK */
	bool has_weight;
	bool shuffles_ties;
	int nconditions;
	uint8 operators[CKNN_MAX_CONDITIONS];
} CknnExpectations;

/* All the queries' values for one condition */
typedef struct CknnBlockOperands
{
	int *starts; /* each query's first value, and then the number of values */
	Datum *values;
} CknnBlockOperands;

/* The scopes of the queries that have vectors, which must be in order of scope */
extern CknnScopes cknn_request_list_scopes(CknnPredictor *predictor,
										   const CknnQuery *queries, int count);

/*
 * Packs those queries.  The caller sets k and the budget.  Without vectors, it has 0
 * dimensions, and serves only a division.
 */
extern CknnRequest *cknn_request_make(CknnPredictor *predictor,
									  const CknnQuery *queries, int count,
									  CknnScopes *scopes, CknnExpectations expected,
									  bool with_vectors);

/* These validate what they read, as any user can send a request.  Detoast it first. */
extern const CknnRequest *cknn_request_check(const bytea *bytes);
extern CknnExpectations cknn_request_expectations(const CknnRequest *request);
extern CknnScopes cknn_request_scopes(const CknnRequest *request, CknnField *field);

/* The slots by which one process's top k may grow */
extern Size cknn_request_spare_hits(const CknnRequest *request);

/* There is a field, and a result, for each condition. */
extern void cknn_request_operands(const CknnRequest *request, CknnField *const *fields,
								  CknnBlockOperands *operands);

#endif

/*
 * request.h
 *		A block of queries, as the one parameter of the search aggregate.
 */
#ifndef CKNN_REQUEST_H
#define CKNN_REQUEST_H

#include "server/compat.h"

/* Parameters are copied to shared memory, of which containers often allow 64 MB. */
#define CKNN_MAX_REQUEST_NBYTES ((Size) 32 * 1024 * 1024)

/* A bytea.  It is in the machine's byte order, so that it can be used where it lies. */
typedef struct CknnRequest
{
	int32 vl_len_;
	uint32 magic; /* tells formats and byte orders apart */
	int32 ndims;
	int32 nqueries;
	int32 k;
	int32 row_budget_kb; /* for ids and targets; past it, a block is given up */
	float queries[FLEXIBLE_ARRAY_MEMBER];
} CknnRequest;

/* An empty request, with room for capacity queries */
extern CknnRequest *cknn_request_create(int ndims, int capacity, int k);

extern void cknn_request_add(CknnRequest *request, const float *query);

/* Checks a bytea from anyone.  It must be detoasted. */
extern const CknnRequest *cknn_request_check(const bytea *bytes);

#endif

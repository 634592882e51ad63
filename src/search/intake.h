/*
 * intake.h
 *		A process's start on a request, and its reading of each row.
 */
#ifndef CKNN_INTAKE_H
#define CKNN_INTAKE_H

#include "knn/chunks.h"
#include "search/ranks.h"
#include "type/toast_reader.h"

typedef struct CknnPrefetcher
{
	uintptr_t last_address;
	uintptr_t last_page;
	uintptr_t row_step;
	uintptr_t page_step;
	bool is_regular;
} CknnPrefetcher;

typedef struct CknnIntake
{
	const CknnRequest *request;
	CknnRowType row_type;
	CknnTopK topk;
	CknnQuerySet queries;	/* a part for each scope */
	CknnToastReader *toast; /* the caller may set this */
	int64 nrows;

	/* The row that was read last */
	int part;
	const float *vector;
	int32 ranks[CKNN_MAX_CONDITIONS];
	Datum fields[FUNC_MAX_ARGS];

	/* private */
	CknnField scope;
	CknnScopes scopes;
	CknnRanks *ranker; /* NULL if there are no conditions */
	CknnPrefetcher prefetcher;
} CknnIntake;

/*
 * A row is its vector, and then these CknnColumns: [scope,] compared..., id...,
 * [weight,] target.  If the request has no vectors, the caller must point the queries
 * at them. */
extern CknnIntake *cknn_intake_create(const CknnRequest *request, int ndims,
									  const List *columns);

/*
 * Returns false if no query wants the row.  The vector lasts until the next call, and
 * no longer than the current context.
 */
extern bool cknn_intake_read(CknnIntake *intake, const NullableDatum *row);

#endif

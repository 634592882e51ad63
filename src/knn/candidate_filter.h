/*
 * candidate_filter.h
 *		From the pairs that a scan visits to its queries' nearest rows.
 *
 * A filter discards the pairs that are provably farther apart than the query's radius.
 * The rest are its candidates, and those that are still in the running at the end get
 * an exact distance.  Only that decides.
 *
 * Queries are identified by their positions in the candidate filter's order.  Each run
 * of CKNN_PANEL positions is a panel.
 */
#ifndef CKNN_CANDIDATE_FILTER_H
#define CKNN_CANDIDATE_FILTER_H

#include "knn/buffer.h"
#include "knn/match_mask.h"
#include "knn/quantized.h"

/* Queries in one call of sgemm.  Each call copies the rows, so it needs many. */
#define CKNN_BLAS_QUERIES (4 * CKNN_PANEL)

typedef struct CknnCandidateRow
{
	CknnScaledBounds bounds;
	int row;
} CknnCandidateRow;

/* One query's candidates.  Its distances are scaled. */
typedef struct CknnCandidateList
{
	CknnCandidateRow *rows;
	int count;
	float radius;

	/* Upper bounds that are within the radius, each of a different row or hit */
	float *highs;
	int nhighs;
	int due;	   /* the radius is tightened when nhighs reaches this */
	bool has_hits; /* whether highs includes the query's hits yet */
} CknnCandidateList;

/* First radii for a panel of queries, from rows that are likely to be near them */
typedef struct CknnSeed
{
	int nbins;
	float (*least)[CKNN_PANEL]; /* for each bin and query, the least |x|^2 - 2 q.x */
	int nrows;
	double norm_sq; /* the largest of the rows' */
	double error;
} CknnSeed;

typedef enum CknnForm
{
	CKNN_FORM_FLOATS,
	CKNN_FORM_PANELS,
	CKNN_FORM_PREFIXES, /* filled by team.c */
	CKNN_NFORMS,
} CknnForm;

/* How a filter has done, in pairs */
typedef struct CknnYield
{
	int64_t npassed; /* by the prefixes */
	int64_t nkept;
	int64_t nuseful; /* of those, the ones that were surely within the radius */
} CknnYield;

/* The memory that a process's filters use in turn */
typedef struct CknnFilterRoom
{
	CknnCandidateRow *listed;
	float *highs;
	int list_capacity;
	int *measured; /* these two have room for one list's rows */
	CknnHit *hits;
	float *dots; /* for the BLAS filter */
	bool has_used_dots;
	int max_slots;
	CknnSeed seed;
} CknnFilterRoom;

typedef struct CknnCandidateFilter
{
	/* The caller sets these, and then calls cknn_filter_init(). */
	CknnFrame frame;
	const float *queries; /* by their numbers in the top k */
	const int *order;	  /* the query at each position */
	int nqueries;
	CknnTopK *topk;
	const CknnMatchMask *match_mask; /* may be NULL */
	int mask_first;					 /* its number for the first position */
	CknnFilterRoom *room;

	const CknnBuffer *buffer;
	uint64_t *members;				  /* of each panel, those that need a filter */
	CknnQuantized forms[CKNN_NFORMS]; /* of the queries; no frame until first needed */
	CknnQuantized lines;			  /* the panels' codes, query by query */
	CknnCandidateList *lists;

	bool is_seeding; /* rows go to the seed, and not to the lists */
	CknnYield yield;
	int64_t nexact;
} CknnCandidateFilter;

/* Some slots of a quantized set of rows */
typedef struct CknnSlots
{
	const CknnQuantized *quantized;
	const int *rows; /* the buffer's row for each slot */
	const int *slots;
	int count;
} CknnSlots;

/* The memory that each query's list of candidates takes */
extern size_t cknn_filter_list_nbytes(int k);

/* For filters of up to nqueries.  The BLAS filter takes up to max_slots at a time. */
extern CknnFilterRoom *cknn_filter_room_create(int k, int nqueries, int max_slots);

extern void cknn_filter_init(CknnCandidateFilter *filter);

/* Tests the slots against the panel that starts at first. */
extern void cknn_filter_codes(CknnCandidateFilter *filter, int first, CknnSlots codes);

/*
 * Like cknn_filter_codes(), but tests the prefixes first, and then only the pairs that
 * pass.  Both quantized sets have the same slots.  A row that passes for min_dense
 * queries is tested against the whole panel, and counts as that many.
 */
extern void cknn_filter_prefixes(CknnCandidateFilter *filter, int first,
								 CknnSlots codes, const CknnQuantized *prefixes,
								 int min_dense);

/* Like cknn_filter_codes(), but by BLAS, for up to CKNN_BLAS_QUERIES queries. */
extern void cknn_filter_floats(CknnCandidateFilter *filter, int first, int count,
							   CknnSlots floats);

/* The number of neighbors that a first radius must hold; 0 if they are too many */
extern int cknn_filter_seed_rank(const CknnTopK *topk);

/*
 * Rows that are filtered between these two calls only set a panel's first radii.  They
 * do not become candidates, so they must be filtered again.  No row may come twice.
 * form is that filter's form.
 */
extern void cknn_filter_begin_seed(CknnCandidateFilter *filter);
extern void cknn_filter_end_seed(CknnCandidateFilter *filter, int first, CknnForm form);

/* The largest scaled radius in the panel */
extern float cknn_filter_max_radius(const CknnCandidateFilter *filter, int first);

/* Empties the lists into the top k, once for each buffer.  That frees the room. */
extern void cknn_filter_decide(CknnCandidateFilter *filter);

#endif

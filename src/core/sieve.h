/*
 * sieve.h
 *		From the pairs that a scan visits to its queries' nearest rows.
 *
 * A filter discards the pairs that are provably farther apart than the query's radius.
 * The rest go on the query's shortlist, and those that are still in the running at the
 * end get an exact distance.  Only that decides.
 *
 * Queries are identified by their positions in the sieve's order.  Each run of
 * CKNN_PANEL positions is a panel.
 */
#ifndef CKNN_SIEVE_H
#define CKNN_SIEVE_H

#include "core/gate.h"
#include "core/seed.h"

/* Queries in one call of sgemm.  Each call copies the rows, so it needs many. */
#define CKNN_BLAS_QUERIES (4 * CKNN_PANEL)

/* The rows that are waiting for their exact distances */
typedef struct CknnBuffer
{
	int nrows;
	float *vectors;
	CknnRow **rows;
	int32_t *ranks; /* if there is a gate: for each row, one for each condition */
} CknnBuffer;

typedef enum CknnForm
{
	CKNN_FORM_FLOATS,
	CKNN_FORM_PANELS,
	CKNN_FORM_HEADS, /* filled by guide.c */
	CKNN_NFORMS,
} CknnForm;

/* How a filter has done, in pairs */
typedef struct CknnYield
{
	int64_t ntested;
	int64_t npassed; /* by the heads */
	int64_t nkept;
	int64_t nuseful; /* of those, the ones that were surely within the radius */
} CknnYield;

typedef struct CknnSieve
{
	CknnFrame frame;
	const float *queries;
	int *order;		   /* the query at each position */
	uint64_t *members; /* of each panel, those that need a filter */
	CknnTopK *topk;
	const CknnGate *gate; /* may be NULL */
	const CknnBuffer *buffer;

	CknnSketch forms[CKNN_NFORMS]; /* of the queries; no frame until first needed */
	CknnSketch lines;			   /* the panels' codes, query by query */
	CknnShortlist *lists;
	CknnCandidateRow *listed; /* storage for the lists' rows */
	float *highs;			  /* storage for the lists' highs */
	int list_capacity;
	int *measured; /* these two have room for one list's rows */
	CknnHit *hits;
	float *dots; /* NULL until the BLAS filter needs them */
	int max_slots;

	CknnSeed seed;
	bool is_seeding; /* rows go to the seed, and not to the shortlists */
	CknnYield yield;
	int64_t nexact;
} CknnSieve;

/* Some slots of a sketch of rows */
typedef struct CknnSlots
{
	const CknnSketch *sketch;
	const int *rows; /* the buffer's row for each slot; NULL if slot i is row i */
	const int *slots;
	int count;
} CknnSlots;

/* The BLAS filter will be given at most max_slots at a time. */
extern void cknn_sieve_init(CknnSieve *sieve, const CknnSpace *space,
							const float *queries, CknnTopK *topk,
							const CknnBuffer *buffer, int max_slots);

/* To be called after changing the order, which must be before any other use */
extern void cknn_sieve_follow_order(CknnSieve *sieve);

/*
 * Gives the shortlists' storage to count positions from first on.  All other positions
 * must have been decided.  Opening a few panels at a time touches less memory.
 */
extern void cknn_sieve_open(CknnSieve *sieve, int first, int count);

/* Tests the slots against the panel that starts at first. */
extern void cknn_sieve_codes(CknnSieve *sieve, int first, CknnSlots codes);

/*
 * Like cknn_sieve_codes(), but tests the heads first, and then only the pairs that
 * pass.  Both sketches have the same slots.
 */
extern void cknn_sieve_heads(CknnSieve *sieve, int first, CknnSlots codes,
							 const CknnSketch *heads);

/* Like cknn_sieve_codes(), but by BLAS, for up to CKNN_BLAS_QUERIES queries. */
extern void cknn_sieve_floats(CknnSieve *sieve, int first, int count, CknnSlots floats);

/*
 * Rows that are filtered between these two calls only set a panel's first radii.  They
 * are not shortlisted, so they must be filtered again.  form is that filter's form.
 */
extern void cknn_sieve_begin_seed(CknnSieve *sieve);
extern void cknn_sieve_end_seed(CknnSieve *sieve, int first, CknnForm form);

/* Whether the yield shows that codes are too coarse for these vectors */
extern bool cknn_sieve_wants_floats(const CknnSieve *sieve);

/* The largest span in the panel */
extern float cknn_sieve_span(const CknnSieve *sieve, int first);

/* Empties these positions' shortlists into the top k, once for each buffer. */
extern void cknn_sieve_decide(CknnSieve *sieve, int first, int count);

#endif

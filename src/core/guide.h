/*
 * guide.h
 *		Searching a buffer of rows while skipping most pairs.
 */
#ifndef CKNN_GUIDE_H
#define CKNN_GUIDE_H

#include "core/sieve.h"

/* The rows that a guide gives the BLAS filter at a time */
#define CKNN_GUIDE_SLOTS 128

typedef struct CknnGuide CknnGuide;

/* What each row of the buffer, and each query, adds to a guide */
extern size_t cknn_guide_vector_nbytes(int ndims);

/* Whether the queries are many enough, and lie so, that a guide may pay */
extern bool cknn_guide_may_pay(const CknnSieve *sieve);

/*
 * Reorders the sieve's queries, so it must not have been used.  Returns NULL if its
 * buffer has too few rows to repay the making.  It will never have more than max_rows.
 */
extern CknnGuide *cknn_guide_create(CknnSieve *sieve, int max_rows);

/* Brings the top k up to date.  Returns false if too little was skipped. */
extern bool cknn_guide_search(CknnGuide *guide);

#endif

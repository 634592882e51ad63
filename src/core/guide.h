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

/* The memory that each row of the buffer, and each query, adds to a guide */
extern size_t cknn_guide_vector_nbytes(int ndims);

/*
 * Whether a guide may save time: there are enough queries, and a few principal
 * components hold much of their variance
 */
extern bool cknn_guide_may_pay(const CknnSieve *sieve);

/*
 * Reorders the sieve's queries, so the sieve must not have been used yet.  Returns NULL
 * if its buffer has too few rows to be worth a guide, or if no components are found.
 * The buffer must never hold more than max_rows.
 */
extern CknnGuide *cknn_guide_create(CknnSieve *sieve, int max_rows);

/* Brings the top k up to date.  Returns false if too little was skipped. */
extern bool cknn_guide_search(CknnGuide *guide);

#endif

/*
 * nca.h
 *		Refining a projection so that rows' neighbors predict them.
 */
#ifndef CKNN_NCA_H
#define CKNN_NCA_H

#include "learn/examples.h"

/* A projection, and the factor that makes its squared distances a softmax's logits */
typedef struct CknnEmbedding
{
	int ncomponents;
	float *components; /* one after another */
	bool is_angular;   /* projected rows are brought to unit length */
	float log_factor;
} CknnEmbedding;

typedef struct CknnNca CknnNca;

/*
 * Sets points to the projections of count rows, without the factor.  norms gets what
 * each was divided by, unless it is NULL.
 */
extern void cknn_embedding_apply(const CknnEmbedding *embedding, const float *rows,
								 int count, int ndims, float *points, float *norms);

/* It learns from the subset only.  The components should start at unit length. */
extern CknnNca *cknn_nca_begin(const CknnExamples *examples, CknnSubset subset,
							   const CknnEmbedding *start);

/* Takes further steps.  The result changes with the next call. */
extern const CknnEmbedding *cknn_nca_advance(CknnNca *nca, int nsteps);

/*
 * The mean loss of a batch (see batch_nrows() for its size), when each of its rows is
 * predicted by the others.  gradient gets the derivatives by the components and by
 * log_factor.
 */
extern double cknn_nca_loss(CknnNca *nca, const CknnEmbedding *embedding,
							const int *batch, CknnEmbedding *gradient);

#endif

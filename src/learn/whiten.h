/*
 * whiten.h
 *		A change of coordinates that makes the covariance within classes the identity.
 */
#ifndef CKNN_WHITEN_H
#define CKNN_WHITEN_H

#include "learn/examples.h"

/*
 * Returns the lower triangle L, such that L times its transpose is the covariance of
 * the subset's rows about the means of their classes, shrunk toward a multiple of the
 * identity.  A regression's classes are bins of its target.  Returns NULL if the
 * shrinkage is too little to outweigh rounding.
 */
extern float *cknn_whitening_fit(const CknnExamples *examples, CknnSubset subset,
								 float shrinkage);

/* Replaces each row x by the inverse of L times x, or with undo, by L times x. */
extern void cknn_whitening_apply(CknnExamples *examples, const float *triangle,
								 bool undo);

#endif

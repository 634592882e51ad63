/*
 * refine.h
 *		Ranking a projected search's candidates by their unprojected features.
 */
#ifndef CKNN_REFINE_H
#define CKNN_REFINE_H

#include "search/query.h"

/* Replaces each query's neighbors by the k that are nearest before projection. */
extern void cknn_refine(CknnPredictor *predictor, CknnQuery *queries, int count, int k,
						CknnStats *stats);

/* The memory that cknn_refine() takes for each query */
extern Size cknn_refine_query_nbytes(const CknnPredictor *predictor, int k);

#endif

/*
 * tree.h
 *		Searching a buffer of rows that have very few dimensions.
 */
#ifndef CKNN_TREE_H
#define CKNN_TREE_H

#include "knn/candidate_filter.h"

/* The most memory that each row of the buffer adds while it is searched */
#define CKNN_TREE_ROW_NBYTES 48

/* Whether a tree can serve this space, and so many queries repay building it */
extern bool cknn_tree_pays(const CknnSpace *space, int nqueries);

/* Brings the top k up to date.  Returns how many exact distances that took. */
extern int64_t cknn_tree_search(const CknnSpace *space, const float *queries,
								CknnTopK *topk, const CknnBuffer *buffer);

#endif

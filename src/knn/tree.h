/*
 * tree.h
 *		Searching a buffer of rows that have very few dimensions.
 */
#ifndef CKNN_TREE_H
#define CKNN_TREE_H

#include "knn/buffer.h"
#include "knn/quantized.h"
#include "knn/select.h"

#define CKNN_TREE_DIMS 4

/* A tree needs this many slots more than it has rows. */
#define CKNN_TREE_SPARE_SLOTS 16

typedef struct CknnTree
{
	struct CknnTreeNode *nodes;
	CknnKeyed *items;				 /* the buffer's rows, leaf by leaf */
	float (*points)[CKNN_TREE_DIMS]; /* their vectors, padded with zeros */
} CknnTree;

/* Whether a tree can serve this space, and so many queries repay building it */
extern bool cknn_tree_pays(const CknnSpace *space, int nqueries);

/* Room for trees of so many slots in all, and one of them that starts at first */
extern CknnTree cknn_tree_place(CknnArena *arena, int nslots);
extern CknnTree cknn_tree_slice(const CknnTree *all, int first);

extern void cknn_tree_build(CknnTree tree, const CknnSpace *space,
							const CknnBuffer *buffer);

/* Brings a query's hits up to date.  Returns how many exact distances that took. */
extern int64_t cknn_tree_search(CknnTree tree, const CknnSpace *space,
								const CknnBuffer *buffer, const float *vector,
								CknnTopK *topk, int query);

#endif

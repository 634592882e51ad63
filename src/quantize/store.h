/*
 * store.h
 *		Rows kept in memory, for queries that come one at a time.
 */
#ifndef CKNN_STORE_H
#define CKNN_STORE_H

#include "kernel/metric.h"
#include "knn/topk.h"

#define CKNN_MAX_STORE_ROWS (1 << 30)

typedef struct CknnStore CknnStore;

/* The store is filled, finished, and then searched. */
extern CknnStore *cknn_store_create(const CknnSpace *space);

/* Copies the vector, and takes over a reference to the row for good. */
extern void cknn_store_add(CknnStore *store, const float *vector, CknnRow *row);

/* The most memory that finishing will allocate */
extern size_t cknn_store_finish_nbytes(const CknnStore *store);
extern void cknn_store_finish(CknnStore *store);

/* Makes later searches of a finished store faster, if it has enough rows for that. */
extern void cknn_store_cluster(CknnStore *store);

typedef struct CknnStoreQuery
{
	const float *vector;

	/* If not NULL, only the rows that this admits can be hits. */
	bool (*admits)(const CknnRow *row, void *arg);
	void *arg;
} CknnStoreQuery;

/* Fills a topk of one query.  Returns how many exact distances that took. */
extern int64_t cknn_store_search(CknnStore *store, const CknnStoreQuery *query,
								 CknnTopK *topk);

#endif

/*
 * flat.h
 *		The exact k nearest of a stream of rows, in one process.
 */
#ifndef CKNN_FLAT_H
#define CKNN_FLAT_H

#include "knn/chunks.h"

typedef struct CknnFlatScan CknnFlatScan;

/*
 * Starts a scan that fills the queries' top k.  What they point to must outlive it.
 * Buffered rows take about buffer_nbytes at most.  If there are several queries, adding
 * and flushing allocate too, in memory that must last as long.
 */
extern CknnFlatScan *cknn_flat_begin(const CknnQuerySet *queries, size_t buffer_nbytes);

/* The same for queries of one part, with no conditions */
extern CknnFlatScan *cknn_flat_begin_plain(const CknnSpace *space, const float *queries,
										   CknnTopK *topk, size_t buffer_nbytes);

/*
 * Copies the vector if it needs to, and calls make_row at most once.  The ranks are
 * read only if there are conditions.
 */
extern void cknn_flat_add(CknnFlatScan *scan, int part, const float *vector,
						  const int32_t *ranks, CknnMakeRow make_row, void *arg);

/* Brings the top k up to date with every row added. */
extern void cknn_flat_flush(CknnFlatScan *scan);

/* How many exact distances the scan has computed */
extern int64_t cknn_flat_nexact(const CknnFlatScan *scan);

#endif

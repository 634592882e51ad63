/*
 * flat.h
 *		The exact k nearest of a stream of rows, for a block of queries.
 */
#ifndef CKNN_FLAT_H
#define CKNN_FLAT_H

#include "kernel/metric.h"
#include "knn/match_mask.h"
#include "knn/topk.h"

typedef struct CknnFlatScan CknnFlatScan;

/* Returns a new row, holding one reference, for the vector being added. */
typedef CknnRow *(*CknnMakeRow)(void *arg);

/* The most memory that a query adds to a scan and its top k, beside its own vector */
extern size_t cknn_flat_query_nbytes(int ndims, int k, double max_distance);

/*
 * Starts a scan that fills topk.  The queries lie one after another; they, space and
 * topk must outlive it.  Buffered rows take about buffer_nbytes at most.  If there are
 * several queries, adding and flushing allocate too, in memory that must last as long.
 *
 * match mask may be NULL.  With one, a row is a hit only for the queries that admit it,
 * and the scan is fastest if queries with similar ranges lie together.
 */
extern CknnFlatScan *cknn_flat_begin(const CknnSpace *space, const float *queries,
									 CknnTopK *topk, const CknnMatchMask *match_mask,
									 size_t buffer_nbytes);

/*
 * Says that other processes take rows from the same stream, and about how many each
 * should get.
 */
extern void cknn_flat_share(CknnFlatScan *scan, double nrows);

/*
 * Copies the vector if it needs to, and calls make_row at most once.  The ranks are
 * read only if there is a match mask.
 */
extern void cknn_flat_add(CknnFlatScan *scan, const float *vector, const int32_t *ranks,
						  CknnMakeRow make_row, void *arg);

/* Brings topk up to date with every row added. */
extern void cknn_flat_flush(CknnFlatScan *scan);

/* How many exact distances the scan has computed */
extern int64_t cknn_flat_nexact(const CknnFlatScan *scan);

#endif

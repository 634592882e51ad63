/*
 * sampling.h
 *		Picking training rows by a hash of their ids.
 *
 * A sample is the rows with the least hashes, so it does not depend on where the rows
 * lie.  The statements here come from cknn_rows_select(), and have all their
 * conditions.
 */
#ifndef CKNN_SAMPLING_H
#define CKNN_SAMPLING_H

#include "model/model.h"

extern char *cknn_sampling_hash_sql(const CknnModel *model, int64 seed);

/* About this share of all hashes are at most the result. */
extern int64 cknn_sampling_bound(double share);

/*
 * The share of nrows to keep, so that at least nwanted remain.  The chance that fewer
 * do is below 10^-11.
 */
extern double cknn_sampling_safe_share(int64 nwanted, int64 nrows);

/* Appends a condition that about this share of the rows meet. */
extern void cknn_sampling_keep_share(CknnStatement *statement, const char *hash_sql,
									 double share);

/*
 * Appends a condition that keeps a sample of nwanted rows, and few others.  It does
 * nothing unless the rows are on shards that can test that condition.
 */
extern void cknn_sampling_thin(CknnStatement *statement, const CknnModel *model,
							   int64 seed, int nwanted);

/* Appends the clauses that pick a sample, in order of its hashes. */
extern void cknn_sampling_order(CknnStatement *statement, const CknnModel *model,
								int64 seed, int nwanted);

/* The same, after thinning the rows if they are on shards */
extern void cknn_sampling_pick(CknnStatement *statement, const CknnModel *model,
							   int64 seed, int nwanted);

#endif

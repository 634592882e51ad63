/*
 * query.h
 *		A query, prepared for bounding its distance from one cluster's rows at a time.
 *
 * A coder is needed only if the generation has packed rows, and is otherwise NULL.
 */
#ifndef CKNN_INDEX_QUERY_H
#define CKNN_INDEX_QUERY_H

#include "index/directory.h"

typedef struct CknnIndexQuery
{
	float *point;
	CknnNearCenters near;
	CknnRotatedPoint rotated;

	/* Its offset from one center, for prefixes and for entries */
	CknnSq4Query sq4;
	CknnQueryCodes encoded;
	int encoded_for; /* a cluster */
} CknnIndexQuery;

/* Fills in dists_sq, with the squared distance to every center. */
static inline void
cknn_index_query_init(CknnIndexQuery *query, const CknnDirectory *directory,
					  const CknnSq4Coder *coder, const float *vector, double *dists_sq)
{
	const CknnSpace *space = &directory->clusters.space;

	*query = (CknnIndexQuery){palloc(sizeof(float) * space->ndims), .encoded_for = -1};
	cknn_point(space, vector, query->point);
	query->near = cknn_clusters_measure(&directory->clusters, query->point, dists_sq);
	cknn_query_codes_init(&query->encoded, space);
	if (coder == NULL)
		return;
	query->rotated = cknn_rotated_point(coder, query->point);
	cknn_sq4_query_init(&query->sq4, &directory->frame);
}

/* Prepares query->sq4 for a cluster's prefixes. */
static inline void
cknn_index_query_set_prefix(CknnIndexQuery *query, const CknnDirectory *directory,
							CknnSq4Coder *coder, int cluster)
{
	cknn_sq4_query_set(coder, &query->sq4, &query->rotated,
					   cknn_clusters_center(&directory->clusters, cluster),
					   cknn_directory_rotated_center(directory, cluster));
}

/* Bounds the query's distance from each of a cluster's consecutive entries. */
static inline void
cknn_index_query_bounds(CknnIndexQuery *query, const CknnDirectory *directory,
						int cluster, const void *entries, int count, double *bounds)
{
	if (query->encoded_for != cluster)
		cknn_query_codes_set(&query->encoded, query->point,
							 cknn_clusters_center(&directory->clusters, cluster));
	query->encoded_for = cluster;
	cknn_residual_bounds(&query->encoded, cknn_entry_residual(entries),
						 cknn_entry_nbytes(&directory->meta), count, bounds);
}

#endif

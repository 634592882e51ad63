/*
 * clusters.h
 *		k-means clusters, and how far their members must be from a query.
 *
 * Clusters are of places.  A vector's place is the vector itself, or under cosine its
 * direction, so that distances between places are always Euclidean.
 */
#ifndef CKNN_CLUSTERS_H
#define CKNN_CLUSTERS_H

#include "core/metric.h"

/* With fewer sampled places than this for each cluster, the centers are poor. */
#define CKNN_SAMPLES_PER_CLUSTER 32

typedef struct CknnClusters
{
	CknnSpace space; /* of the vectors */
	int count;
	float *centers;

	/* Distances between centers, a row for each, filled in as they are needed */
	float *gaps;
	bool *has_gaps;
} CknnClusters;

static inline float *
cknn_clusters_center(const CknnClusters *clusters, int cluster)
{
	CKNN_ASSERT(cluster >= 0 && cluster < clusters->count);
	return clusters->centers + (size_t) cluster * clusters->space.ndims;
}

/* The memory that cknn_clusters_init() lays its arrays out in, the centers first */
extern size_t cknn_clusters_nbytes(int count, int ndims);
extern void cknn_clusters_init(CknnClusters *clusters, const CknnSpace *space,
							   int count, void *memory);

extern void cknn_place(const CknnSpace *space, const float *vector, float *place);

/* The least that vectors can be apart, if their places are at least this far apart */
extern double cknn_place_bound(const CknnSpace *space, double distance);

/* Chooses the centers.  There must be at least as many places. */
extern void cknn_clusters_fit(CknnClusters *clusters, const float *places, int nplaces);

/* Finds each place's nearest center, the first of equals, the same on every kernel. */
extern void cknn_clusters_assign(const CknnClusters *clusters, const float *places,
								 int nplaces, int *nearest);

/*
 * For each cluster: the distance from a place to its center, and the least to a member
 */
extern void cknn_clusters_measure(CknnClusters *clusters, const float *place,
								  double *distances, double *bounds);

#endif

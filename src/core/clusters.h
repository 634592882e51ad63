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
} CknnClusters;

/*
 * A cluster is bounded by its bisectors with this many centers, those nearest the
 * query.
 */
#define CKNN_BISECTORS 8

/* Those centers, the nearest first */
typedef struct CknnNearCenters
{
	int count;
	int clusters[CKNN_BISECTORS];
	double dists_sq[CKNN_BISECTORS];
	double margin; /* for the relative error of such squares */
	double least;  /* the first one's distance, rounded up */
} CknnNearCenters;

static inline float *
cknn_clusters_center(const CknnClusters *clusters, int cluster)
{
	CKNN_ASSERT(cluster >= 0 && cluster < clusters->count);
	return clusters->centers + (size_t) cluster * clusters->space.ndims;
}

extern void cknn_place(const CknnSpace *space, const float *vector, float *place);

/* The least that vectors can be apart, if their places are at least this far apart */
extern double cknn_place_bound(const CknnSpace *space, double distance);

/* The most that places can be apart, if their vectors are at most this far apart */
extern double cknn_place_radius(const CknnSpace *space, double distance);

/* Chooses the centers.  There must be at least as many places. */
extern void cknn_clusters_fit(CknnClusters *clusters, const float *places, int nplaces);

/* Finds each place's nearest center, the first of equals, the same on every kernel. */
extern void cknn_clusters_assign(const CknnClusters *clusters, const float *places,
								 int nplaces, int *nearest);

/* The number of places that are best assigned in one call */
extern int cknn_clusters_block_size(const CknnClusters *clusters);

/* The squared distance from a place to a center, good to about float4's precision */
extern double cknn_clusters_dist_sq(const CknnClusters *clusters, const float *place,
									int cluster);

/* Finds that for each center. */
extern CknnNearCenters cknn_clusters_measure(const CknnClusters *clusters,
											 const float *place, double *dists_sq);

/*
 * The least distance from that place to a member of a cluster, whose center's squared
 * distance is given.  The first reads no center.  The second is closer, but stops at a
 * bound that is more than enough.
 */
extern double cknn_clusters_rough_bound(const CknnNearCenters *near, double dist_sq);
extern double cknn_clusters_bound(const CknnClusters *clusters,
								  const CknnNearCenters *near, int cluster,
								  double dist_sq, double enough);

#endif

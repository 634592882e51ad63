/*
 * clusters.h
 *		k-means clusters, and how far their members must be from a query.
 *
 * Clusters are of points: see cknn_point().
 */
#ifndef CKNN_CLUSTERS_H
#define CKNN_CLUSTERS_H

#include "kernel/metric.h"

/* With fewer sampled points than this for each cluster, the centers are poor. */
#define CKNN_SAMPLES_PER_CLUSTER 32

typedef struct CknnClusters
{
	CknnSpace space; /* of the vectors */
	int count;
	float *centers;
} CknnClusters;

/*
 * A cluster's distance is bounded by the planes that bisect its center and each of this
 * many other centers: those nearest the query.
 */
#define CKNN_BISECTORS 8

/* The centers that are nearest a query, in order */
typedef struct CknnNearCenters
{
	int count;
	int clusters[CKNN_BISECTORS];
	double dists_sq[CKNN_BISECTORS];
	double margin; /* bounds the relative error of dists_sq */
	double least;  /* the first one's distance, rounded up */
} CknnNearCenters;

static inline float *
cknn_clusters_center(const CknnClusters *clusters, int cluster)
{
	CKNN_ASSERT(cluster >= 0 && cluster < clusters->count);
	return clusters->centers + (size_t) cluster * clusters->space.ndims;
}

/* The least that vectors can be apart, if their points are at least this far apart */
extern double cknn_point_bound(const CknnSpace *space, double distance);

/* The most that points can be apart, if their vectors are at most this far apart */
extern double cknn_point_radius(const CknnSpace *space, double distance);

/* Chooses the centers.  npoints must be at least clusters->count. */
extern void cknn_clusters_fit(CknnClusters *clusters, const float *points, int npoints);

/*
 * Finds each point's nearest center.  Ties go to the lowest number, so every kernel
 * gives the same result.
 */
extern void cknn_clusters_assign(const CknnClusters *clusters, const float *points,
								 int npoints, int *nearest);

/* The number of points that are best assigned in one call */
extern int cknn_clusters_block_size(const CknnClusters *clusters);

/* The squared distance from a point to a center, good to about float4's precision */
extern double cknn_clusters_dist_sq(const CknnClusters *clusters, const float *point,
									int cluster);

/* Fills in the squared distance to every center, and returns the nearest centers. */
extern CknnNearCenters cknn_clusters_measure(const CknnClusters *clusters,
											 const float *point, double *dists_sq);

/*
 * Lower bounds on the distance from the measured point to any member of a cluster.
 * dist_sq is the squared distance to the cluster's center.  The rough bound reads no
 * center.  cknn_clusters_bound() is tighter, and stops improving its result once that
 * exceeds "enough".
 */
extern double cknn_clusters_rough_bound(const CknnNearCenters *near, double dist_sq);
extern double cknn_clusters_bound(const CknnClusters *clusters,
								  const CknnNearCenters *near, int cluster,
								  double dist_sq, double enough);

/* The steps of cknn_clusters_fit(), for assigning points in several processes */
#define CKNN_CLUSTER_ITERATIONS 6
extern void cknn_clusters_seed(CknnClusters *clusters, const float *points,
							   int npoints);
extern void cknn_clusters_move(CknnClusters *clusters, const float *points, int npoints,
							   const int *nearest);

#endif

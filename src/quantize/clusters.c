/*
 * clusters.c
 *		k-means clusters, and how far their members must be from a query.
 *
 * A member of cluster j is no nearer to any other center i than to its own, so it lies
 * beyond the plane that bisects the two.  A query q on i's side is at least
 *
 *		(|q - cj|^2 - |q - ci|^2) / (2 |ci - cj|)
 *
 * from that plane.  This needs nothing but the centers, so it holds for members that
 * come later, too.  Poor centers make it weak, never wrong.
 *
 * The bound is that of Ramaswamy and Rose, "Adaptive cluster distance bounding for
 * high-dimensional indexing" (2011), without their stored distance from each plane to
 * its cluster, which an insertion would outdate.  The centers come from a fixed number
 * of Lloyd's iterations ("Least squares quantization in PCM", 1982).
 */
#include "quantize/clusters.h"

#include "knn/flat.h"

/* Bounds the relative error of a squared distance, here or in assigning a member. */
#define SQUARE_MARGIN 0x1p-28

/*
 * An upper bound on the relative error of a squared distance to a center.  That is
 * summed in float4 if it lies between LEAST_SHORT_SQ and MOST_SHORT_SQ.  Each term is
 * rounded three times, then once for each addition in its lane, and four times as the
 * lanes are added together.
 */
#define CENTER_MARGIN(ndims) (((ndims) / (double) CKNN_LANES + 12) * 0x1p-23)
#define LEAST_SHORT_SQ 0x1p-90
#define MOST_SHORT_SQ 0x1p120

/* An upper bound on the relative error of rounding a direction to float4 */
#define FLOAT_MARGIN 0x1p-22

/*
 * Points are assigned a block at a time, by a scan of the centers with a buffer as
 * large as the block, or of MIN_BUFFER_NBYTES.  Among many centers, a larger block lets
 * the scan skip most pairs.
 */
#define BLOCK_POINTS 2048
#define MIN_BUFFER_NBYTES ((size_t) 2 * 1024 * 1024)
#define MANY_CENTERS 1024
#define LARGE_BLOCK_NBYTES ((size_t) 8 * 1024 * 1024)
#define LARGE_BLOCK_POINTS 16384

typedef struct Assignment
{
	const CknnClusters *clusters;
	const float *points;
	int npoints;
	int *nearest;
} Assignment;

/*
 * Under cosine, a zero vector's point is the origin.  That gives it a bound of at most
 * 1/2, which is safely below its distance of 1.
 */
double
cknn_point_bound(const CknnSpace *space, double distance)
{
	if (space->metric == CKNN_METRIC_COSINE)
	{
		distance = CKNN_MAX(distance - FLOAT_MARGIN, 0);
		distance = distance * distance / 2 - SQUARE_MARGIN;
	}
	return CKNN_MAX(distance, 0) * (1 - SQUARE_MARGIN);
}

/* The inverse of cknn_point_bound(), with each margin doubled */
double
cknn_point_radius(const CknnSpace *space, double distance)
{
	distance *= 1 + 2 * SQUARE_MARGIN;
	if (space->metric == CKNN_METRIC_COSINE)
		return sqrt(2 * (distance + 2 * SQUARE_MARGIN)) + 2 * FLOAT_MARGIN;
	return distance;
}

/* To assign points, we scan the centers as rows.  Their addresses break ties. */
static int
compare_centers(const CknnRowMethods *methods, const CknnRow *a, const CknnRow *b)
{
	return (a > b) - (a < b);
}

static void
discard_center(CknnRowMethods *methods, CknnRow *row)
{
}

static CknnRow *
make_center(void *row, int number)
{
	((CknnRow *) row)->nrefs = 1;
	return row;
}

static void
assign_block(void *arg)
{
	const Assignment *block = arg;
	const CknnClusters *clusters = block->clusters;
	CknnSpace space = {.kernel = clusters->space.kernel,
					   .ndims = clusters->space.ndims};
	CknnRowMethods methods = {compare_centers, discard_center};
	CknnRow *rows = CKNN_ALLOC(CknnRow, clusters->count);
	CknnFlatScan *scan;
	CknnTopK topk;

	cknn_topk_init(&topk, &methods, block->npoints, 1, INFINITY);
	scan = cknn_flat_begin_plain(
		&space, block->points, &topk,
		CKNN_MAX(MIN_BUFFER_NBYTES, sizeof(float) * space.ndims * block->npoints));
	for (int i = 0; i < clusters->count; i++)
	{
		cknn_host_check_interrupts();
		cknn_flat_add(scan, 0, cknn_clusters_center(clusters, i), NULL, make_center,
					  &rows[i]);
	}
	cknn_flat_flush(scan);
	for (int i = 0; i < block->npoints; i++)
		block->nearest[i] = (int) (topk.heaps[i].hits->row - rows);
}

int
cknn_clusters_block_size(const CknnClusters *clusters)
{
	size_t point_nbytes = sizeof(float) * clusters->space.ndims;

	if (clusters->count >= MANY_CENTERS)
		return (int) CKNN_MIN(LARGE_BLOCK_POINTS, LARGE_BLOCK_NBYTES / point_nbytes);
	return (int) CKNN_MIN(BLOCK_POINTS, MIN_BUFFER_NBYTES / point_nbytes);
}

void
cknn_clusters_assign(const CknnClusters *clusters, const float *points, int npoints,
					 int *nearest)
{
	size_t ndims = clusters->space.ndims;
	int step = cknn_clusters_block_size(clusters);

	for (int first = 0; first < npoints; first += step)
		cknn_host_with_scratch(assign_block,
							   &(Assignment){clusters, points + first * ndims,
											 CKNN_MIN(step, npoints - first),
											 nearest + first});
}

void
cknn_clusters_seed(CknnClusters *clusters, const float *points, int npoints)
{
	size_t ndims = clusters->space.ndims;

	CKNN_ASSERT(clusters->count > 0 && npoints >= clusters->count);
	for (int i = 0; i < clusters->count; i++)
		memcpy(cknn_clusters_center(clusters, i),
			   points + (size_t) i * npoints / clusters->count * ndims,
			   sizeof(float) * ndims);
}

/* A center that has no members stays where it is. */
static void
move_centers(void *arg)
{
	const Assignment *all = arg;
	const CknnClusters *clusters = all->clusters;
	size_t ndims = clusters->space.ndims;
	double *sums = CKNN_ALLOC_ZERO(double, clusters->count *ndims);
	int *sizes = CKNN_ALLOC_ZERO(int, (size_t) clusters->count);

	for (int i = 0; i < all->npoints; i++)
	{
		sizes[all->nearest[i]]++;
		for (size_t j = 0; j < ndims; j++)
			sums[all->nearest[i] * ndims + j] += all->points[i * ndims + j];
	}
	for (int i = 0; i < clusters->count; i++)
		for (size_t j = 0; sizes[i] > 0 && j < ndims; j++)
			cknn_clusters_center(clusters, i)[j] =
				(float) (sums[i * ndims + j] / sizes[i]);
}

void
cknn_clusters_move(CknnClusters *clusters, const float *points, int npoints,
				   const int *nearest)
{
	cknn_host_with_scratch(move_centers,
						   &(Assignment){clusters, points, npoints, (int *) nearest});
}

void
cknn_clusters_fit(CknnClusters *clusters, const float *points, int npoints)
{
	int *nearest = CKNN_ALLOC(int, npoints);

	cknn_clusters_seed(clusters, points, npoints);
	for (int i = 0; i < CKNN_CLUSTER_ITERATIONS; i++)
	{
		cknn_clusters_assign(clusters, points, npoints, nearest);
		cknn_clusters_move(clusters, points, npoints, nearest);
	}
}

double
cknn_clusters_dist_sq(const CknnClusters *clusters, const float *point, int cluster)
{
	const CknnSpace *space = &clusters->space;
	const float *center = cknn_clusters_center(clusters, cluster);
	float dist_sq = space->kernel.routines->short_l2sq(point, center, space->ndims);

	return dist_sq > LEAST_SHORT_SQ && dist_sq < MOST_SHORT_SQ
			   ? dist_sq
			   : space->kernel.routines->l2sq(point, center, space->ndims);
}

CknnNearCenters
cknn_clusters_measure(const CknnClusters *clusters, const float *point,
					  double *dists_sq)
{
	CknnNearCenters near = {.margin = CENTER_MARGIN(clusters->space.ndims)};

	for (int j = 0; j < clusters->count; j++)
	{
		int slot;

		dists_sq[j] = cknn_clusters_dist_sq(clusters, point, j);
		if (near.count < CKNN_BISECTORS)
			near.count++;
		else if (dists_sq[j] >= near.dists_sq[CKNN_BISECTORS - 1])
			continue;
		for (slot = near.count - 1; slot > 0 && near.dists_sq[slot - 1] > dists_sq[j];
			 slot--)
		{
			near.clusters[slot] = near.clusters[slot - 1];
			near.dists_sq[slot] = near.dists_sq[slot - 1];
		}
		near.clusters[slot] = j;
		near.dists_sq[slot] = dists_sq[j];
	}
	near.least = sqrt(near.dists_sq[0] * (1 + near.margin));
	return near;
}

/*
 * The bisector bound for the nearest center, with the gap between the two centers
 * replaced by the most that it can be: the sum of their distances from the point.
 */
double
cknn_clusters_rough_bound(const CknnNearCenters *near, double dist_sq)
{
	double bound = sqrt(dist_sq * (1 - near->margin)) - near->least;

	return CKNN_MAX(bound / 2, 0);
}

/* Gaps between centers are computed as needed, as there are too many pairs to store. */
double
cknn_clusters_bound(const CknnClusters *clusters, const CknnNearCenters *near,
					int cluster, double dist_sq, double enough)
{
	const float *center = cknn_clusters_center(clusters, cluster);
	double bound = cknn_clusters_rough_bound(near, dist_sq);
	double bound_sq = bound * bound;

	if (bound > enough)
		return bound;
	for (int i = 0; i < near->count; i++)
	{
		double excess_sq =
			dist_sq * (1 - near->margin) - near->dists_sq[i] * (1 + near->margin);
		double twice_gap_sq;

		if (excess_sq <= 0)
			break;
		twice_gap_sq = 4 * (1 + near->margin) *
					   cknn_clusters_dist_sq(clusters, center, near->clusters[i]);
		bound_sq = CKNN_MAX(bound_sq, excess_sq * excess_sq / twice_gap_sq);
		if (excess_sq * excess_sq >
			enough * enough * twice_gap_sq * (1 + SQUARE_MARGIN))
			break;
	}
	return sqrt(bound_sq);
}

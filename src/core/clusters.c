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
#include "core/clusters.h"

#include <float.h>

#include "core/host.h"
#include "core/queue.h"
#include "core/scan.h"

#define ITERATIONS 6

/*
 * A cluster is bounded by its bisectors with this many centers, those nearest the
 * query.
 */
#define NBISECTORS 8

/*
 * An upper bound on the relative error of a squared distance, here or when a member was
 * assigned
 */
#define SQUARE_MARGIN 0x1p-28

/* An upper bound on the relative error of rounding a direction or a gap to float4 */
#define FLOAT_MARGIN 0x1p-22

/*
 * Places are assigned this many at a time, by a scan of the centers with this buffer.
 */
#define BLOCK_PLACES 2048
#define BUFFER_NBYTES ((size_t) 2 * 1024 * 1024)

typedef struct Assignment
{
	const CknnClusters *clusters;
	const float *places;
	int nplaces;
	int *nearest;
} Assignment;

size_t
cknn_clusters_nbytes(int count, int ndims)
{
	return count * (sizeof(float) * ((size_t) ndims + count) + sizeof(bool));
}

void
cknn_clusters_init(CknnClusters *clusters, const CknnSpace *space, int count,
				   void *memory)
{
	clusters->space = *space;
	clusters->count = count;
	clusters->centers = memory;
	clusters->gaps = clusters->centers + (size_t) count * space->ndims;
	clusters->has_gaps = memset(clusters->gaps + (size_t) count * count, 0, count);
}

void
cknn_place(const CknnSpace *space, const float *vector, float *place)
{
	double factor =
		space->metric == CKNN_METRIC_COSINE ? cknn_inverse_norm(space, vector) : 1;

	CKNN_ASSERT(cknn_metric_uses_dots(space->metric));
	for (int i = 0; i < space->ndims; i++)
		place[i] = (float) (vector[i] * factor);
}

/*
 * Under cosine, a zero vector's place is the origin.  That gives it a bound of at most
 * 1/2, which is safely below its distance of 1.
 */
double
cknn_place_bound(const CknnSpace *space, double distance)
{
	if (space->metric == CKNN_METRIC_COSINE)
	{
		distance = CKNN_MAX(distance - FLOAT_MARGIN, 0);
		distance = distance * distance / 2 - SQUARE_MARGIN;
	}
	return CKNN_MAX(distance, 0) * (1 - SQUARE_MARGIN);
}

/* To assign places, we scan the centers as rows.  Their addresses break ties. */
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
make_center(void *row)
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
	CknnScan *scan;
	CknnTopK topk;

	cknn_topk_init(&topk, &methods, block->nplaces, 1, INFINITY);
	scan = cknn_scan_begin(&space, block->places, &topk, NULL, BUFFER_NBYTES);
	for (int i = 0; i < clusters->count; i++)
	{
		cknn_host_check_interrupts();
		cknn_scan_add(scan, cknn_clusters_center(clusters, i), NULL, make_center,
					  &rows[i]);
	}
	cknn_scan_flush(scan);
	for (int i = 0; i < block->nplaces; i++)
		block->nearest[i] = (int) (topk.heaps[i].hits->row - rows);
}

void
cknn_clusters_assign(const CknnClusters *clusters, const float *places, int nplaces,
					 int *nearest)
{
	size_t ndims = clusters->space.ndims;
	int step =
		(int) CKNN_MIN(BLOCK_PLACES, 1 + BUFFER_NBYTES / (sizeof(float) * ndims));

	for (int first = 0; first < nplaces; first += step)
		cknn_host_with_scratch(assign_block,
							   &(Assignment){clusters, places + first * ndims,
											 CKNN_MIN(step, nplaces - first),
											 nearest + first});
}

/* A center that has no members stays where it is. */
static void
move_centers(CknnClusters *clusters, const float *places, int nplaces,
			 const int *nearest, double *sums, int *sizes)
{
	size_t ndims = clusters->space.ndims;

	memset(sums, 0, sizeof(double) * ndims * clusters->count);
	memset(sizes, 0, sizeof(int) * clusters->count);
	for (int i = 0; i < nplaces; i++)
	{
		sizes[nearest[i]]++;
		for (size_t j = 0; j < ndims; j++)
			sums[nearest[i] * ndims + j] += places[i * ndims + j];
	}
	for (int i = 0; i < clusters->count; i++)
		for (size_t j = 0; sizes[i] > 0 && j < ndims; j++)
			cknn_clusters_center(clusters, i)[j] =
				(float) (sums[i * ndims + j] / sizes[i]);
}

void
cknn_clusters_fit(CknnClusters *clusters, const float *places, int nplaces)
{
	size_t ndims = clusters->space.ndims;
	double *sums = cknn_host_alloc(clusters->count, sizeof(double) * ndims);
	int *sizes = CKNN_ALLOC(int, clusters->count);
	int *nearest = CKNN_ALLOC(int, nplaces);

	CKNN_ASSERT(clusters->count > 0 && nplaces >= clusters->count);
	for (int i = 0; i < clusters->count; i++)
		memcpy(cknn_clusters_center(clusters, i),
			   places + (size_t) i * nplaces / clusters->count * ndims,
			   sizeof(float) * ndims);
	for (int i = 0; i < ITERATIONS; i++)
	{
		cknn_clusters_assign(clusters, places, nplaces, nearest);
		move_centers(clusters, places, nplaces, nearest, sums, sizes);
	}
}

/*
 * Returns the distances from one center to all of them, rounded up.  A distance that
 * overflows to infinity gives a bound of 0, which is safe.
 */
static const float *
gaps_from(CknnClusters *clusters, int cluster)
{
	const CknnSpace *space = &clusters->space;
	float *gaps = clusters->gaps + (size_t) cluster * clusters->count;

	for (int i = 0; !clusters->has_gaps[cluster] && i < clusters->count; i++)
		gaps[i] = (float) (sqrt(space->kernel.routines->l2sq(
							   cknn_clusters_center(clusters, cluster),
							   cknn_clusters_center(clusters, i), space->ndims)) *
							   (1 + FLOAT_MARGIN) +
						   FLT_MIN);
	clusters->has_gaps[cluster] = true;
	return gaps;
}

void
cknn_clusters_measure(CknnClusters *clusters, const float *place, double *distances,
					  double *bounds)
{
	const CknnSpace *space = &clusters->space;
	CknnQueued items[NBISECTORS + 1];
	CknnQueue nearest = {0, items};

	/* Keys are negated, so that the farthest is the one to leave. */
	for (int j = 0; j < clusters->count; j++)
	{
		distances[j] = space->kernel.routines->l2sq(
			place, cknn_clusters_center(clusters, j), space->ndims);
		bounds[j] = 0;
		if (nearest.count < NBISECTORS || -distances[j] > items[0].key)
			cknn_queue_push(&nearest, -distances[j], j);
		if (nearest.count > NBISECTORS)
			cknn_queue_pop(&nearest);
	}
	for (int i = 0; i < nearest.count; i++)
	{
		const float *gaps = gaps_from(clusters, items[i].number);

		for (int j = 0; j < clusters->count; j++)
		{
			double bound =
				(distances[j] * (1 - SQUARE_MARGIN) + items[i].key) / (2.0 * gaps[j]);

			bounds[j] = CKNN_MAX(bounds[j], bound);
		}
	}
	for (int j = 0; j < clusters->count; j++)
		distances[j] = sqrt(distances[j]);
}

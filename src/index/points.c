/*
 * points.c
 *		The points of rows that are to be indexed, and the clusters that suit them.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "index/index.h"
#include "index/points.h"
#include "kernel/host.h"

/*
 * The least memory for a cluster, in points: one for its center, two for its sums in
 * float8, and three for samples
 */
#define POINTS_PER_CLUSTER 6

CknnPoints
cknn_points_begin(Relation index, int ndims)
{
	return (CknnPoints){index, cknn_index_space(index, ndims), BufFileCreateTemp(false),
						.context = CurrentMemoryContext};
}

static Size
point_nbytes(const CknnPoints *points)
{
	return sizeof(float) * points->space.ndims;
}

void
cknn_points_add(CknnPoints *points, ItemPointerData tid, const CknnVector *vector)
{
	cknn_index_check_vector(points->index, vector, points->space.ndims);
	points->space.ndims = cknn_vector_ndims(vector);
	if (points->point == NULL)
		points->point = MemoryContextAlloc(points->context, point_nbytes(points));
	cknn_point(&points->space, vector->values, points->point);
	BufFileWrite(points->file, &tid, sizeof(ItemPointerData));
	BufFileWrite(points->file, points->point, point_nbytes(points));
	points->count++;
}

static void
seek_row(const CknnPoints *points, int64 number)
{
	int64 row_nbytes = (int64) (sizeof(ItemPointerData) + point_nbytes(points));

	if (BufFileSeek(points->file, 0, number * row_nbytes, SEEK_SET) != 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not seek in temporary file"));
}

static void
read_bytes(const CknnPoints *points, void *bytes, Size nbytes)
{
	CHECK_FOR_INTERRUPTS();
	if (BufFileRead(points->file, bytes, nbytes) != nbytes)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("temporary file ended too soon"));
}

/*
 * Selection sampling (Knuth, volume 2, algorithm 3.4.2 S), with a fixed seed so that a
 * build can be repeated
 */
static float *
read_sample(const CknnPoints *points, int wanted)
{
	float *sample = cknn_host_alloc(wanted, point_nbytes(points));
	pg_prng_state random;
	int count = 0;

	pg_prng_seed(&random, 0);
	for (int64 number = 0; count < wanted; number++)
	{
		ItemPointerData tid;

		if ((int64) pg_prng_uint64_range(&random, 1, points->count - number) >
			wanted - count)
			continue;
		seek_row(points, number);
		read_bytes(points, &tid, sizeof(tid));
		read_bytes(points, sample + (Size) count++ * points->space.ndims,
				   point_nbytes(points));
	}
	return sample;
}

static int
count_clusters(const CknnPoints *points, int64 nfitting)
{
	const CknnIndexOptions *options = (CknnIndexOptions *) points->index->rd_options;
	int64 count = cknn_default_nclusters((double) points->count, points->space.ndims);

	if (options != NULL && options->nclusters > 0)
		count = Min(options->nclusters, points->count);
	return (int) Min(count, nfitting / POINTS_PER_CLUSTER);
}

static CknnDirectory *
make_directory(const CknnPoints *points, CknnMeta meta, const CknnClusters *clusters,
			   const CknnSq4Frame *frame)
{
	const CknnRotation *rotation = &frame->rotation;
	CknnDirectory *directory;

	meta.ndims = points->space.ndims;
	meta.nclusters = clusters->count;
	meta.ncomponents = rotation->ncomponents;
	meta.npacked = points->count;
	meta.scale = frame->scale;
	meta.rotation_error = rotation->error;
	directory = cknn_directory_create(points->index, &meta);
	memcpy(directory->clusters.centers, clusters->centers,
		   point_nbytes(points) * clusters->count);
	if (rotation->ncomponents > 0)
		memcpy(directory->frame.rotation.basis, rotation->basis,
			   point_nbytes(points) * rotation->ncomponents);
	for (int i = 0; i < clusters->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		cknn_rotation_exact(rotation, points->space.kernel.routines,
							cknn_clusters_center(clusters, i),
							cknn_directory_rotated_center(directory, i));
	}
	return directory;
}

CknnDirectory *
cknn_points_fit(const CknnPoints *points, CknnMeta meta, Size max_nbytes)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "cknn fit", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	int64 nfitting = (int64) Max(max_nbytes / (point_nbytes(points) + sizeof(int)),
								 POINTS_PER_CLUSTER);
	int64 nclusters = count_clusters(points, nfitting);
	int nsampled =
		(int) Min(Min(Max(nclusters * CKNN_SAMPLES_PER_CLUSTER, CKNN_SQ4_SAMPLE),
					  nfitting - POINTS_PER_CLUSTER / 2 * nclusters),
				  points->count);
	float *sample = read_sample(points, nsampled);
	CknnClusters clusters = {points->space, (int) nclusters,
							 cknn_host_alloc(nclusters, point_nbytes(points))};
	CknnSq4Frame frame;
	CknnDirectory *directory;

	cknn_clusters_fit(&clusters, sample, nsampled);
	cknn_sq4_fit(&frame, &clusters, sample, nsampled);
	MemoryContextSwitchTo(caller);
	directory = make_directory(points, meta, &clusters, &frame);
	MemoryContextDelete(scratch);
	return directory;
}

void
cknn_points_encode(const CknnPoints *points, CknnEncoder *encoder)
{
	seek_row(points, 0);
	for (int64 done = 0; done < points->count; done++)
	{
		ItemPointerData tid;

		read_bytes(points, &tid, sizeof(tid));
		read_bytes(points, cknn_encoder_add(encoder, tid), point_nbytes(points));
	}
	cknn_encoder_flush(encoder);
}

void
cknn_points_end(CknnPoints *points)
{
	BufFileClose(points->file);
}

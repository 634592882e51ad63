/*
 * places.c
 *		The places of rows that are to be indexed, and the clusters that suit them.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "core/host.h"
#include "index/index.h"
#include "index/places.h"

/*
 * The least memory for a cluster, in places: one for its center, two for its sums in
 * float8, and three for samples
 */
#define PLACES_PER_CLUSTER 6

CknnPlaces
cknn_places_begin(Relation index, int ndims)
{
	return (CknnPlaces){index, cknn_index_space(index, ndims), BufFileCreateTemp(false),
						.context = CurrentMemoryContext};
}

static Size
place_nbytes(const CknnPlaces *places)
{
	return sizeof(float) * places->space.ndims;
}

void
cknn_places_add(CknnPlaces *places, ItemPointerData tid, const CknnVector *vector)
{
	cknn_index_check_vector(places->index, vector, places->space.ndims);
	places->space.ndims = cknn_vector_ndims(vector);
	if (places->place == NULL)
		places->place = MemoryContextAlloc(places->context, place_nbytes(places));
	cknn_place(&places->space, vector->values, places->place);
	BufFileWrite(places->file, &tid, sizeof(ItemPointerData));
	BufFileWrite(places->file, places->place, place_nbytes(places));
	places->count++;
}

static void
seek_row(const CknnPlaces *places, int64 number)
{
	int64 row_nbytes = (int64) (sizeof(ItemPointerData) + place_nbytes(places));

	if (BufFileSeek(places->file, 0, number * row_nbytes, SEEK_SET) != 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not seek in temporary file"));
}

static void
read_bytes(const CknnPlaces *places, void *bytes, Size nbytes)
{
	CHECK_FOR_INTERRUPTS();
	if (BufFileRead(places->file, bytes, nbytes) != nbytes)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("temporary file ended too soon"));
}

/*
 * Selection sampling (Knuth, volume 2, algorithm 3.4.2 S), with a fixed seed so that a
 * build can be repeated
 */
static float *
read_sample(const CknnPlaces *places, int wanted)
{
	float *sample = cknn_host_alloc(wanted, place_nbytes(places));
	pg_prng_state random;
	int count = 0;

	pg_prng_seed(&random, 0);
	for (int64 number = 0; count < wanted; number++)
	{
		ItemPointerData tid;

		if ((int64) pg_prng_uint64_range(&random, 1, places->count - number) >
			wanted - count)
			continue;
		seek_row(places, number);
		read_bytes(places, &tid, sizeof(tid));
		read_bytes(places, sample + (Size) count++ * places->space.ndims,
				   place_nbytes(places));
	}
	return sample;
}

static int
count_clusters(const CknnPlaces *places, int64 nfitting)
{
	const CknnIndexOptions *options = (CknnIndexOptions *) places->index->rd_options;
	int64 count = cknn_default_nclusters((double) places->count, places->space.ndims);

	if (options != NULL && options->nclusters > 0)
		count = Min(options->nclusters, places->count);
	return (int) Min(count, nfitting / PLACES_PER_CLUSTER);
}

static CknnDirectory *
make_directory(const CknnPlaces *places, CknnMeta meta, const CknnClusters *clusters,
			   const CknnNibbleFrame *frame)
{
	const CknnRotation *rotation = &frame->rotation;
	CknnDirectory *directory;

	meta.ndims = places->space.ndims;
	meta.nclusters = clusters->count;
	meta.ncomponents = rotation->ncomponents;
	meta.nsealed = places->count;
	meta.scale = frame->scale;
	meta.rotation_error = rotation->error;
	directory = cknn_directory_create(places->index, &meta);
	memcpy(directory->clusters.centers, clusters->centers,
		   place_nbytes(places) * clusters->count);
	if (rotation->ncomponents > 0)
		memcpy(directory->frame.rotation.basis, rotation->basis,
			   place_nbytes(places) * rotation->ncomponents);
	for (int i = 0; i < clusters->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		cknn_rotation_turn(rotation, places->space.kernel.routines,
						   cknn_clusters_center(clusters, i),
						   cknn_directory_turned_center(directory, i));
	}
	return directory;
}

CknnDirectory *
cknn_places_fit(const CknnPlaces *places, CknnMeta meta, Size max_nbytes)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "cknn fit", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	int64 nfitting = (int64) Max(max_nbytes / (place_nbytes(places) + sizeof(int)),
								 PLACES_PER_CLUSTER);
	int64 nclusters = count_clusters(places, nfitting);
	int nsampled =
		(int) Min(Min(Max(nclusters * CKNN_SAMPLES_PER_CLUSTER, CKNN_NIBBLE_SAMPLE),
					  nfitting - PLACES_PER_CLUSTER / 2 * nclusters),
				  places->count);
	float *sample = read_sample(places, nsampled);
	CknnClusters clusters = {places->space, (int) nclusters,
							 cknn_host_alloc(nclusters, place_nbytes(places))};
	CknnNibbleFrame frame;
	CknnDirectory *directory;

	cknn_clusters_fit(&clusters, sample, nsampled);
	cknn_nibbles_fit(&frame, &clusters, sample, nsampled);
	MemoryContextSwitchTo(caller);
	directory = make_directory(places, meta, &clusters, &frame);
	MemoryContextDelete(scratch);
	return directory;
}

void
cknn_places_encode(const CknnPlaces *places, CknnEncoder *encoder)
{
	seek_row(places, 0);
	for (int64 done = 0; done < places->count; done++)
	{
		ItemPointerData tid;

		read_bytes(places, &tid, sizeof(tid));
		read_bytes(places, cknn_encoder_add(encoder, tid), place_nbytes(places));
	}
	cknn_encoder_flush(encoder);
}

void
cknn_places_end(CknnPlaces *places)
{
	BufFileClose(places->file);
}

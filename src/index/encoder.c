/*
 * encoder.c
 *		From rows' points to their clusters and entries, many at a time.
 *
 * Finding the nearest center is many times faster for a block of points than for each
 * alone.  A row's cluster and entry are the same either way.
 */
#include "postgres.h"

#include "index/encoder.h"

/* A point's memory, as a multiple of its own size */
#define POINT_COPIES 8

struct CknnEncoder
{
	const CknnDirectory *directory;
	CknnReceiveEntry receive;
	void *arg;
	int capacity;
	int count;
	ItemPointerData *tids;
	float *points;
	float *vectors; /* NULL unless entries keep them */
	int *nearest;
	CknnEntry *entry;
	CknnSq4Coder *coder; /* NULL if there are no prefixes */
	char *prefixes;
};

CknnEncoder *
cknn_encoder_create(const CknnDirectory *directory, Size max_nbytes,
					bool makes_prefixes, CknnReceiveEntry receive, void *arg)
{
	Size point_nbytes = sizeof(float) * directory->meta.ndims;
	int capacity = (int) Max(Min(max_nbytes / POINT_COPIES / point_nbytes,
								 (Size) cknn_clusters_block_size(&directory->clusters)),
							 1);
	CknnEncoder *encoder = palloc(sizeof(CknnEncoder));

	*encoder = (CknnEncoder){directory,
							 receive,
							 arg,
							 capacity,
							 .tids = CKNN_ALLOC(ItemPointerData, capacity),
							 .points = cknn_host_alloc(capacity, point_nbytes),
							 .nearest = CKNN_ALLOC(int, capacity),
							 .entry = palloc0(cknn_entry_nbytes(&directory->meta))};
	if (cknn_meta_keeps_vectors(&directory->meta))
		encoder->vectors = cknn_host_alloc(capacity, point_nbytes);
	if (makes_prefixes)
	{
		encoder->coder = cknn_sq4_coder_create(&directory->clusters.space,
											   &directory->frame, capacity);
		encoder->prefixes =
			cknn_host_alloc(capacity, cknn_sq4_nbytes(&directory->frame));
	}
	return encoder;
}

void
cknn_encoder_add(CknnEncoder *encoder, ItemPointerData tid, const float *vector)
{
	const CknnSpace *space = &encoder->directory->clusters.space;
	Size start;

	if (encoder->count == encoder->capacity)
		cknn_encoder_flush(encoder);
	start = (Size) encoder->count * space->ndims;
	encoder->tids[encoder->count++] = tid;
	cknn_point(space, vector, encoder->points + start);
	if (encoder->vectors != NULL)
		memcpy(encoder->vectors + start, vector, sizeof(float) * space->ndims);
}

void
cknn_encoder_flush(CknnEncoder *encoder)
{
	const CknnClusters *clusters = &encoder->directory->clusters;
	int ndims = clusters->space.ndims;

	if (encoder->count == 0)
		return;
	cknn_clusters_assign(clusters, encoder->points, encoder->count, encoder->nearest);
	if (encoder->coder != NULL)
		cknn_sq4_encode(encoder->coder, clusters, encoder->points, encoder->nearest,
						encoder->count, (CknnSq4 *) encoder->prefixes);
	for (int i = 0; i < encoder->count; i++)
	{
		const char *prefix = NULL;

		if (encoder->coder != NULL)
			prefix =
				encoder->prefixes + i * cknn_sq4_nbytes(&encoder->directory->frame);
		encoder->entry->tid = encoder->tids[i];
		cknn_residual_encode(encoder->points + (Size) i * ndims,
							 cknn_clusters_center(clusters, encoder->nearest[i]), ndims,
							 cknn_entry_residual(encoder->entry));
		if (encoder->vectors != NULL)
			memcpy(cknn_entry_vector(encoder->entry, ndims),
				   encoder->vectors + (Size) i * ndims, sizeof(float) * ndims);
		encoder->receive(encoder->arg, encoder->nearest[i], encoder->entry,
						 (const CknnSq4 *) prefix);
	}
	encoder->count = 0;
}

/*
 * encoder.c
 *		From rows' places to their clusters and entries, many at a time.
 *
 * Finding the nearest center is many times faster for a block of places than for each
 * alone.  A row's cluster and entry are the same either way.
 */
#include "postgres.h"

#include "core/host.h"
#include "index/encoder.h"

/* A place's memory, as a multiple of its own size */
#define PLACE_COPIES 8

struct CknnEncoder
{
	const CknnDirectory *directory;
	CknnReceiveEntry receive;
	void *arg;
	int capacity;
	int count;
	ItemPointerData *tids;
	float *places;
	int *nearest;
	CknnEntry *entry;
	CknnNibbler *nibbler; /* NULL if there are no heads */
	char *heads;
};

CknnEncoder *
cknn_encoder_create(const CknnDirectory *directory, Size max_nbytes, bool makes_heads,
					CknnReceiveEntry receive, void *arg)
{
	Size place_nbytes = sizeof(float) * directory->meta.ndims;
	int capacity = (int) Max(Min(max_nbytes / PLACE_COPIES / place_nbytes,
								 (Size) cknn_clusters_block_size(&directory->clusters)),
							 1);
	CknnEncoder *encoder = palloc(sizeof(CknnEncoder));

	*encoder =
		(CknnEncoder){directory,
					  receive,
					  arg,
					  capacity,
					  .tids = CKNN_ALLOC(ItemPointerData, capacity),
					  .places = cknn_host_alloc(capacity, place_nbytes),
					  .nearest = CKNN_ALLOC(int, capacity),
					  .entry = palloc0(cknn_entry_nbytes(directory->meta.ndims))};
	if (makes_heads)
	{
		encoder->nibbler = cknn_nibbler_create(&directory->clusters.space,
											   &directory->frame, capacity);
		encoder->heads =
			cknn_host_alloc(capacity, cknn_nibbles_nbytes(&directory->frame));
	}
	return encoder;
}

float *
cknn_encoder_add(CknnEncoder *encoder, ItemPointerData tid)
{
	if (encoder->count == encoder->capacity)
		cknn_encoder_flush(encoder);
	encoder->tids[encoder->count] = tid;
	return encoder->places + (Size) encoder->count++ * encoder->directory->meta.ndims;
}

void
cknn_encoder_flush(CknnEncoder *encoder)
{
	const CknnClusters *clusters = &encoder->directory->clusters;
	int ndims = clusters->space.ndims;

	if (encoder->count == 0)
		return;
	cknn_clusters_assign(clusters, encoder->places, encoder->count, encoder->nearest);
	if (encoder->nibbler != NULL)
		cknn_nibbles_encode(encoder->nibbler, clusters, encoder->places,
							encoder->nearest, encoder->count,
							(CknnNibbles *) encoder->heads);
	for (int i = 0; i < encoder->count; i++)
	{
		const char *head = NULL;

		if (encoder->nibbler != NULL)
			head = encoder->heads + i * cknn_nibbles_nbytes(&encoder->directory->frame);
		encoder->entry->tid = encoder->tids[i];
		cknn_residual_encode(encoder->places + (Size) i * ndims,
							 cknn_clusters_center(clusters, encoder->nearest[i]), ndims,
							 cknn_entry_residual(encoder->entry));
		encoder->receive(encoder->arg, encoder->nearest[i], encoder->entry,
						 (const CknnNibbles *) head);
	}
	encoder->count = 0;
}

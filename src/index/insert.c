/*
 * insert.c
 *		Adding a row to an index.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "index/encoder.h"
#include "index/index.h"
#include "index/key.h"

typedef struct Insertion
{
	CknnPages pages;
	CknnDirectory *directory;
} Insertion;

/* Makes the vector the only center.  The metapage's lock lets one backend do so. */
static CknnMeta
add_first_cluster(const CknnPages *pages, CknnMeta meta, const CknnVector *vector)
{
	CknnDirectory *directory;
	Buffer buffer;

	meta.ndims = cknn_vector_ndims(vector);
	meta.nclusters = 1;
	directory = cknn_directory_create(pages->index, &meta);
	cknn_point(&directory->clusters.space, vector->values, directory->clusters.centers);

	buffer = cknn_meta_lock(pages->index, &meta);
	if (meta.nclusters > 0)
	{
		UnlockReleaseBuffer(buffer);
		return meta;
	}
	cknn_directory_write(pages, directory);
	cknn_meta_write(pages->index, buffer, directory->meta);
	return directory->meta;
}

static void
add_entry(void *arg, int cluster, const CknnEntry *entry, const CknnSq4 *prefix)
{
	Insertion *insertion = arg;

	cknn_directory_add(&insertion->pages, insertion->directory, cluster, entry, 1);
}

void
cknn_index_add_row(Relation index, ItemPointerData tid, const CknnVector *vector)
{
	CknnMeta meta = cknn_meta_read(index, NULL);
	Insertion insertion = {cknn_meta_pages(index, &meta)};
	CknnEncoder *encoder;

	if (vector == NULL)
	{
		cknn_chain_add(&insertion.pages, cknn_overflow_kind(&meta, meta.nclusters),
					   meta.nulls, &(CknnEntry){tid}, 1);
		return;
	}
	cknn_index_check_ndims(cknn_vector_ndims(vector));
	if (meta.nclusters == 0)
		meta = add_first_cluster(&insertion.pages, meta, vector);
	cknn_index_check_vector(index, vector, meta.ndims);

	insertion.directory = cknn_directory_get(&insertion.pages, &meta);
	encoder = cknn_encoder_create(insertion.directory, 0, false, add_entry, &insertion);
	cknn_encoder_add(encoder, tid, vector->values);
	cknn_encoder_flush(encoder);
}

bool
cknn_index_insert(Relation index, Datum *values, bool *nulls, ItemPointer tid,
				  Relation heap, IndexUniqueCheck unique, bool is_unchanged,
				  IndexInfo *info)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "cknn insert",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	CknnKeyReader *reader = info->ii_AmCache;
	const CknnVector *vector;

	if (reader == NULL)
		reader = info->ii_AmCache =
			cknn_key_reader_create(index, CKNN_KEY_FOR_TABLE, info->ii_Context);
	vector = cknn_key_read(reader, values[0], nulls[0]);

	if (reader->lacks_fit)
		cknn_index_mark_incomplete(index, reader);
	else
	{
		cknn_inserts_lock(index, ShareLock);
		cknn_index_add_row(index, *tid, vector);
		cknn_inserts_unlock(index, ShareLock);
	}

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return false;
}

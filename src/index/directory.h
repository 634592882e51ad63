/*
 * directory.h
 *		A generation's clusters: where their centers are, and where their rows are kept.
 *
 * It is written by the builder, or if that saw no vectors, by the first insertion.
 */
#ifndef CKNN_DIRECTORY_H
#define CKNN_DIRECTORY_H

#include "index/page.h"
#include "quantize/sq4.h"
#include "type/vector.h"

/* An operator class has one operator, with one of these strategy numbers. */
#define CKNN_EUCLIDEAN_STRATEGY 1
#define CKNN_COSINE_STRATEGY 2

/* Blocks of prefixes are laid end to end, and cut into pages at a multiple of this. */
#define CKNN_PREFIX_LINE_NBYTES 64

/* One allocation.  Its stored arrays lie in it as they do on the directory's pages. */
typedef struct CknnDirectory
{
	CknnMeta meta;
	BlockNumber *overflow; /* chains' first blocks; an invalid one may be stale */
	CknnClusters clusters;

	/* The rest is only for a generation that has packed rows. */
	double *rotated_centers;
	int64 *first_rows;	 /* of each cluster, and then the number of rows */
	int64 *first_blocks; /* the same for blocks of prefixes */
	CknnSq4Frame frame;
	BlockNumber *prefix_pages;
	BlockNumber *entry_pages;

	/* Not stored: the buffer in which each of those pages was last seen, if any */
	Buffer *prefix_buffers;
	Buffer *entry_buffers;
} CknnDirectory;

static inline int64
cknn_directory_npacked(const CknnDirectory *directory, int cluster)
{
	return directory->meta.npacked > 0
			   ? directory->first_rows[cluster + 1] - directory->first_rows[cluster]
			   : 0;
}

static inline double *
cknn_directory_rotated_center(const CknnDirectory *directory, int cluster)
{
	return directory->rotated_centers + (Size) cluster * directory->meta.ncomponents;
}

static inline Size
cknn_directory_block_nbytes(const CknnDirectory *directory)
{
	return CKNN_SQ4_ROWS * cknn_sq4_nbytes(&directory->frame);
}

static inline int64
cknn_meta_nentry_pages(const CknnMeta *meta)
{
	int capacity = cknn_page_capacity(cknn_entry_nbytes(meta));

	return (meta->npacked + capacity - 1) / capacity;
}

extern CknnSpace cknn_index_space(Relation index, int ndims);
extern int cknn_default_nclusters(double nrows, int ndims);

/* A directory of the right size, with no chains, for the caller to fill in */
extern CknnDirectory *cknn_directory_create(Relation index, const CknnMeta *meta);

/* Writes the directory's pages, and sets directory->meta.directory to the first. */
extern void cknn_directory_write(const CknnPages *pages, CknnDirectory *directory);

/* Reads it into the current context.  Returns NULL if the generation is outdated. */
extern CknnDirectory *cknn_directory_load(CknnPages *pages, const CknnMeta *meta);

/*
 * Like cknn_directory_load(), but cached in the relcache.  The generation must have
 * clusters.  The result lasts only until the next catalog lookup or heavyweight lock,
 * either of which may flush the relcache.
 */
extern CknnDirectory *cknn_directory_get(CknnPages *pages, const CknnMeta *meta);
extern void cknn_directory_forget(Relation index);

/*
 * Reads each overflow chain's current first block, numbered as for
 * cknn_overflow_kind().  The result is incomplete if pages->is_outdated gets set.
 */
extern BlockNumber *cknn_directory_read_overflow(CknnPages *pages,
												 const CknnMeta *meta);

/* Adds entries to a cluster's chain.  The generation must not be replaced meanwhile. */
extern void cknn_directory_add(CknnPages *pages, CknnDirectory *directory, int cluster,
							   const CknnEntry *entries, int count);

extern void cknn_index_check_ndims(int ndims);

/*
 * Raises an error unless the index can hold the vector.  index_ndims is 0 until
 * the first vector fixes it.
 */
extern void cknn_index_check_vector(Relation index, const CknnVector *vector,
									int index_ndims);

#endif

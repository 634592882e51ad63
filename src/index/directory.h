/*
 * directory.h
 *		An index's clusters: where their centers are, and where their chains start.
 *
 * The directory is written once: by the build, or if that saw no vectors, by the first
 * insertion.
 */
#ifndef CKNN_DIRECTORY_H
#define CKNN_DIRECTORY_H

#include "core/clusters.h"
#include "index/page.h"
#include "type/vector.h"

/* An operator class has one operator: strategy 1 if Euclidean, or else this. */
#define CKNN_COSINE_STRATEGY 2

typedef struct CknnDirectory
{
	CknnMeta meta;
	CknnClusters clusters;
	BlockNumber *heads;
} CknnDirectory;

/* Chains are numbered as their clusters are, and that of NULLs comes last. */
static inline Size
cknn_chain_entry_nbytes(const CknnMeta *meta, int chain)
{
	Assert(chain >= 0 && chain <= meta->nclusters);
	return cknn_entry_nbytes(chain < meta->nclusters ? meta->ndims : 0);
}

extern CknnSpace cknn_index_space(Relation index, int ndims);
extern int cknn_default_nclusters(double nrows, int ndims);
extern CknnMeta cknn_meta_read(Relation index);

/* Takes the metapage's buffer, exclusively locked. */
extern void cknn_meta_write(Relation index, Buffer buffer, const CknnMeta *meta);

/* The result lasts only until the next catalog lookup, which may flush the relcache. */
extern CknnDirectory *cknn_directory_get(Relation index);
extern void cknn_directory_forget(Relation index);

/* The first block of each chain, in the current memory context */
extern BlockNumber *cknn_directory_copy_heads(const CknnDirectory *directory);

/* Returns the directory's first block. */
extern BlockNumber cknn_directory_write(Relation index, const CknnClusters *clusters,
										const BlockNumber *heads);

extern void cknn_index_check_ndims(int ndims);

/*
 * Raises an error unless the index can hold the vector.  index_ndims is 0 until
 * the first vector fixes it.
 */
extern void cknn_index_check_vector(Relation index, const CknnVector *vector,
									int index_ndims);

/* A row's entry, and the chain that it belongs in */
typedef struct CknnRowEntry
{
	CknnEntry *entry;
	Size nbytes;
	BlockNumber head;
} CknnRowEntry;

/* vector may be NULL. */
extern CknnRowEntry cknn_entry_make(Relation index, ItemPointer tid,
									const CknnVector *vector);

#endif

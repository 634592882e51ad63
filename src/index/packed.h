/*
 * packed.h
 *		The rows that a generation was written with.
 *
 * They are in order of cluster.  Their entries fill one list of pages, and their
 * prefixes another, in which each cluster starts a new block.
 */
#ifndef CKNN_PACKED_H
#define CKNN_PACKED_H

#include "index/directory.h"

/* The most rows in a slice.  It also bounds the number of entries on a page. */
#define CKNN_MAX_SLICE_ROWS (BLCKSZ / 8)

typedef struct CknnPacker CknnPacker;

/* Consecutive rows of a cluster, and copies of what has been read of them */
typedef struct CknnSlice
{
	int capacity;
	int cluster;
	int64 first; /* within the cluster */
	int count;
	CknnSq4Block *prefixes;
	char *entries;
	Size entry_nbytes;
} CknnSlice;

static inline CknnPageKind
cknn_packed_entries_kind(const CknnMeta *meta)
{
	return (CknnPageKind){cknn_entry_nbytes(meta), .is_packed = true,
						  .may_be_freed = true};
}

static inline CknnEntry *
cknn_slice_entry(const CknnSlice *slice, int number)
{
	return (CknnEntry *) (slice->entries + number * slice->entry_nbytes);
}

static inline int
cknn_slice_nblocks(const CknnSlice *slice)
{
	return (slice->count + CKNN_SQ4_ROWS - 1) / CKNN_SQ4_ROWS;
}

/* Writes rows that come in order of cluster, and records where in the directory. */
extern CknnPacker *cknn_packer_begin(const CknnPages *pages, CknnDirectory *directory);
extern void cknn_packer_add(CknnPacker *packer, int cluster, const CknnEntry *entry,
							const CknnSq4 *prefix);
extern void cknn_packer_end(CknnPacker *packer);

extern CknnSlice cknn_slice_create(const CknnDirectory *directory);

/* Puts the slice before a cluster's first row. */
extern void cknn_slice_rewind(CknnSlice *slice, int cluster);

/* Moves on to the next rows.  Returns false at the cluster's end. */
extern bool cknn_slice_advance(CknnSlice *slice, const CknnDirectory *directory);

/* This and cknn_slice_read_entries() return false if the generation is outdated. */
extern bool cknn_slice_read_prefixes(CknnSlice *slice, CknnPages *pages,
									 const CknnDirectory *directory);

/*
 * Copies the entry of the slice's row rows[i] to its entry i.  rows must be in
 * ascending order, or NULL to read the first count rows.  A row that is gone gets an
 * invalid tid.
 */
extern bool cknn_slice_read_entries(CknnSlice *slice, CknnPages *pages,
									const CknnDirectory *directory, const int *rows,
									int count);

#endif

/*
 * page.h
 *		The index's pages.
 *
 * Block 0 is the metapage.  Every other page belongs to one chain: the directory, a
 * cluster, or the rows whose vector is NULL.  A chain's pages hold items of one size,
 * packed below pd_lower.
 *
 * README.md gives the locking rules.
 */
#ifndef CKNN_PAGE_H
#define CKNN_PAGE_H

#include "storage/bufmgr.h"
#include "storage/itemptr.h"
#include "utils/rel.h"

#include "core/residual.h"

/* A later layout must take a new number, and keep reading this one. */
#define CKNN_INDEX_FORMAT 1

#define CKNN_META_BLOCK 0

/* An entry must fit a page. */
#define CKNN_MAX_INDEX_DIMS (BLCKSZ - 192)
#define CKNN_MAX_CLUSTERS 2048

/*
 * The metapage's one item.  With no vectors yet, there are no dimensions or clusters.
 */
typedef struct CknnMeta
{
	uint32 format;
	int32 ndims;
	int32 nclusters;
	BlockNumber directory; /* each cluster's first block, then each one's center */
	BlockNumber nulls;
} CknnMeta;

/* A CknnResidual follows, except in the chain of NULLs. */
typedef struct CknnEntry
{
	ItemPointerData tid;
	uint16 unused;
} CknnEntry;

/* The directory is a stream of BlockNumbers and floats. */
#define CKNN_WORD_NBYTES 4

typedef struct CknnPageOpaque
{
	BlockNumber next;
	BlockNumber first_with_room; /* a hint, on a chain's first page; may be invalid */
	uint16 item_nbytes;
	uint16 unused[2];
	uint16 page_id; /* tells our pages from other access methods' */
} CknnPageOpaque;

static inline CknnPageOpaque *
cknn_page_opaque(Page page)
{
	return (CknnPageOpaque *) PageGetSpecialPointer(page);
}

static inline void *
cknn_page_item(Page page, int number)
{
	return PageGetContents(page) + (Size) number * cknn_page_opaque(page)->item_nbytes;
}

static inline int
cknn_page_nitems(Page page)
{
	return (int) ((page + ((PageHeader) page)->pd_lower - PageGetContents(page)) /
				  cknn_page_opaque(page)->item_nbytes);
}

static inline bool
cknn_page_has_room(Page page)
{
	return PageGetExactFreeSpace(page) >= cknn_page_opaque(page)->item_nbytes;
}

static inline CknnResidual *
cknn_entry_residual(CknnEntry *entry)
{
	return (CknnResidual *) (entry + 1);
}

/* ndims is 0 for the chain of NULLs. */
static inline Size
cknn_entry_nbytes(int ndims)
{
	return sizeof(CknnEntry) + (ndims > 0 ? cknn_residual_nbytes(ndims) : 0);
}

extern void cknn_page_init(Page page, Size item_nbytes);
extern void cknn_page_set_nitems(Page page, int nitems);

/* There must be room. */
extern void cknn_page_add(Page page, const void *item);

/* Adds a copy of the page to the end of the index, and to the WAL. */
extern BlockNumber cknn_page_append(Relation index, ForkNumber fork, Page page);

/*
 * Raises an error unless the page is ours, with items of this size.  strategy may be
 * NULL.
 */
extern Buffer cknn_page_lock(Relation index, BlockNumber block, int mode,
							 Size item_nbytes, BufferAccessStrategy strategy);

/*
 * Moves a chain's hint.  If from is given, it does so only if the hint is still that.
 */
extern void cknn_page_set_hint(Relation index, BlockNumber head, Size item_nbytes,
							   const BlockNumber *from, BlockNumber to);

extern void cknn_report_corruption(Relation index, const char *detail);

#endif

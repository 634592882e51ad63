/*
 * page.h
 *		The index's pages, and chains of them.
 *
 * Block 0 is the metapage.  Every other page belongs to a generation, or is free.  A
 * page holds items of one size, packed below pd_lower.
 *
 * README.md gives the locking rules.
 */
#ifndef CKNN_PAGE_H
#define CKNN_PAGE_H

#include "storage/bufmgr.h"
#include "storage/itemptr.h"
#include "utils/rel.h"
#include "utils/snapshot.h"

#include "quantize/residual.h"

/* An entry must fit a page. */
#define CKNN_MAX_INDEX_DIMS (BLCKSZ - 192)

/* An index that applies a fit keeps vectors of up to this length whole. */
#define CKNN_MAX_WHOLE_DIMS 128

/* A CknnResidual follows, and then any whole vector, except in the chain of NULLs. */
typedef struct CknnEntry
{
	ItemPointerData tid; /* invalid, on a packed page, if the row is gone */
	uint16 unused;
} CknnEntry;

typedef struct CknnPageOpaque
{
	BlockNumber next;
	BlockNumber first_with_room; /* a hint, on a chain's first page; may be invalid */
	uint16 item_nbytes;
	uint16 stamp_low; /* twice the generation, plus 1 if the page is packed */
	uint16 stamp_high;
	uint16 page_id; /* tells our pages from other access methods' */
} CknnPageOpaque;

/* What a reader or writer expects a page to be */
typedef struct CknnPageKind
{
	Size item_nbytes;
	bool is_packed;
	bool may_be_freed; /* while its generation is current */
} CknnPageKind;

/* One generation's pages, as a reader or writer sees them */
typedef struct CknnPages
{
	Relation index;
	uint32 generation;

	/* A page is free if its generation is below the reserved one, and not current. */
	uint32 current;
	uint32 reserved;

	/* These may be left as zeros. */
	ForkNumber fork;
	Snapshot snapshot; /* to test for old_snapshot_threshold */
	BufferAccessStrategy strategy;

	/* A page has been reused.  Nothing that was read since then is complete. */
	bool is_outdated;
} CknnPages;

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

static inline int
cknn_page_capacity(Size item_nbytes)
{
	return (int) ((BLCKSZ - MAXALIGN(SizeOfPageHeaderData) -
				   MAXALIGN(sizeof(CknnPageOpaque))) /
				  item_nbytes);
}

static inline bool
cknn_page_has_room(Page page)
{
	return PageGetExactFreeSpace(page) >= cknn_page_opaque(page)->item_nbytes;
}

static inline CknnResidual *
cknn_entry_residual(const CknnEntry *entry)
{
	return (CknnResidual *) (entry + 1);
}

extern void cknn_page_init(const CknnPages *pages, Page page, CknnPageKind kind);
extern void cknn_page_set_nitems(Page page, int nitems);

/* Adds as many of the items as there is room for, and returns that number. */
extern int cknn_page_add(Page page, const void *items, int count);

/* Copies the page to a free block or a new one, and to the WAL. */
extern BlockNumber cknn_page_write(const CknnPages *pages, Page page);

/* Whether a page of the index, locked, is of that generation and kind */
extern bool cknn_page_is(const CknnPages *pages, Page page, CknnPageKind kind);

/* Whether it is of another generation, or of none */
extern bool cknn_page_is_foreign(const CknnPages *pages, Page page);

/* Frees a packed page, by giving it a stamp that no generation's pages have. */
extern void cknn_page_disown(Page page);

/*
 * Returns InvalidBuffer if the page has been freed or reused, and in that case sets
 * is_outdated if the generation has been replaced.  Raises an error for any other page
 * that is not of the kind.
 */
extern Buffer cknn_page_lock(CknnPages *pages, BlockNumber block, int mode,
							 CknnPageKind kind);

/* Prefetches part of a page into the CPU's cache.  The buffer need not be pinned. */
extern void cknn_page_prefetch(Buffer buffer, Size offset, Size nbytes);

/*
 * Like cknn_page_lock() in share mode, but first tries *recent, the buffer where the
 * page was last seen.  Updates *recent.
 */
extern Buffer cknn_page_lock_again(CknnPages *pages, BlockNumber block, Buffer *recent,
								   CknnPageKind kind);

extern void cknn_report_corruption(Relation index, const char *detail)
	__attribute__((noreturn));

/* Chains: linked lists of pages */

/* Writes a chain of at least one page, and returns its first block. */
extern BlockNumber cknn_chain_write(const CknnPages *pages, CknnPageKind kind,
									const void *items, Size count);

/*
 * Copies the page at *block, and advances *block to the next page.  Returns false at
 * the chain's end, or if the generation is outdated.
 */
extern bool cknn_chain_read(CknnPages *pages, CknnPageKind kind, BlockNumber *block,
							PGAlignedBlock *copy);

/* For the functions below, the caller must keep the generation from being replaced. */

/* Puts items at the ends of pages that have room, or on new ones. */
extern void cknn_chain_add(CknnPages *pages, CknnPageKind kind, BlockNumber first,
						   const void *items, int count);

/*
 * Sets a chain's first_with_room hint.  If from is not NULL, it does so only if the
 * hint still equals *from.
 */
extern void cknn_chain_set_hint(CknnPages *pages, CknnPageKind kind, BlockNumber first,
								const BlockNumber *from, BlockNumber to);

/* Points the hint at the tail, so later insertions ignore room in earlier pages. */
extern void cknn_chain_hint_at_tail(CknnPages *pages, CknnPageKind kind,
									BlockNumber first);

/* A later layout must take a new number, and keep reading the earlier ones. */
#define CKNN_INDEX_FORMAT 2

#define CKNN_META_BLOCK 0
#define CKNN_MAX_CLUSTERS 131072

/* With no vectors yet, there are no dimensions, clusters or directory. */
typedef struct CknnMeta
{
	uint32 format;
	int32 ndims;
	int32 nclusters;
	BlockNumber directory;
	BlockNumber nulls;

	/* Format 1 ends here, and the rest reads as zeros. */
	uint32 generation;
	uint32 reserved; /* the number of the generation that VACUUM may be writing */
	int32 ncomponents;
	int64 npacked;
	double scale;
	double rotation_error;
	uint64 horizon; /* rows that earlier transactions deleted may have been left out */
	uint32 is_incomplete; /* a row was written while the fit could not be read */
	uint32 applies_fit;
} CknnMeta;

static inline bool
cknn_meta_keeps_vectors(const CknnMeta *meta)
{
	return meta->applies_fit && meta->ndims <= CKNN_MAX_WHOLE_DIMS;
}

static inline float *
cknn_entry_vector(const CknnEntry *entry, int ndims)
{
	return (float *) ((char *) (entry + 1) + cknn_residual_nbytes(ndims));
}

static inline Size
cknn_entry_nbytes(const CknnMeta *meta)
{
	return sizeof(CknnEntry) + cknn_residual_nbytes(meta->ndims) +
		   (cknn_meta_keeps_vectors(meta) ? sizeof(float) * meta->ndims : 0);
}

/* Overflow chains are numbered as their clusters are, and that of NULLs comes last. */
static inline CknnPageKind
cknn_overflow_kind(const CknnMeta *meta, int chain)
{
	Assert(chain >= 0 && chain <= meta->nclusters);
	return (CknnPageKind){chain < meta->nclusters ? cknn_entry_nbytes(meta)
												  : sizeof(CknnEntry)};
}

static inline CknnPages
cknn_meta_pages(Relation index, const CknnMeta *meta)
{
	return (CknnPages){index, meta->generation, meta->generation, meta->reserved};
}

/* The newest format that an index may be given now */
extern uint32 cknn_meta_writable_format(void);

/* Writes the metapage, as the fork's first block. */
extern void cknn_meta_create(Relation index, ForkNumber fork, const CknnMeta *meta);

/* snapshot is as in CknnPages. */
extern CknnMeta cknn_meta_read(Relation index, Snapshot snapshot);

/* Reads the metapage, and leaves it exclusively locked. */
extern Buffer cknn_meta_lock(Relation index, CknnMeta *meta);

/*
 * Writes the metapage, and releases the buffer, which cknn_meta_lock() gave.  An index
 * that is incomplete stays so.
 */
extern void cknn_meta_write(Relation index, Buffer buffer, CknnMeta meta);

/* Goes by the index's size, as the table's statistics may be stale or missing. */
extern double cknn_meta_estimate_rows(Relation index, const CknnMeta *meta);

/* False if the snapshot may see rows that the index has left out */
extern bool cknn_meta_serves(const CknnMeta *meta, Snapshot snapshot);

/* Widens a recent transaction's id to 64 bits, for comparing with a horizon. */
extern uint64 cknn_meta_horizon(TransactionId xid);

/* The insert lock: ShareLock to insert, and ExclusiveLock to change generations */
extern void cknn_inserts_lock(Relation index, LOCKMODE mode);
extern void cknn_inserts_unlock(Relation index, LOCKMODE mode);

#endif

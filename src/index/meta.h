/*
 * meta.h
 *		The metapage, which describes the current generation.
 */
#ifndef CKNN_META_H
#define CKNN_META_H

#include "index/page.h"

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
} CknnMeta;

/* Overflow chains are numbered as their clusters are, and that of NULLs comes last. */
static inline CknnPageKind
cknn_overflow_kind(const CknnMeta *meta, int chain)
{
	Assert(chain >= 0 && chain <= meta->nclusters);
	return (CknnPageKind){cknn_entry_nbytes(chain < meta->nclusters ? meta->ndims : 0)};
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

/* Writes the metapage, and releases the buffer, which cknn_meta_lock() gave. */
extern void cknn_meta_write(Relation index, Buffer buffer, CknnMeta meta);

/*
 * Estimates from the index's size, as the table's statistics may be stale or missing.
 */
extern double cknn_meta_estimate_rows(Relation index, const CknnMeta *meta);

/* False if the snapshot may see rows that the generation has left out */
extern bool cknn_meta_serves(const CknnMeta *meta, Snapshot snapshot);

/* Widens a recent transaction's id to 64 bits, for comparing with a horizon. */
extern uint64 cknn_meta_horizon(TransactionId xid);

/* The insert lock: ShareLock to insert, and ExclusiveLock to change generations */
extern void cknn_inserts_lock(Relation index, LOCKMODE mode);
extern void cknn_inserts_unlock(Relation index, LOCKMODE mode);

#endif

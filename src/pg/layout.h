/*
 * layout.h
 *		The tables that hold a source's rows.
 */
#ifndef CKNN_LAYOUT_H
#define CKNN_LAYOUT_H

#include "nodes/pg_list.h"

#include "shard/shard.h"

typedef struct CknnLayout
{
	/* OIDs of the source, what it reads if it is a view, and all partitions */
	List *relations;
	double nrows; /* in all of those, when last counted; infinite if unknown */
	CknnShards shards;
	bool has_subpartitions;
} CknnLayout;

/* The source must be locked. */
extern CknnLayout cknn_layout(Oid source);

/* Whether ctid tells the relation's rows apart */
extern bool cknn_has_unique_ctid(Oid relid);

#endif

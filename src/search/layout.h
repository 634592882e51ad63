/*
 * layout.h
 *		The tables that hold a source's rows.
 */
#ifndef CKNN_LAYOUT_H
#define CKNN_LAYOUT_H

#include "nodes/pg_list.h"

typedef struct CknnLayout
{
	List *
		relations; /* OIDs of the source, what it reads if a view, and all partitions */
	bool has_shards; /* some are foreign tables */
	bool has_subpartitions;
} CknnLayout;

/* The source must be locked. */
extern CknnLayout cknn_layout(Oid source);

#endif

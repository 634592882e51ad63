/*
 * layout.h
 *		The tables that hold a source's rows.
 */
#ifndef CKNN_LAYOUT_H
#define CKNN_LAYOUT_H

#include "nodes/pg_list.h"

typedef struct CknnLayout
{
	/* OIDs of the source, what it reads if it is a view, and all partitions */
	List *relations;
	double nrows;		  /* in all of those, when last counted; infinite if unknown */
	int nshards;		  /* foreign tables, and shards of distributed ones */
	bool is_distributed;  /* some are Citus's */
	bool lacks_extension; /* a foreign server does not list cknn */
	bool has_subpartitions;
} CknnLayout;

/* The source must be locked. */
extern CknnLayout cknn_layout(Oid source);

#endif

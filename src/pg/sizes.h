/*
 * sizes.h
 *		Noticing that a plan's tables have grown or shrunk.
 */
#ifndef CKNN_SIZES_H
#define CKNN_SIZES_H

#include "nodes/plannodes.h"

typedef struct CknnTableSizes CknnTableSizes;

extern CknnTableSizes *cknn_sizes_note(const PlannedStmt *planned,
									   MemoryContext context);

/* Whether it is time to plan again.  It locks the tables that it looks at. */
extern bool cknn_sizes_have_changed(CknnTableSizes *sizes);

#endif

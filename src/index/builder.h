/*
 * builder.h
 *		Writing a generation that no one reads yet.
 */
#ifndef CKNN_BUILDER_H
#define CKNN_BUILDER_H

#include "commands/progress.h"
#include "port/atomics.h"
#include "utils/tuplesort.h"

#include "index/directory.h"
#include "pg/crew.h"

typedef enum CknnBuildPhase
{
	CKNN_PHASE_SCAN = PROGRESS_CREATEIDX_SUBPHASE_INITIALIZE + 1,
	CKNN_PHASE_FIT,
	CKNN_PHASE_ASSIGN,
	CKNN_PHASE_WRITE,
} CknnBuildPhase;

typedef struct CknnBuilder CknnBuilder;

/*
 * The processes that build together, each with a builder.  They write once, and only
 * the leader gets the result.  A lone process has {.nexpected = 1}.
 */
typedef struct CknnBuilderCrew
{
	CknnCrew *crew;
	int nexpected; /* processes, who share the memory */
	Sharedsort *sort;
	pg_atomic_uint32 *ndims; /* of the first vector that any has met; or 0 */
} CknnBuilderCrew;

/* With reports_progress, the builder updates pg_stat_progress_create_index. */
extern CknnBuilder *cknn_builder_create(CknnBuilderCrew crew, CknnPages pages,
										int memory_kb, bool reports_progress);

/* vector may be NULL. */
extern void cknn_builder_add(CknnBuilder *builder, ItemPointerData tid,
							 const CknnVector *vector);

/*
 * Writes the rows that were added since the last call, and describes the generation.
 * The first vectors to be written choose the clusters, and are packed.  Later ones go
 * to overflow chains.
 */
extern CknnMeta cknn_builder_write(CknnBuilder *builder);

#endif

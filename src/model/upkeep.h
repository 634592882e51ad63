/*
 * upkeep.h
 *		Keeping a model's index and stored column in step with it.
 */
#ifndef CKNN_UPKEEP_H
#define CKNN_UPKEEP_H

#include "model/stored.h"

typedef struct CknnUpkeep
{
	/* The caller sets these. */
	const CknnModel *old;
	CknnModel *model;		/* NULL if it is being dropped */
	bool keeps_column;		/* even if the model no longer reads it */
	const char *new_column; /* to add; may be NULL */
	bool wants_index;

	/* private */
	bool may_alter; /* the role owns the tables */
	CknnColumn *stale_column;
	List *stale_indexes;
	List *others; /* the CknnModels that might use those */
} CknnUpkeep;

/*
 * Finds what no longer serves, and locks the tables that will change.  The view must be
 * locked.
 */
extern void cknn_upkeep_plan(CknnUpkeep *upkeep, CknnLocker *locker);

/*
 * Does the work, once the view has been replaced or dropped.  It may replace the view
 * again.
 */
extern void cknn_upkeep_run(CknnUpkeep *upkeep);

#endif

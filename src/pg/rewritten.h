/*
 * rewritten.h
 *		Noticing that a table was rewritten under the statement's snapshot.
 */
#ifndef CKNN_REWRITTEN_H
#define CKNN_REWRITTEN_H

#include "nodes/plannodes.h"

/*
 * Raises a serialization failure if a rewrite hides the rows of one of the plan's
 * tables from the active snapshot.
 */
extern void cknn_check_not_rewritten(const PlannedStmt *planned);

#endif

/*
 * signature.h
 *		Telling whether two servers treat a column's values alike.
 *
 * Ids, targets and scopes cross between servers in binary form, and each server orders
 * them.  But nothing makes a foreign table's declaration true.
 */
#ifndef CKNN_SIGNATURE_H
#define CKNN_SIGNATURE_H

#include "nodes/pg_list.h"

/*
 * A string for each CknnColumn, of which the last is the target.  Where two servers'
 * strings are equal, the column's values can cross.
 */
extern List *cknn_signatures(const List *columns);

#endif

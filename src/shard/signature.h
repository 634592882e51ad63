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

/* A string for each CknnColumn, of which the last is the target */
extern List *cknn_signatures(const List *columns);

/* Whether a shard's values can cross to a column so declared */
extern bool cknn_signature_accepts(const char *declared, const char *actual);

#endif

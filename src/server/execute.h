/*
 * execute.h
 *		Running SQL of our own making, with the caller's privileges.
 */
#ifndef CKNN_EXECUTE_H
#define CKNN_EXECUTE_H

#include "nodes/primnodes.h"

extern void cknn_execute(const char *sql);

/* The first column of the first row, as text; NULL if it is NULL or there is none. */
extern char *cknn_execute_scalar(const char *sql);

/* Fixes the schema that the relation will be created in, and returns its name as SQL.
 */
extern char *cknn_place_relation(RangeVar *name);

/*
 * Calls action in a subtransaction, and returns false if it raised an error.  Listings
 * use this so that one user's broken object cannot hide everyone else's.
 */
extern bool cknn_attempt(void (*action)(void *arg), void *arg);

#endif

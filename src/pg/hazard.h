/*
 * hazard.h
 *		Casts that our code calls, which the planner cannot see to be parallel-unsafe.
 */
#ifndef CKNN_HAZARD_H
#define CKNN_HAZARD_H

#include "nodes/parsenodes.h"

/*
 * Whether reading the type as a vector, or printing it, calls a function that is not
 * PARALLEL SAFE.  For a row type, that goes for its fields too.
 */
extern bool cknn_hazard_in_type(Oid type);

/* The same for any part of the select list */
extern bool cknn_hazard_in_select_list(const Query *query);

#endif

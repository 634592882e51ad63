/*
 * select.h
 *		Finding the values of a given rank, without sorting them.
 */
#ifndef CKNN_SELECT_H
#define CKNN_SELECT_H

#include "kernel/kernel.h"

typedef struct CknnKeyed
{
	float key;
	int item;
} CknnKeyed;

/* Afterwards no key before nth is larger than its own, and none after is smaller. */
extern void cknn_partition(CknnKeyed *items, int count, int nth);

/*
 * Returns an upper bound on the rank-th smallest value, which few other values are
 * within.  No value may be negative.  The array must have room to be padded to a
 * multiple of CKNN_BOX_POINTS.
 */
extern float cknn_bound_of_rank(const CknnRoutines *routines, float *values, int count,
								int rank);

/*
 * Lists the positions of the values that are at most limit, and returns their number.
 * It reads up to a multiple of CKNN_BOX_POINTS.
 */
static inline int
cknn_list_within(const CknnRoutines *routines, const float *values, int count,
				 float limit, int *positions)
{
	int nlisted = routines->list_within(
		values, CKNN_ROUND_UP((size_t) count, CKNN_BOX_POINTS), limit, positions);

	while (nlisted > 0 && positions[nlisted - 1] >= count)
		nlisted--;
	return nlisted;
}

#endif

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
 * A value that at least "rank" of the values do not exceed, and few more.  None may be
 * negative.  There must be room to pad them to a multiple of CKNN_BOX_POINTS.
 */
extern float cknn_bound_of_rank(const CknnRoutines *routines, float *values, int count,
								int rank);

#endif

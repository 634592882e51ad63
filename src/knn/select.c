/*
 * select.c
 *		Finding the values of a given rank, without sorting them.
 */
#include "knn/select.h"

#include <math.h>

/* A bisection ends after so many turns, or at this relative width. */
#define MAX_BISECTIONS 24
#define PRECISION 0x1p-10f

#define INFINITY_BITS 0x7F800000

/* Hoare's quickselect */
void
cknn_partition(CknnKeyed *items, int count, int nth)
{
	for (int low = 0, high = count - 1; low < high;)
	{
		float pivot = items[low + (int) (0.382 * (high - low))].key;
		int left = low;
		int right = high;

		cknn_host_check_interrupts();
		while (left <= right)
		{
			CknnKeyed swapped;

			while (items[left].key < pivot)
				left++;
			while (items[right].key > pivot)
				right--;
			if (left > right)
				break;
			swapped = items[left];
			items[left++] = items[right];
			items[right--] = swapped;
		}
		low = nth >= left ? left : low;
		high = nth <= right ? right : high;
		if (nth > right && nth < left)
			break;
	}
}

/*
 * Bisects on the bound, counting the values within it.  Counting has no branch to
 * mispredict, and so beats a quickselect.  The first range is found on the values'
 * bits: floats that are not negative order as their bits do, and integer loops
 * vectorize.
 */
float
cknn_bound_of_rank(const CknnRoutines *routines, float *values, int count, int rank)
{
	int npadded = CKNN_ROUND_UP(count, CKNN_BOX_POINTS);
	int32_t ends[2] = {INT32_MAX, 0};
	float range[2];
	int nwithin;

	for (int i = count; i < npadded; i++)
		values[i] = INFINITY;

	/*
	 * For few values, trying each as the bound beats a bisection, because the CPU can
	 * overlap counts that do not depend on each other.
	 */
	if (count <= CKNN_BOX_POINTS)
	{
		float least = INFINITY;

		for (int i = 0; i < count; i++)
		{
			float choices[2] = {INFINITY, values[i]};
			float bound = choices[routines->count_within(values, CKNN_BOX_POINTS,
														 values[i]) >= rank];

			least = CKNN_MIN(bound, least);
		}
		return least;
	}

	for (int i = 0; i < count; i++)
	{
		int32_t bits;

		memcpy(&bits, &values[i], sizeof(bits));
		ends[0] = CKNN_MIN(ends[0], bits);
		ends[1] = CKNN_MAX(ends[1], bits < INFINITY_BITS ? bits : 0);
	}
	memcpy(range, ends, sizeof(range));
	nwithin = routines->count_within(values, npadded, range[1]);
	if (nwithin < rank)
		return INFINITY;
	for (int turn = 0; turn < MAX_BISECTIONS && nwithin > rank + rank / 32 &&
					   range[1] - range[0] > PRECISION * range[1];
		 turn++)
	{
		float middle = range[0] / 2 + range[1] / 2;
		int nbelow = routines->count_within(values, npadded, middle);

		range[nbelow >= rank] = middle;
		nwithin = nbelow >= rank ? nbelow : nwithin;
	}
	return range[1];
}

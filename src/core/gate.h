/*
 * gate.h
 *		Which queries admit a row, by conditions that are reduced to integers.
 *
 * For each condition a row has a rank, and each query has ranges of ranks.  A query
 * admits the rows whose ranks are in its ranges for every condition.
 */
#ifndef CKNN_GATE_H
#define CKNN_GATE_H

#include "kernel/kernel.h"

/* Every rank is at least 0, and less than this. */
#define CKNN_END_RANK INT32_MAX

/* The ranks r with low <= r < end */
typedef struct CknnRange
{
	int32_t low;
	int32_t end;
} CknnRange;

/* One condition.  A query's ranges do not overlap. */
typedef struct CknnRanges
{
	int *starts; /* each query's first range, and then the number of ranges */
	CknnRange *ranges;
} CknnRanges;

typedef struct CknnGate CknnGate;

/* Serves count queries from first on, and numbers them from 0. */
extern CknnGate *cknn_gate_create(const CknnRanges *conditions, int nconditions,
								  int first, int count);

extern int cknn_gate_nconditions(const CknnGate *gate);

/* A bit for each query that admits the row, of the panel that starts at first */
extern uint64_t cknn_gate_mask(const CknnGate *gate, int first, const int32_t *ranks);

/*
 * Quick tests, which return false only if no query can admit.  cknn_gate_may_admit()
 * tests one row against all queries.  cknn_gate_panel_may_admit() tests one panel
 * against a set of rows, whose ranks for condition c all lie within spread[c].
 */
extern bool cknn_gate_may_admit(const CknnGate *gate, const int32_t *ranks);
extern bool cknn_gate_panel_may_admit(const CknnGate *gate, int first,
									  const CknnRange *spread);

#endif

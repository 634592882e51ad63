/*
 * division.h
 *		Running the search statement with its queries divided among the processes.
 */
#ifndef CKNN_DIVISION_H
#define CKNN_DIVISION_H

#include "nodes/pathnodes.h"

#include "pg/prepared.h"
#include "search/participant.h"
#include "search/route.h"

typedef struct CknnDivision
{
	/* The caller sets these. */
	const CknnBlock *block;		  /* its first queries are the request's */
	const CknnQuestion *question; /* may be NULL */
	CknnRequest *request;		  /* without its vectors */
	const List *columns;		  /* as for cknn_intake_create() */
	CknnPrepared *prepared;
	Datum *values; /* of the statement's parameters, of which the first is left open */

	/* Running gives each query a packed answer, or else NULL and its hits. */
	char **answers;
	CknnTopK *topk;
	bool has_wide_row; /* so fewer queries would not fit either */
} CknnDivision;

/* Whether to divide so many of the block's queries, rather than the rows */
extern bool cknn_division_pays(const CknnBlock *block, int nqueries, int nscopes,
							   int nprocesses);

/* Returns false if the results did not fit in memory. */
extern bool cknn_division_run(CknnDivision *division);

/* division_node.c: for the planner's hook, and for loading the library */

extern void cknn_division_plan(PlannerInfo *root, RelOptInfo *input,
							   RelOptInfo *grouped);
extern void cknn_division_init(void);

#endif

/*
 * prepared.h
 *		Statements whose plans are kept from one call to the next.
 */
#ifndef CKNN_PREPARED_H
#define CKNN_PREPARED_H

#include "pg/planning.h"

/* Initializes the statement and writes it.  It is called only if no plan is kept. */
typedef void (*CknnWriteStatement)(CknnStatement *statement, void *arg);

/* Statements with equal keys must be written alike. */
typedef struct CknnPlanKey
{
	/*
	 * From cknn_prepared_new_owner().  The owner keeps alive whatever the statement
	 * points to, such as a filter or a matrix.  With 0, the plan is not kept.
	 */
	uint64 owner;
	CknnWriteStatement write;
	int variant;

	const void *constant; /* the bytes of a value that is built into the plan */
	Size constant_nbytes;
} CknnPlanKey;

typedef struct CknnPrepared
{
	CknnOutline outline; /* of the serial plan */
	double row_ns;		 /* starts as the statement's; the caller may add to it */
	bool allows_workers;
	bool divides_queries; /* the caller may set this; see CknnStatement */
	bool is_distributed;  /* another planner has the last word on it */
	bool reads_settings;  /* see cknn_session_affects() */

	/* The caller sets these for cknn_statement_read_by(). */
	void *read_by;
	void *vector;

	/* private */
	CknnPlanKey key;
	void *arg;
	struct CknnPlan *serial;
} CknnPrepared;

/* The result is for use within this call, and lasts as long as the current context. */
extern CknnPrepared *cknn_prepare(const CknnPlanKey *key, void *arg);

extern int cknn_prepared_nworkers(const CknnPrepared *prepared);

/*
 * Like cknn_statement_run().  The values are for cknn_statement_bind_later(), in order.
 * Returns -1, and does nothing, if the plan needs to be direct and is not.
 */
extern int cknn_prepared_run(CknnPrepared *prepared, const Datum *values,
							 CknnReceiveRow receive, void *arg);

/* A new owner, whose plans are dropped when the current context goes */
extern uint64 cknn_prepared_new_owner(void);

extern void cknn_prepared_init(void);

static inline void
cknn_unpin(void *npins)
{
	Assert(*(int *) npins > 0);
	(*(int *) npins)--;
}

/*
 * Adds one to the count until the current context is reset or deleted, which an error
 * also brings about.  The cache must not free an entry whose count is above 0.
 */
static inline void
cknn_pin(int *npins)
{
	MemoryContextCallback *callback = palloc(sizeof(MemoryContextCallback));

	*callback = (MemoryContextCallback){.func = cknn_unpin, .arg = npins};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, callback);
	(*npins)++;
}

#endif

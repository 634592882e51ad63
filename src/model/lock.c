/*
 * lock.c
 *		Locking a model together with its source.
 *
 * A transaction may hold either already, as one that has inserted rows holds the
 * source.  No fixed order would suit them all, so we never wait for one lock while
 * holding another: if one is busy, we let the others go, wait for that one, and try
 * the rest again.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "storage/lmgr.h"

#include "model/model.h"
#include "pg/command.h"

/* Steady traffic could keep some lock busy for ever.  After this, we queue for each. */
#define MAX_ATTEMPTS 20

typedef struct Attempt
{
	Oid view;
	LOCKMODE view_mode;
	LOCKMODE source_mode;
	bool may_wait;
	List *held;
	Oid busy;
} Attempt;

static LOCKMODE
mode_of(const Attempt *attempt, Oid relid)
{
	return relid == attempt->view ? attempt->view_mode : attempt->source_mode;
}

static bool
take(Attempt *attempt, Oid relid)
{
	if (attempt->may_wait)
		LockRelationOid(relid, mode_of(attempt, relid));
	else if (!ConditionalLockRelationOid(relid, mode_of(attempt, relid)))
	{
		attempt->busy = relid;
		return false;
	}
	attempt->held = lappend_oid(attempt->held, relid);
	return true;
}

/* A search locks only the partitions that it reads, and does so as it is planned. */
static bool
take_all(Attempt *attempt)
{
	Oid source;
	ListCell *cell;

	if (!take(attempt, attempt->view))
		return false;
	source = cknn_view_source(attempt->view);
	if (attempt->source_mode != AccessExclusiveLock)
		return take(attempt, source);

	cknn_require_ownership(source);
	if (!take(attempt, source))
		return false;
	for_each_from(cell, find_all_inheritors(source, NoLock, NULL), 1)
		if (!take(attempt, lfirst_oid(cell)))
			return false;
	return true;
}

void
cknn_model_lock(Oid relid, LOCKMODE view_mode, LOCKMODE source_mode)
{
	Attempt attempt = {relid, view_mode, source_mode};

	/*
	 * Only the owner may take a strong lock, or anyone could block the model's users.
	 */
	if (view_mode != AccessShareLock)
		cknn_require_ownership(relid);

	for (int count = 1; !take_all(&attempt); count++)
	{
		ListCell *cell;

		foreach(cell, attempt.held)
			UnlockRelationOid(lfirst_oid(cell), mode_of(&attempt, lfirst_oid(cell)));
		list_free(attempt.held);
		LockRelationOid(attempt.busy, mode_of(&attempt, attempt.busy));
		attempt.held = list_make1_oid(attempt.busy);
		attempt.may_wait = count >= MAX_ATTEMPTS;
	}
	list_free(attempt.held);
}

/*
 * lock.c
 *		Locking a model together with its source.
 *
 * A prediction holds its share locks until its transaction ends, which may be idle for
 * long.  A request for an exclusive lock would queue behind it, and every later
 * prediction behind that request.  So a change to a model does its work under share
 * locks, lets go of those, and waits outside the queue.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "model/model.h"
#include "pg/command.h"
#include "pg/guc.h"

/* How long a change stays in a lock's queue, the first time */
#define FIRST_QUEUE_MS 10

typedef struct Request
{
	Oid relid;
	LOCKMODE mode;
} Request;

struct CknnLocker
{
	CknnTakeLocks take_locks;
	void *arg;
	List *busy; /* a Request for each lock that ended an attempt, the latest first */
	int queue_ms;
	bool keeps_locks;
	Request last;
};

/*
 * A transaction that has locked the source may go on to change the model, so we do not
 * hold the view while we wait for the source.  A search locks the partitions that it
 * reads as it is planned.
 */
void
cknn_model_lock(Oid relid)
{
	cknn_require_update();

	/*
	 * A worker may go ahead of those who wait for its leader, but not with a
	 * conditional lock.
	 */
	if (IsParallelWorker())
	{
		LockRelationOid(relid, AccessShareLock);
		LockRelationOid(cknn_view_source(relid), AccessShareLock);
		return;
	}
	for (;;)
	{
		Oid source;

		CHECK_FOR_INTERRUPTS();

		LockRelationOid(relid, AccessShareLock);
		source = cknn_view_source(relid);
		if (ConditionalLockRelationOid(source, AccessShareLock))
			return;
		UnlockRelationOid(relid, AccessShareLock);
		LockRelationOid(source, AccessShareLock);
		if (ConditionalLockRelationOid(relid, AccessShareLock))
		{
			if (cknn_view_source(relid) == source)
				return;
			UnlockRelationOid(relid, AccessShareLock);
		}
		UnlockRelationOid(source, AccessShareLock);
	}
}

void
cknn_locker_take(CknnLocker *locker, Oid relid, LOCKMODE mode)
{
	locker->last = (Request){relid, mode};
	if (!ConditionalLockRelationOid(relid, mode))
		ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
				errmsg("could not obtain lock on relation %u", relid));
}

static void
try_locks(void *arg)
{
	CknnLocker *locker = arg;
	int nest_level = NewGUCNestLevel();
	ListCell *cell;

	cknn_guc_override("lock_timeout", psprintf("%d", locker->queue_ms));
	foreach(cell, locker->busy)
	{
		locker->last = *(Request *) lfirst(cell);
		LockRelationOid(locker->last.relid, locker->last.mode);
	}
	locker->keeps_locks = locker->take_locks(locker, locker->arg);

	/* A timeout that came just as the lock did must be raised here. */
	CHECK_FOR_INTERRUPTS();
	AtEOXact_GUC(true, nest_level);
}

/* Puts the last request first among the busy ones.  Returns whether it was there. */
static bool
note_busy(CknnLocker *locker)
{
	int nbusy = list_length(locker->busy);
	Request *latest = palloc(sizeof(Request));
	ListCell *cell;

	*latest = locker->last;
	foreach(cell, locker->busy)
		if (memcmp(lfirst(cell), latest, sizeof(Request)) == 0)
			locker->busy = foreach_delete_current(locker->busy, cell);
	locker->busy = lcons(latest, locker->busy);
	return list_length(locker->busy) == nbusy;
}

/*
 * Each attempt is a subtransaction, so one that fails holds nothing.  Only locks that
 * the transaction had before can be part of a deadlock.  We then wait for the
 * transactions that have the busy lock to end, which blocks no one.  Under steady
 * traffic others will have taken it by then, so later attempts do queue, for a time
 * that grows until it outlasts those.  Two long waits in a row tell how long that
 * takes, where one may be a single idle transaction.
 *
 * An attempt queues only for locks that were busy, and for the latest first.  If it
 * held the view while it queued for the source, a writer that went on to predict would
 * deadlock with it, and could be the one to fail.
 */
bool
cknn_lock_politely(CknnTakeLocks take_locks, void *arg)
{
	CknnLocker locker = {take_locks, arg, .queue_ms = FIRST_QUEUE_MS};
	long last_wait_ms = 0;
	ErrorData *error;

	while ((error = cknn_subtransaction(try_locks, &locker, &locker.keeps_locks)) !=
		   NULL)
	{
		TimestampTz start = GetCurrentTimestamp();
		long wait_ms;
		long typical_ms;
		LOCKTAG tag;
		bool was_busy;

		if ((error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE &&
			 error->sqlerrcode != ERRCODE_T_R_DEADLOCK_DETECTED) ||
			(LockTimeout > 0 && locker.busy != NIL && locker.queue_ms >= LockTimeout))
			ReThrowError(error);
		was_busy = note_busy(&locker);
		SET_LOCKTAG_RELATION(tag, MyDatabaseId, locker.last.relid);
		WaitForLockers(tag, locker.last.mode, false);

		wait_ms = TimestampDifferenceMilliseconds(start, GetCurrentTimestamp());
		typical_ms = Max(Min(wait_ms, last_wait_ms), locker.queue_ms);
		if (was_busy)
			locker.queue_ms = (int) (2 * Min(typical_ms, INT_MAX / 2));
		last_wait_ms = wait_ms;
	}
	return locker.keeps_locks;
}

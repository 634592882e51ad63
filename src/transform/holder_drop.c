/*
 * holder_drop.c
 *		Dropping a holder along with the last thing that uses it.
 *
 * A view, columns and indexes share a holder, and any of them may go last.  No kind of
 * dependency says that, and a dump would not keep one that we added.  So an event
 * trigger looks after each command that drops something.
 *
 * It takes only the holders that this transaction has released.  Another that has no
 * user may be part of a restore that has yet to create its users.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_proc.h"
#include "commands/event_trigger.h"
#include "commands/extension.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "transform/holder.h"

static SysScanDesc
scan_dependents(Relation depend, Oid class, Oid object, Snapshot snapshot)
{
	ScanKeyData keys[2];

	ScanKeyInit(&keys[0], Anum_pg_depend_refclassid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(class));
	ScanKeyInit(&keys[1], Anum_pg_depend_refobjid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(object));
	return systable_beginscan(depend, DependReferenceIndexId, true, snapshot, 2, keys);
}

/* The functions that are marked DEPENDS ON EXTENSION cknn, as every holder is */
static List *
list_candidates(Relation depend)
{
	SysScanDesc scan = scan_dependents(depend, ExtensionRelationId,
									   get_extension_oid("cknn", true), NULL);
	List *functions = NIL;
	HeapTuple tuple;

	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_depend form = (Form_pg_depend) GETSTRUCT(tuple);

		if (form->classid == ProcedureRelationId &&
			form->deptype == DEPENDENCY_AUTO_EXTENSION)
			functions = lappend_oid(functions, form->objid);
	}
	systable_endscan(scan);

	/* They are locked in this order. */
	list_sort(functions, list_oid_cmp);
	return functions;
}

/*
 * Whether this transaction has removed a dependency on the function.  An event trigger
 * is not told what its dropped objects depended on, but pg_depend's dead rows show it.
 */
static bool
was_released(Relation depend, Oid function)
{
	SysScanDesc scan =
		scan_dependents(depend, ProcedureRelationId, function, SnapshotAny);
	bool is_found = false;
	HeapTuple tuple;

	while (!is_found && HeapTupleIsValid(tuple = systable_getnext(scan)))
		is_found = !(tuple->t_data->t_infomask & HEAP_XMAX_IS_MULTI) &&
				   TransactionIdIsCurrentTransactionId(
					   HeapTupleHeaderGetRawXmax(tuple->t_data));
	systable_endscan(scan);
	return is_found;
}

/* A dirty snapshot also sees an index that another transaction is still building. */
static bool
is_used(Relation depend, Oid function)
{
	SnapshotData dirty;
	SysScanDesc scan;
	bool is_found;

	InitDirtySnapshot(dirty);
	scan = scan_dependents(depend, ProcedureRelationId, function, &dirty);
	is_found = HeapTupleIsValid(systable_getnext(scan));
	systable_endscan(scan);
	return is_found;
}

/* Renaming a holder, or adding it to an extension, makes it the user's to drop. */
static bool
is_holder(Oid function)
{
	const char *name = get_func_name(function);

	return name != NULL &&
		   strncmp(name, CKNN_HOLDER_PREFIX, strlen(CKNN_HOLDER_PREFIX)) == 0 &&
		   !OidIsValid(getExtensionOfObject(ProcedureRelationId, function));
}

void
cknn_holder_drop_released(void)
{
	Relation depend = table_open(DependRelationId, AccessShareLock);
	ListCell *cell;

	foreach(cell, list_candidates(depend))
	{
		ObjectAddress holder = {ProcedureRelationId, lfirst_oid(cell)};

		if (!was_released(depend, holder.objectId))
			continue;

		/*
		 * If two transactions each remove one of the last two users, this makes the
		 * second wait until it can see that both are gone.
		 */
		LockDatabaseObject(ProcedureRelationId, holder.objectId, 0,
						   AccessExclusiveLock);
		if (!is_used(depend, holder.objectId) && is_holder(holder.objectId))
			performDeletion(&holder, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	}
	table_close(depend, AccessShareLock);
	CommandCounterIncrement();
}

/*
 * The script of pg_dump --clean drops each function itself, and would fail if one were
 * gone already.  So nothing is dropped while check_function_bodies is off, as it is in
 * every dump.
 */
PG_FUNCTION_INFO_V1(cknn_drop_unused_numbers);
Datum
cknn_drop_unused_numbers(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("cknn_drop_unused_numbers() can only be an event trigger"));
	if (check_function_bodies)
		cknn_holder_drop_released();
	PG_RETURN_VOID();
}

/*
 * rewritten.c
 *		Noticing that a table was rewritten under the statement's snapshot.
 *
 * After TRUNCATE or a rewriting ALTER TABLE, such as cknn_materialize() runs,
 * a table looks empty to older snapshots.  A plain query locks its tables
 * before it takes its snapshot.  Our statements lock theirs after, so a
 * prediction that waited would miss rows and give no sign of it.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "storage/bufmgr.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "pg/rewritten.h"

static bool
was_altered_since(Oid relid, Snapshot snapshot)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	TransactionId xmin;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for relation %u", relid);
	xmin = HeapTupleHeaderGetXmin(tuple->t_data);
	ReleaseSysCache(tuple);
	return !TransactionIdIsCurrentTransactionId(xmin) &&
		   XidInMVCCSnapshot(xmin, snapshot);
}

static bool
has_new_file(Relation table, Snapshot snapshot)
{
	Relation classes = table_open(RelationRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple old;
	bool is_new;

	ScanKeyInit(&key, Anum_pg_class_oid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(RelationGetRelid(table)));
	scan = systable_beginscan(classes, ClassOidIndexId, true, snapshot, 1, &key);
	old = systable_getnext(scan);
	is_new = HeapTupleIsValid(old) && ((Form_pg_class) GETSTRUCT(old))->relfilenode !=
										  table->rd_rel->relfilenode;
	systable_endscan(scan);
	table_close(classes, AccessShareLock);
	return is_new;
}

/*
 * Whether the snapshot sees a row that another transaction wrote.  That tells VACUUM
 * FULL and CLUSTER, whose new file keeps rows visible, from a rewrite that hides them.
 * This transaction's own rows are visible in both cases.
 */
static bool
shows_a_row(Relation table, Snapshot snapshot)
{
	TupleTableSlot *slot = table_slot_create(table, NULL);
	TableScanDesc scan = table_beginscan(table, snapshot, 0, NULL);
	bool found = false;
	bool isnull;

	while (!found && table_scan_getnextslot(scan, ForwardScanDirection, slot))
		found = !TransactionIdIsCurrentTransactionId(DatumGetTransactionId(
			slot_getsysattr(slot, MinTransactionIdAttributeNumber, &isnull)));
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	return found;
}

void
cknn_check_not_rewritten(const PlannedStmt *planned)
{
	Snapshot snapshot = GetActiveSnapshot();
	ListCell *cell;

	/* The planner has locked these, looked through views and pruned partitions. */
	foreach(cell, planned->rtable)
	{
		const RangeTblEntry *entry = lfirst_node(RangeTblEntry, cell);
		Relation table;

		if (entry->rtekind != RTE_RELATION || entry->relkind != RELKIND_RELATION ||
			!was_altered_since(entry->relid, snapshot))
			continue;
		table = table_open(entry->relid, NoLock);
		if (has_new_file(table, snapshot) && RelationGetNumberOfBlocks(table) > 0 &&
			!shows_a_row(table, snapshot))
			ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("table \"%s\" was rewritten after this statement's snapshot",
						   RelationGetRelationName(table)),
					errhint("Retry the transaction."));
		table_close(table, NoLock);
	}
}

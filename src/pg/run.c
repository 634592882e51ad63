/*
 * run.c
 *		Running a SELECT.
 *
 * This drives the executor itself, because SPI can neither show the plan's estimates
 * before it runs nor tell how many workers it launched.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "storage/bufmgr.h"
#include "tcop/tcopprot.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "pg/command.h"
#include "pg/compat.h"
#include "pg/crew.h"
#include "pg/notice.h"
#include "pg/planning.h"

typedef struct Receiver
{
	DestReceiver dest;
	CknnReceiveRow receive;
	void *arg;
	const Bitmapset *required;
	MemoryContext row_context;
	ResourceOwner owner; /* the caller's, for what receive keeps */
	bool has_rows;
} Receiver;

typedef struct Execution
{
	const CknnStatement *statement;
	const char *text;
	PlannedStmt *planned;
	ParamListInfo params;
	Receiver receiver;
	int nworkers;
} Execution;

static bool
was_altered_since(Oid relid, Snapshot snapshot)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	TransactionId xmin;
	bool is_altered;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for relation %u", relid);
	xmin = HeapTupleHeaderGetXmin(tuple->t_data);
	is_altered = TransactionIdIsCurrentTransactionId(xmin)
					 ? HeapTupleHeaderGetCmin(tuple->t_data) >= snapshot->curcid
					 : XidInMVCCSnapshot(xmin, snapshot);
	ReleaseSysCache(tuple);
	return is_altered;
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

/*
 * After TRUNCATE or a rewriting ALTER TABLE, such as cknn_materialize() runs, a table
 * looks empty to older snapshots.  A plain query locks its tables before it takes its
 * snapshot.  Our statements lock theirs after, so a prediction that waited would miss
 * rows and give no sign of it.
 */
static void
check_not_rewritten(const PlannedStmt *planned)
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
			ereport(
				ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("table \"%s\" was rewritten after this statement's snapshot",
					   RelationGetRelationName(table)),
				errhint(
					"Retry the transaction.  If this statement itself rewrote the table, read it in a separate statement."));
		table_close(table, NoLock);
	}
}

static bool
receive_slot(TupleTableSlot *slot, DestReceiver *self)
{
	Receiver *receiver = (Receiver *) self;
	MemoryContext caller = MemoryContextSwitchTo(receiver->row_context);
	ResourceOwner owner = CurrentResourceOwner;
	bool is_complete = true;
	bool wants_more;

	receiver->has_rows = true;
	CurrentResourceOwner = receiver->owner;

	cknn_progress_advance(1);
	slot_getallattrs(slot);
	for (int i = -1; is_complete && (i = bms_next_member(receiver->required, i)) >= 0;)
		is_complete = !slot->tts_isnull[i];
	wants_more = !is_complete || receiver->receive(slot, receiver->arg);
	CurrentResourceOwner = owner;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(receiver->row_context);
	return wants_more;
}

static bool
count_workers(PlanState *node, void *count)
{
	if (IsA(node, GatherState))
		*(int *) count += castNode(GatherState, node)->nworkers_launched;
	return planstate_tree_walker(node, count_workers, count);
}

/* Citus crashes on a list with no parameters. */
static ParamListInfo
unless_empty(ParamListInfo params)
{
	return params->numParams > 0 ? params : NULL;
}

static void
execute(void *arg)
{
	Execution *execution = arg;
	PlannedStmt *planned = execution->planned;
	ErrorContextCallback on_shards = {error_context_stack, cknn_shard_version_callback};
	QueryDesc *desc = CreateQueryDesc(planned, execution->text, GetActiveSnapshot(),
									  InvalidSnapshot, &execution->receiver.dest,
									  unless_empty(execution->params), NULL, 0);
	CknnProgress progress;
	ListCell *cell;

	ExecutorStart(desc, 0);
	check_not_rewritten(planned);
	foreach(cell, planned->rtable)
		if (lfirst_node(RangeTblEntry, cell)->relkind == RELKIND_FOREIGN_TABLE)
			error_context_stack = &on_shards;
	cknn_progress_begin(&progress, execution->statement->relid, "row read", "rows read",
						0);
	cknn_executor_run(desc);
	cknn_progress_end(&progress);
	error_context_stack = on_shards.previous;
	ExecutorFinish(desc);
	if (planned->parallelModeNeeded)
		count_workers(desc->planstate, &execution->nworkers);
	ExecutorEnd(desc);
	FreeQueryDesc(desc);
}

/* If there is no shared memory for workers, the plan runs again without them. */
int
cknn_statement_execute(const CknnStatement *statement, const char *text,
					   PlannedStmt *planned, ParamListInfo params,
					   CknnReceiveRow receive, void *arg)
{
	Execution execution = {statement,
						   text,
						   planned,
						   params,
						   {*None_Receiver, receive, arg, statement->required,
							AllocSetContextCreate(CurrentMemoryContext, "cknn row",
												  ALLOCSET_DEFAULT_SIZES),
							CurrentResourceOwner}};
	PlannedStmt serial;

	execution.receiver.dest.receiveSlot = receive_slot;
	if (planned->parallelModeNeeded)
	{
		ErrorData *error = cknn_attempt(execute, &execution);

		if (error == NULL)
			return execution.nworkers;
		if (!cknn_error_is_shortage(error) || execution.receiver.has_rows)
			ReThrowError(error);
		serial = *planned;
		serial.parallelModeNeeded = false;
		execution.planned = &serial;
	}
	execute(&execution);
	return 0;
}

typedef struct Planning
{
	const CknnStatement *statement;
	const Query *query;
	ParamListInfo params;
	int nworkers;
	PlannedStmt *planned;
} Planning;

static void
run_planner(void *arg)
{
	Planning *planning = arg;

	planning->planned =
		pg_plan_query(copyObject(unconstify(Query *, planning->query)),
					  cknn_statement_text(planning->statement),
					  planning->nworkers > 0 ? CURSOR_OPT_PARALLEL_OK : 0,
					  unless_empty(planning->params));
}

static PlannedStmt *
plan(const CknnStatement *statement, const Query *query, ParamListInfo params,
	 int nworkers)
{
	Planning planning = {statement, query, params, nworkers};

	cknn_planning_steer(statement, nworkers, run_planner, &planning);
	return planning.planned;
}

void
cknn_statement_distribute(const CknnStatement *statement, const Query *query,
						  ParamListInfo params, CknnReceiveRow receive, void *arg)
{
	ErrorContextCallback callback = {error_context_stack, cknn_shard_version_callback};
	int nest_level = NewGUCNestLevel();

	cknn_shard_prepare_session(true);
	error_context_stack = &callback;
	cknn_statement_execute(statement, cknn_statement_text(statement),
						   plan(statement, query, params, 0), params, receive, arg);
	error_context_stack = callback.previous;
	AtEOXact_GUC(true, nest_level);
}

int
cknn_statement_run(CknnStatement *statement, CknnReceiveRow receive, void *arg)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "cknn statement", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Query *query = cknn_statement_analyze(statement, NULL);
	int nworkers = 0;

	Assert(statement->bound_later == NIL);
	if (cknn_shard_needs_values(query))
		cknn_statement_distribute(statement, query, statement->params, receive, arg);
	else
	{
		PlannedStmt *planned = plan(statement, query, statement->params, 0);
		CknnOutline serial = cknn_outline(planned);
		int nwanted = cknn_statement_allows_workers(statement, query)
						  ? cknn_planning_nworkers(&serial, statement->row_ns)
						  : 0;

		if (nwanted > 0)
			planned = plan(statement, query, statement->params, nwanted);
		nworkers = cknn_statement_execute(statement, cknn_statement_text(statement),
										  planned, statement->params, receive, arg);
	}

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return nworkers;
}

static bool
add_count(TupleTableSlot *slot, void *count)
{
	*(int64 *) count += DatumGetInt64(slot->tts_values[0]);
	return true;
}

int64
cknn_statement_count(const CknnStatement *statement)
{
	CknnStatement counting = cknn_statement_copy(statement);
	int64 count = 0;

	counting.columns_sql = "pg_catalog.count(*)";
	counting.row_ns = 0;
	cknn_statement_group(&counting, NULL);
	cknn_statement_run(&counting, add_count, &count);
	return count;
}

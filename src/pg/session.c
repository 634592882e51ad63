/*
 * session.c
 *		Telling whether a call would read the same rows as the last one.
 *
 * That takes the same statement.  A function's own cache, fn_extra, cannot tell when
 * one ends: PL/pgSQL keeps it for a whole transaction.  So the statements that the
 * executor runs are listed here.
 *
 * It also takes the same role and settings.  The server has no hook or counter for
 * those, so we compare values.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "common/hashfn.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "pg/catalog.h"
#include "pg/compat.h"
#include "pg/guc.h"
#include "pg/session.h"

typedef struct Statement
{
	dlist_node node;
	MemoryContextCallback at_end;
	const EState *estate;
} Statement;

/* Innermost first, as a rule */
static dlist_head statements = DLIST_STATIC_INIT(statements);

static void
forget(void *statement)
{
	dlist_delete(&((Statement *) statement)->node);
}

void
cknn_running_note(const EState *estate)
{
	Statement *statement;

	/* A cursor runs again for each fetch. */
	if (cknn_running_statement(estate->es_query_cxt) == estate->es_query_cxt)
		return;
	statement = MemoryContextAlloc(estate->es_query_cxt, sizeof(Statement));
	*statement = (Statement){.at_end = {forget, statement}, .estate = estate};
	MemoryContextRegisterResetCallback(estate->es_query_cxt, &statement->at_end);
	dlist_push_head(&statements, &statement->node);
}

MemoryContext
cknn_running_statement(MemoryContext call_context)
{
	dlist_iter iter;

	if (call_context == NULL || !ActiveSnapshotSet())
		return NULL;
	dlist_foreach(iter, &statements)
	{
		const EState *estate = dlist_container(Statement, node, iter.cur)->estate;

		/* VALUES sets up each row's expressions in a child of the executor's context.
		 */
		if (estate->es_snapshot == GetActiveSnapshot() &&
			(call_context == estate->es_query_cxt ||
			 MemoryContextGetParent(call_context) == estate->es_query_cxt))
			return estate->es_query_cxt;
	}
	return NULL;
}

uint64
cknn_session_hash_for_planning(void)
{
	const bool switches[] = {
		enable_async_append,
		enable_bitmapscan,
		enable_gathermerge,
		enable_hashagg,
		enable_hashjoin,
		enable_indexonlyscan,
		enable_indexscan,
		enable_material,
		enable_mergejoin,
		enable_nestloop,
		enable_parallel_append,
		enable_partition_pruning,
		enable_seqscan,
		enable_sort,
		parallel_leader_participation,
		row_security,
	};
	const double numbers[] = {
		GetUserId(),		  cknn_probes,
		constraint_exclusion, cpu_index_tuple_cost,
		cpu_operator_cost,	  cpu_tuple_cost,
		effective_cache_size, max_parallel_workers_per_gather,
		parallel_setup_cost,  random_page_cost,
		seq_page_cost,		  work_mem,
	};
	uint64 hash = hash_bytes_extended((const uint8 *) switches, sizeof(switches), 0);

	hash = hash_bytes_extended((const uint8 *) numbers, sizeof(numbers), hash);
	return hash_bytes_extended((const uint8 *) namespace_search_path,
							   (int) strlen(namespace_search_path), hash);
}

bytea *
cknn_session_capture(void)
{
	Size nbytes = EstimateGUCStateSpace();
	bytea *settings = palloc0(VARHDRSZ + nbytes);

	SET_VARSIZE(settings, VARHDRSZ + nbytes);
	SerializeGUCState(nbytes, VARDATA(settings));
	return settings;
}

bool
cknn_session_equal(const bytea *a, const bytea *b)
{
	return VARSIZE(a) == VARSIZE(b) && memcmp(a, b, VARSIZE(a)) == 0;
}

static bool
is_users_function(Oid function, void *context)
{
	return cknn_is_users_function(function);
}

static bool
has_policy_or_users_function(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return castNode(Query, node)->hasRowSecurity ||
			   query_tree_walker((Query *) node, has_policy_or_users_function, NULL, 0);
	return check_functions_in_node(node, is_users_function, NULL) ||
		   expression_tree_walker(node, has_policy_or_users_function, NULL);
}

/* Any user's function counts, since it may be declared IMMUTABLE by mistake. */
bool
cknn_session_affects(Query *query)
{
	return has_policy_or_users_function((Node *) query, NULL) ||
		   contain_mutable_functions((Node *) query);
}

static bool
is_users_immutable_function(Oid function, void *context)
{
	return cknn_is_users_function(function) &&
		   func_volatile(function) == PROVOLATILE_IMMUTABLE;
}

static bool
has_foldable_call(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, has_foldable_call, NULL, 0);
	return (check_functions_in_node(node, is_users_immutable_function, NULL) &&
			!contain_var_clause(node)) ||
		   expression_tree_walker(node, has_foldable_call, NULL);
}

bool
cknn_session_may_be_planned_in(Query *query)
{
	return has_foldable_call((Node *) query, NULL);
}

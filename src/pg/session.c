/*
 * session.c
 *		Noticing that the role or a setting has changed.
 *
 * The server has no hook or counter for that, so we compare values.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "pg/catalog.h"
#include "pg/compat.h"
#include "pg/guc.h"
#include "pg/session.h"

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
	return function >= FirstNormalObjectId && !cknn_is_our_function(function, NULL);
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
	return is_users_function(function, NULL) &&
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

/*
 * prepared.c
 *		Statements whose plans are kept from one call to the next.
 *
 * The server's plan cache holds each plan, locks its tables, and tells when a change to
 * the catalogs has outdated it.  We then write the statement anew, because its text may
 * be outdated too, and because it must be planned under cknn_planning_steer().
 *
 * A prediction should also act on three changes that a prepared statement ignores: to
 * settings, to roles, and to the size of a table that has not been analyzed since.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_type.h"
#include "lib/ilist.h"
#include "storage/bufmgr.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/plancache.h"
#include "utils/rel.h"
#include "utils/resowner.h"
#include "utils/syscache.h"

#include "pg/compat.h"
#include "pg/guc.h"
#include "pg/prepared.h"
#include "pg/session.h"

/* Past this size, all but the last few plans to be used are dropped. */
#define MAX_CACHE_NBYTES ((Size) 16 * 1024 * 1024)
#define MIN_PLANS 4

/* Each use looks at the sizes of only this many tables, as each costs a system call. */
#define TABLES_CHECKED 4

typedef struct TableSize
{
	Oid relid;
	BlockNumber nblocks;
} TableSize;

/* What a plan is looked up by */
typedef struct Identity
{
	CknnPlanKey key;
	int nworkers;
	bool divides_queries;
	uint64 planner_settings;

	/*
	 * All the settings, or NULL if none can affect the plan.  An identity that is being
	 * looked up captures them only when a kept plan has some to compare.
	 */
	bytea *settings;
} Identity;

typedef struct CknnPlan
{
	dlist_node node;
	MemoryContext context;
	Size nbytes;
	int npins;
	bool is_stale;

	Identity identity;
	CknnStatement statement;
	CachedPlanSource *source;
	int generation; /* of the one CachedPlan that was made under our settings */
	CknnOutline outline;
	bool allows_workers;
	bool is_distributed; /* so it is planned again for each run, with its values */

	TableSize *sizes; /* when it was made */
	int ntables;
	int next_table; /* to be checked */
} CknnPlan;

/* The most recently used come first. */
static dlist_head plans = DLIST_STATIC_INIT(plans);

static bool
is_current(const CknnPlan *plan)
{
	const CachedPlan *cached = plan->source->gplan;

	return !plan->is_stale && plan->source->is_valid && cached != NULL &&
		   cached->is_valid && cached->generation == plan->generation;
}

static bool
matches(const Identity *kept, Identity *wanted)
{
	const CknnPlanKey *a = &kept->key;
	const CknnPlanKey *b = &wanted->key;

	if (a->owner != b->owner || a->write != b->write || a->variant != b->variant ||
		kept->nworkers != wanted->nworkers ||
		kept->divides_queries != wanted->divides_queries ||
		kept->planner_settings != wanted->planner_settings ||
		a->constant_nbytes != b->constant_nbytes ||
		(a->constant_nbytes > 0 &&
		 memcmp(a->constant, b->constant, a->constant_nbytes) != 0))
		return false;
	if (kept->settings == NULL)
		return true;
	if (wanted->settings == NULL)
		wanted->settings = cknn_session_capture();
	return cknn_session_equal(kept->settings, wanted->settings);
}

static BlockNumber
count_blocks(Oid relid)
{
	Relation table = try_relation_open(relid, AccessShareLock);
	BlockNumber nblocks;

	if (table == NULL)
		return InvalidBlockNumber;
	nblocks = RelationGetNumberOfBlocks(table);
	relation_close(table, NoLock);
	return nblocks;
}

/*
 * The server outdates a plan when its table is analyzed.  After a bulk load, that may
 * come too late for the choice of workers and of an index.  So a table has changed if
 * it grew or shrank by over a quarter.  Under cknn.probes, any change in any table
 * counts: the plan then affects the answer, which must be the same as a new connection
 * would get.
 */
static bool
sizes_have_changed(CknnPlan *plan)
{
	int nchecks = cknn_probes > 0 ? plan->ntables : Min(plan->ntables, TABLES_CHECKED);

	for (int i = 0; i < nchecks; i++)
	{
		TableSize then = plan->sizes[plan->next_table];
		int64 change = (int64) count_blocks(then.relid) - then.nblocks;

		plan->next_table = (plan->next_table + 1) % plan->ntables;
		if (Max(change, -change) > (cknn_probes > 0 ? 0 : then.nblocks / 4))
			return true;
	}
	return false;
}

static CknnPlan *
find(Identity *wanted)
{
	dlist_iter iter;

	if (wanted->key.owner == 0)
		return NULL;
	dlist_foreach(iter, &plans)
	{
		CknnPlan *plan = dlist_container(CknnPlan, node, iter.cur);

		if (!matches(&plan->identity, wanted) || !is_current(plan))
			continue;
		plan->is_stale |= sizes_have_changed(plan);
		if (!is_current(plan))
			return NULL;
		dlist_move_head(&plans, &plan->node);
		cknn_pin(&plan->npins);
		return plan;
	}
	return NULL;
}

static void
make_room(void)
{
	dlist_mutable_iter iter;
	Size nbytes = 0;
	int count = 0;

	dlist_foreach_modify(iter, &plans)
	{
		CknnPlan *plan = dlist_container(CknnPlan, node, iter.cur);

		if (plan->npins > 0 ||
			(is_current(plan) && plan->identity.key.owner != 0 &&
			 (count < MIN_PLANS || nbytes + plan->nbytes <= MAX_CACHE_NBYTES)))
		{
			nbytes += plan->nbytes;
			count++;
			continue;
		}
		dlist_delete(&plan->node);
		DropCachedPlan(plan->source);
		MemoryContextDelete(plan->context);
	}
}

/* Writes and analyzes the statement, and enters it as a plan not yet current. */
static CknnPlan *
enter(const Identity *identity, void *arg)
{
	const CknnPlanKey *key = &identity->key;
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "cknn plan", ALLOCSET_SMALL_SIZES);
	MemoryContext scratch = MemoryContextSwitchTo(context);
	CknnPlan *plan = palloc0(sizeof(CknnPlan));
	Query *query;

	plan->context = context;
	plan->identity = *identity;
	plan->identity.settings = NULL;
	if (key->constant_nbytes > 0)
		plan->identity.key.constant =
			memcpy(palloc(key->constant_nbytes), key->constant, key->constant_nbytes);
	key->write(&plan->statement, arg);
	plan->statement.divides_queries = identity->divides_queries;

	MemoryContextSwitchTo(scratch);
	plan->source =
		cknn_statement_analyze_for_cache(&plan->statement, identity->nworkers > 0);
	query = linitial_node(Query, plan->source->query_list);
	if (cknn_session_affects(query) || plan->source->dependsOnRLS)
	{
		MemoryContextSwitchTo(context);
		plan->identity.settings = cknn_session_capture();
		MemoryContextSwitchTo(scratch);
	}

	if (cknn_session_may_be_planned_in(query))
		plan->identity.key.owner = 0;

	SaveCachedPlan(plan->source);
	MemoryContextSetParent(context, CacheMemoryContext);
	dlist_push_head(&plans, &plan->node);
	return plan;
}

typedef struct Planning
{
	CknnPlan *plan;
	CachedPlan *cached;
} Planning;

static void
run_planner(void *arg)
{
	Planning *planning = arg;

	planning->cached =
		GetCachedPlan(planning->plan->source, NULL, CurrentResourceOwner, NULL);
}

/* Returns a pinned plan, and in *cached a reference that the caller must release. */
static CknnPlan *
make(const Identity *identity, void *arg, CachedPlan **cached)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "cknn planning",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	Planning planning;
	CknnPlan *plan;
	const Query *query;
	PlannedStmt *planned;
	ListCell *cell;

	make_room();
	plan = planning.plan = enter(identity, arg);
	MemoryContextSwitchTo(caller);
	cknn_pin(&plan->npins);

	MemoryContextSwitchTo(scratch);
	cknn_planning_steer(&plan->statement, identity->nworkers, run_planner, &planning);
	*cached = planning.cached;
	query = linitial_node(Query, plan->source->query_list);
	cknn_statement_check_functions(query);
	plan->is_distributed = cknn_shard_needs_values(query);
	plan->allows_workers =
		!plan->is_distributed && cknn_statement_allows_workers(&plan->statement, query);
	planned = linitial_node(PlannedStmt, (*cached)->stmt_list);
	plan->outline = cknn_outline(planned);
	MemoryContextSwitchTo(plan->context);
	plan->outline.ordered_indexes = list_copy(plan->outline.ordered_indexes);
	MemoryContextSwitchTo(scratch);
	plan->sizes = MemoryContextAlloc(plan->context,
									 sizeof(TableSize) * list_length(planned->rtable));
	foreach(cell, planned->rtable)
	{
		const RangeTblEntry *entry = lfirst_node(RangeTblEntry, cell);

		if (entry->rtekind == RTE_RELATION && RELKIND_HAS_TABLE_AM(entry->relkind))
			plan->sizes[plan->ntables++] =
				(TableSize){entry->relid, count_blocks(entry->relid)};
	}
	plan->nbytes = MemoryContextMemAllocated(plan->context, true) +
				   MemoryContextMemAllocated(plan->source->context, true) +
				   MemoryContextMemAllocated((*cached)->context, true);
	plan->generation = (*cached)->generation;

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return plan;
}

static Identity
identify(const CknnPlanKey *key, int nworkers, bool divides_queries)
{
	return (Identity){*key, nworkers, divides_queries,
					  cknn_session_hash_for_planning()};
}

CknnPrepared *
cknn_prepare(const CknnPlanKey *key, void *arg)
{
	Identity identity = identify(key, 0, false);
	CknnPlan *plan = find(&identity);
	CknnPrepared *prepared = palloc(sizeof(CknnPrepared));

	if (plan == NULL)
	{
		CachedPlan *cached;

		plan = make(&identity, arg, &cached);
		ReleaseCachedPlan(cached, CurrentResourceOwner);
	}
	*prepared = (CknnPrepared){.outline = plan->outline,
							   .row_ns = plan->statement.row_ns,
							   .allows_workers = plan->allows_workers,
							   .is_distributed = plan->is_distributed,
							   .reads_settings = plan->identity.settings != NULL,
							   .key = *key,
							   .arg = arg,
							   .serial = plan};
	prepared->key.constant = plan->identity.key.constant;
	return prepared;
}

int
cknn_prepared_nworkers(const CknnPrepared *prepared)
{
	return prepared->allows_workers
			   ? cknn_planning_nworkers(&prepared->outline, prepared->row_ns)
			   : 0;
}

/*
 * Locks the plan's tables, and returns the server's plan, or NULL if it is outdated.
 * Locking can deliver an invalidation.  The server then plans again, but not under our
 * settings, so that plan is refused too.
 */
static CachedPlan *
acquire(CknnPlan *plan)
{
	CachedPlan *cached;

	if (plan == NULL || !is_current(plan))
		return NULL;
	cached = GetCachedPlan(plan->source, NULL, CurrentResourceOwner, NULL);
	if (cached->generation == plan->generation && !plan->is_stale)
		return cached;
	ReleaseCachedPlan(cached, CurrentResourceOwner);
	return NULL;
}

int
cknn_prepared_run(CknnPrepared *prepared, const Datum *values, CknnReceiveRow receive,
				  void *arg)
{
	int nwanted = cknn_prepared_nworkers(prepared);
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "cknn statement", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	CknnPlan *plan = prepared->serial;
	CachedPlan *cached;
	const CknnRangePlan *ranges;
	ParamListInfo params;
	ListCell *cell;
	int nworkers = 0;

	if (nwanted > 0 || prepared->divides_queries)
	{
		Identity identity =
			identify(&prepared->key, nwanted, prepared->divides_queries);

		plan = find(&identity);
	}
	cached = acquire(plan);
	if (cached == NULL)
	{
		Identity identity =
			identify(&prepared->key, nwanted, prepared->divides_queries);

		plan = make(&identity, prepared->arg, &cached);
	}
	ranges = &plan->statement.ranges;
	if ((ranges->is_ordered || ranges->vector_paramid > 0) && !plan->outline.is_direct)
	{
		ReleaseCachedPlan(cached, CurrentResourceOwner);
		MemoryContextSwitchTo(caller);
		MemoryContextDelete(context);
		return -1;
	}

	/* Each run has its own list, as a policy or filter may run this plan too. */
	params = makeParamList(plan->statement.params->numParams);
	memcpy(params->params, plan->statement.params->params,
		   sizeof(ParamExternData) * params->numParams);
	foreach(cell, plan->statement.bound_later)
	{
		params->params[lfirst_int(cell)].value = values[foreach_current_index(cell)];
		params->params[lfirst_int(cell)].isnull = false;
	}
	if (ranges->paramid > 0)
		params->params[ranges->paramid - 1] =
			(ParamExternData){PointerGetDatum(prepared->read_by), .ptype = BYTEAOID};
	if (ranges->vector_paramid > 0)
		params->params[ranges->vector_paramid - 1] = (ParamExternData){
			PointerGetDatum(prepared->vector), .ptype = cknn_vector_type()};

	if (plan->is_distributed)
		cknn_statement_distribute(&plan->statement, linitial(plan->source->query_list),
								  params, receive, arg);
	else
		nworkers = cknn_statement_execute(&plan->statement, plan->source->query_string,
										  linitial_node(PlannedStmt, cached->stmt_list),
										  params, receive, arg);
	ReleaseCachedPlan(cached, CurrentResourceOwner);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return nworkers;
}

/* Callbacks only mark plans, since they can run in the middle of anything. */
static void
forget_owner(void *owner)
{
	dlist_iter iter;

	dlist_foreach(iter, &plans)
	{
		CknnPlan *plan = dlist_container(CknnPlan, node, iter.cur);

		plan->is_stale |=
			owner == NULL || plan->identity.key.owner == *(uint64 *) owner;
	}
}

uint64
cknn_prepared_new_owner(void)
{
	static uint64 nowners = 0;
	MemoryContextCallback *callback = palloc(sizeof(MemoryContextCallback));
	uint64 *owner = palloc(sizeof(uint64));

	*owner = ++nowners;
	*callback = (MemoryContextCallback){.func = forget_owner, .arg = owner};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, callback);
	return *owner;
}

static void
forget_all(Datum arg, int cache_id, uint32 hash)
{
	forget_owner(NULL);
}

/* A role's attributes, its memberships and the database's owner decide its policies. */
void
cknn_prepared_init(void)
{
	CacheRegisterSyscacheCallback(AUTHOID, forget_all, (Datum) 0);
	CacheRegisterSyscacheCallback(AUTHMEMROLEMEM, forget_all, (Datum) 0);
	CacheRegisterSyscacheCallback(DATABASEOID, forget_all, (Datum) 0);
}

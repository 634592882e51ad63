/*
 * handler.c
 *		What the server is told about the access method: abilities, options and costs.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/reloptions.h"
#include "access/xlog.h"
#include "catalog/pg_amop.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_opclass.h"
#include "commands/defrem.h"
#include "commands/vacuum.h"
#include "nodes/pathnodes.h"
#include "optimizer/optimizer.h"
#include "storage/lmgr.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"
#include "utils/spccache.h"
#include "utils/syscache.h"

#include "index/directory.h"
#include "index/index.h"
#include "index/key.h"
#include "pg/catalog.h"
#include "pg/guc.h"

/* The planner's guess at the share of the clusters that an exact search reads */
#define EXACT_SHARE 0.5

/* Far above any disabled path's cost.  Infinity would make a LIMIT's cost NaN. */
#define NEVER_COST 1e100

static relopt_kind options_kind;

/*
 * Nearly all of the work comes before the first row.  The planner does not count the
 * TOAST pages that a sequential scan reads, which outnumber ours four to one, so ours
 * are counted as at most half of the heap's.
 */
static void
estimate_cost(PlannerInfo *root, IndexPath *path, double loop_count, Cost *startup_cost,
			  Cost *total_cost, Selectivity *selectivity, double *correlation,
			  double *npages)
{
	IndexOptInfo *info = path->indexinfo;
	double nclusters = 1;
	double random_cost;
	double sequential_cost;
	double share = EXACT_SHARE;
	bool is_incomplete = false;
	Cost reading;

	if (!info->hypothetical)
	{
		Relation index = index_open(info->indexoid, NoLock);
		CknnMeta meta = cknn_meta_read(index, NULL);

		nclusters = Max(meta.nclusters, 1);
		is_incomplete = meta.is_incomplete;
		index_close(index, NoLock);
	}
	get_tablespace_page_costs(info->reltablespace, &random_cost, &sequential_cost);
	*npages = Min(info->pages, info->rel->pages / 2.0 + 1);
	*selectivity = info->rel->tuples > 0 ? Min(info->tuples / info->rel->tuples, 1) : 1;
	*correlation = 0;

	/* limit_tuples is set when nothing but a LIMIT consumes the order: see probes.c. */
	if (cknn_probes > 0 && root->limit_tuples > 0 && root->parse->rowMarks == NIL)
		share = Min(cknn_probes / nclusters, share);
	share = Max(share, 1 / nclusters);
	reading = *npages * sequential_cost + info->tuples * cpu_operator_cost;
	*startup_cost = index_other_operands_eval_cost(root, path->indexorderbys) +
					nclusters * cpu_operator_cost + random_cost + share * reading;
	*total_cost =
		*startup_cost + (1 - share) * reading + info->tuples * cpu_index_tuple_cost;

	if (path->indexorderbys == NIL || is_incomplete)
	{
		*startup_cost = *total_cost = NEVER_COST;
		cknn_disable_path(&path->path);
	}
}

static bytea *
parse_options(Datum options, bool validate)
{
	static const relopt_parse_elt table[] = {
		{"clusters", RELOPT_TYPE_INT, offsetof(CknnIndexOptions, nclusters)},
		{"reorganize", RELOPT_TYPE_BOOL, offsetof(CknnIndexOptions, may_reorganize)},
	};

	return build_reloptions(options, validate, options_kind, sizeof(CknnIndexOptions),
							table, lengthof(table));
}

/* A family has one operator, our own for its strategy, and it is for ordering. */
static bool
validate_class(Oid opclass)
{
	CatCList *members = SearchSysCacheList1(
		AMOPSTRATEGY, ObjectIdGetDatum(get_opclass_family(opclass)));
	bool is_valid = members->n_members == 1;

	if (is_valid)
	{
		Form_pg_amop member = (Form_pg_amop) GETSTRUCT(&members->members[0]->tuple);

		static const char *const functions[2][2] = {
			{"cknn_euclidean_distance", "cknn_cosine_distance"},
			{"cknn_input_euclidean", "cknn_input_cosine"}};

		is_valid = member->amoppurpose == AMOP_ORDER &&
				   cknn_is_our_function(
					   get_opcode(member->amopopr),
					   functions[member->amoplefttype == cknn_input_type()]
								[member->amopstrategy == CKNN_COSINE_STRATEGY]);
	}
	ReleaseSysCacheList(members);
	return is_valid;
}

/* The server works out every other property from the routine's flags. */
static bool
get_property(Oid index, int attno, IndexAMProperty property, const char *name,
			 bool *result, bool *isnull)
{
	if (property != AMPROP_DISTANCE_ORDERABLE || attno == 0)
		return false;
	*result = true;
	return true;
}

PG_FUNCTION_INFO_V1(cknn_index_handler);
Datum
cknn_index_handler(PG_FUNCTION_ARGS)
{
	IndexAmRoutine *routine = makeNode(IndexAmRoutine);

	routine->amstrategies = CKNN_COSINE_STRATEGY;
	routine->amcanorderbyop = true;
	routine->amoptionalkey = true;
	routine->amparallelvacuumoptions = VACUUM_OPTION_PARALLEL_BULKDEL;

	routine->ambuild = cknn_index_build;
	routine->ambuildempty = cknn_index_build_empty;
	routine->ambuildphasename = cknn_index_phase_name;
	routine->aminsert = cknn_index_insert;
	routine->ambulkdelete = cknn_index_bulk_delete;
	routine->amvacuumcleanup = cknn_index_vacuum_cleanup;
	routine->amcostestimate = estimate_cost;
	routine->amoptions = parse_options;
	routine->amproperty = get_property;
	routine->amvalidate = validate_class;
	routine->ambeginscan = cknn_index_begin_scan;
	routine->amrescan = cknn_index_rescan;
	routine->amgettuple = cknn_index_get_tuple;
	routine->amendscan = cknn_index_end_scan;
	PG_RETURN_POINTER(routine);
}

bool
cknn_is_our_index(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Oid method;

	if (!HeapTupleIsValid(tuple))
		return false;
	method = ((Form_pg_class) GETSTRUCT(tuple))->relam;
	ReleaseSysCache(tuple);
	return method == get_index_am_oid("cknn", false);
}

/* It waits for no lock, and takes a part that is being rebuilt to be usable. */
bool
cknn_index_is_usable(Oid relid)
{
	bool is_usable = get_index_isvalid(relid);
	ListCell *cell;

	foreach(cell, find_all_inheritors(relid, NoLock, NULL))
	{
		Relation index;

		if (!is_usable ||
			!ConditionalLockRelationOid(lfirst_oid(cell), AccessShareLock))
			continue;
		index = try_relation_open(lfirst_oid(cell), NoLock);
		if (index != NULL && index->rd_rel->relkind == RELKIND_INDEX &&
			!RELATION_IS_OTHER_TEMP(index) &&
			(RelationIsPermanent(index) || !RecoveryInProgress()) &&
			cknn_key_applies_fit(index))
			is_usable = !cknn_meta_read(index, NULL).is_incomplete;
		if (index != NULL)
			relation_close(index, NoLock);
		UnlockRelationOid(lfirst_oid(cell), AccessShareLock);
	}
	return is_usable;
}

/* This reads no catalog, so hooks may call it in any database. */
bool
cknn_plans_our_index(const IndexOptInfo *info)
{
	return (amcostestimate_function) info->amcostestimate == estimate_cost;
}

void
cknn_index_init(void)
{
	options_kind = add_reloption_kind();
	add_int_reloption(options_kind, "clusters",
					  "Number of clusters; 0 chooses by the number of rows", 0, 0,
					  CKNN_MAX_CLUSTERS, AccessExclusiveLock);
	add_bool_reloption(options_kind, "reorganize", "Lets VACUUM choose new clusters",
					   true, ShareUpdateExclusiveLock);
}

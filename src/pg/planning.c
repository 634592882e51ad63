/*
 * planning.c
 *		Steering the planner, and deciding on parallel workers.
 *
 * The planner cannot judge parallelism for us, as it sees neither TOAST nor the work
 * inside our functions.  So we decide from the serial plan, and if workers would pay,
 * plan again with their costs set to zero.
 */
#include "postgres.h"

#include <unistd.h>

#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/guc.h"

#include "pg/guc.h"
#include "pg/planning.h"

/* Workers are used if the serial plan costs this many times parallel_setup_cost. */
#define PAYBACK_FACTOR 15

static const CknnStatement *being_planned = NULL;

/* Each process finds its own top k, so more of them than CPUs only add work. */
int
cknn_planning_most_workers(void)
{
	static long ncpus = 0;

	if (parallel_setup_cost == 0)
		return max_parallel_workers_per_gather;
	if (ncpus == 0)
		ncpus = sysconf(_SC_NPROCESSORS_ONLN);
	return (int) Min(max_parallel_workers_per_gather,
					 Max(ncpus - parallel_leader_participation, 1));
}

int
cknn_planning_nworkers(const CknnOutline *serial, double row_ns)
{
	double serial_ns = serial->cost * CKNN_COST_UNIT_NS + serial->nrows * row_ns;

	if (serial_ns <= PAYBACK_FACTOR * parallel_setup_cost * CKNN_COST_UNIT_NS)
		return 0;
	return cknn_planning_most_workers();
}

double
cknn_planning_shared_ns(double serial_ns, int nworkers)
{
	if (nworkers == 0)
		return serial_ns;
	return parallel_setup_cost * CKNN_COST_UNIT_NS +
		   serial_ns / (nworkers + parallel_leader_participation);
}

void
cknn_planning_steer(const CknnStatement *statement, bool in_parallel,
					void (*plan)(void *arg), void *arg)
{
	const CknnStatement *outer = being_planned;
	int nest_level = NewGUCNestLevel();

	Assert(!(in_parallel && statement->is_sharded));
	cknn_guc_override("jit", "off");
	cknn_guc_override("enable_partitionwise_aggregate",
					  statement->is_sharded ? "on" : "off");
	if (in_parallel)
	{
		cknn_guc_override("max_parallel_workers_per_gather",
						  psprintf("%d", cknn_planning_most_workers()));
		cknn_guc_override("parallel_setup_cost", "0");
		cknn_guc_override("parallel_tuple_cost", "0");
		cknn_guc_override("min_parallel_table_scan_size", "0");
		cknn_guc_override("min_parallel_index_scan_size", "0");
	}

	being_planned = statement;
	PG_TRY();
	{
		plan(arg);
	}
	PG_FINALLY();
	{
		being_planned = outer;
	}
	PG_END_TRY();
	AtEOXact_GUC(true, nest_level);
}

/* The planner may run a user's function, which may plan a statement of its own. */
const CknnStatement *
cknn_planning_statement(const char *text)
{
	if (being_planned == NULL || text == NULL ||
		strcmp(text, being_planned->sql.data) != 0)
		return NULL;
	return being_planned;
}

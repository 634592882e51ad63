/*
 * cknn.c
 *		Loading the module.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "index/index.h"
#include "kernel/kernel.h"
#include "pg/catalog.h"
#include "pg/guc.h"
#include "pg/planning.h"
#include "pg/prepared.h"
#include "pg/running.h"
#include "search/outer_query.h"
#include "search/predictor.h"
#include "shard/remote_index.h"
#include "shard/remote_plan.h"
#include "type/projection.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	cknn_guc_init();
	cknn_catalog_init();
	cknn_planning_init();
	cknn_prepared_init();
	cknn_projection_cache_init();
	cknn_index_init();
	cknn_predictor_cache_init();
	cknn_running_init();
	cknn_outer_query_init();
	cknn_shard_index_init();
	cknn_shard_plan_init();

	/* Backends and workers then inherit it, and need not each load it. */
	if (process_shared_preload_libraries_in_progress)
		cknn_blas_load();
}

/*
 * shards.h
 *		Tables whose rows are on other servers.
 */
#ifndef CKNN_SHARDS_H
#define CKNN_SHARDS_H

#include "nodes/params.h"
#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"

#include "server/names.h"

/* NULL unless the relation is partitioned by LIST on a plain column */
extern CknnColumn *cknn_list_partition_key(Relation rel);

/* Whether it, or any of its partitions, is a foreign table */
extern bool cknn_has_foreign_rows(Oid relid);

/* pg_plan_query(), but fetching rows from another server is the last resort. */
extern PlannedStmt *cknn_plan_for_shards(Query *query, const char *sql,
										 ParamListInfo params);

/* What a plan asks of other servers.  The lists are of their OIDs. */
typedef struct CknnRemoteWork
{
	List *sending_rows;
	List *aggregating;
	List *waited_for; /* of those that aggregate, the ones that go one at a time */
} CknnRemoteWork;

extern CknnRemoteWork cknn_remote_work(const Plan *plan);

/*
 * Whether postgres_fdw will mention the type to the server.  If not, gives its
 * extension or NULL.
 */
extern bool cknn_server_knows_type(Oid server, Oid type, char **extension);

extern void cknn_shards_init(void);

#endif

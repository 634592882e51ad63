/*
 * shard.h
 *		Citus and postgres_fdw, as the rest of cknn sees them.
 *
 * Any folder from pg/ on may include this header, and no other of this folder.  Callers
 * ask what a source's shards can do, and leave each engine's ways to the functions
 * here.
 */
#ifndef CKNN_SHARD_H
#define CKNN_SHARD_H

#include "fmgr.h"
#include "lib/stringinfo.h"
#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"

#include "pg/catalog.h"

struct CknnModel;
struct CknnSummary;

/* tables.c: where a table's rows are */

typedef struct CknnShards
{
	int count; /* 0 if all the rows are here */

	/*
	 * DDL here is repeated on the shards, so they have our types, collations and
	 * indexes.  It cannot set a column's storage, nor name a function that is new.
	 */
	bool are_managed;

	/* They are only declared here, and anything may differ on them. */
	bool are_declared;
	bool lack_extension; /* some are sent no call of ours */
} CknnShards;

/* For a table with its partitions.  The first adds to what is there. */
extern void cknn_shards_add(CknnShards *shards, Oid relid);
extern CknnShards cknn_shards_of(Oid relid);

/* NULL unless the relation is partitioned by LIST on a plain column */
extern CknnColumn *cknn_shard_list_key(Oid relid);

/* The column by which managed shards divide the rows, or NULL */
extern CknnColumn *cknn_shard_distribution_key(Oid relid);

/*
 * The column that a statement must group by, if its aggregates are to run on the
 * shards; or NULL
 */
extern CknnColumn *cknn_shard_grouping_key(Oid relid);

/*
 * Whether postgres_fdw will send expressions of this type to the server.  Sets
 * *extension to the name of the type's extension, or to NULL.
 */
extern bool cknn_shard_knows_type(Oid server, Oid type, char **extension);

/* Whether the rewritten query must be planned for each run, with its values */
extern bool cknn_shard_needs_values(const Query *query);

/*
 * Until the caller's NewGUCNestLevel() ends, values reach the shards exactly, whatever
 * their settings.  Unless with_ddl, commands do not reach them at all.
 */
extern void cknn_shard_prepare_session(bool with_ddl);

/*
 * A command that has a source's managed shards keep copies of a table, or NULL if none
 * is needed
 */
extern const char *cknn_shard_share_sql(Oid source, Oid table);
extern bool cknn_shard_is_shared(Oid table);

/* Whether every one of the shards, if there are any, can read such a copy now */
extern bool cknn_shards_can_read(CknnShards shards, Oid table);

/*
 * Until the caller's NewGUCNestLevel() ends, an index on the source can name that
 * table.
 */
extern void cknn_shard_prepare_index(Oid source, Oid table);

/* This server's copy of a shared table, or else the table itself */
extern Oid cknn_shard_local_copy(Oid table);

/* Whether the shards have a copy of the view, which replacing it must then update */
extern bool cknn_shard_has_view(Oid view);

/*
 * An error context for statements that reach shards.  The first says what to do about a
 * shard of another version.  The second takes a list of the CknnColumns that are
 * compared, since a shard that has one as another type can fail to parse the statement.
 */
extern void cknn_shard_version_callback(void *unused);
extern void cknn_shard_types_callback(void *columns);

/* collect.c: aggregating rows of any shape, in a form that Citus can distribute */

/*
 * In cknn_collect(f(...)), f is cknn_offer_row or cknn_offer_value.  The result is what
 * its collector wrote, or several such pieces joined, one from each process.
 */
typedef struct CknnCollector
{
	/*
	 * Returns a new state.  fcinfo is the aggregate's call, and the other two are f's
	 * arguments and their values in the first row.
	 */
	void *(*begin)(FunctionCallInfo fcinfo, const List *expressions,
				   const NullableDatum *args);
	void (*add)(void *state, const NullableDatum *args); /* every row, the first too */
	void (*end)(void *state, StringInfo out);
} CknnCollector;

/* The body of f: passes f's arguments to cknn_collect(), and returns f's result. */
extern Datum cknn_offer(FunctionCallInfo fcinfo, const CknnCollector *collector);

/* The aggregate's last argument if that is a call of f, and otherwise NULL */
extern const FuncExpr *cknn_offering_call(const Aggref *aggregate);

/* Raises an error unless this is a call of a plain aggregate. */
extern MemoryContext cknn_aggregate_context(FunctionCallInfo fcinfo);

/* The search aggregate, in a form that runs on the shards or else stays here */
extern char *cknn_shard_search_sql(CknnShards shards, bool on_shards,
								   const char *arguments_sql);

/* signature.c: whether two servers treat a column's values alike */

/* A string for each CknnColumn, of which the last is the target */
extern List *cknn_signatures(const List *columns);

/* Whether a shard's values can cross to a column so declared */
extern bool cknn_signature_accepts(const char *declared, const char *actual);

/* summary.c: fitting without fetching rows */

/*
 * Fills a list of CknnSummary.  others_sql selects the target and the id.  Returns
 * false if the rows must be read here instead.
 */
extern bool cknn_summarize_on_shards(const struct CknnModel *model, List *summaries,
									 const char *others_sql);

/* Merges what shards sent.  False if one has another byte order or encoding. */
extern bool cknn_summary_receive(struct CknnSummary *summary, const bytea *pieces);

/* plan.c: for the planner's hooks */

/* On a coordinator: steers the planner to aggregate on the shards. */
extern void cknn_shard_penalize_fetching(RelOptInfo *rel);

/* On a shard: these act only on a statement that a coordinator has sent. */
extern void cknn_shard_plan_scan(PlannerInfo *root, RelOptInfo *rel,
								 const RangeTblEntry *rte);
extern void cknn_shard_plan_aggregate(PlannerInfo *root, RelOptInfo *grouped);

#endif

/*
 * statement.h
 *		Building a SELECT and running it, in parallel workers if they would pay.
 */
#ifndef CKNN_STATEMENT_H
#define CKNN_STATEMENT_H

#include "executor/tuptable.h"
#include "lib/stringinfo.h"
#include "nodes/params.h"
#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"
#include "utils/plancache.h"

#include "shard/shard.h"

/* Stands for a statement's filter in its text */
#define CKNN_FILTER_SQL "$0"

/* The plan nodes of index/range_scan.c and index/entry_scan.c */
#define CKNN_RANGE_NODE "cknn ranges"
#define CKNN_ENTRY_NODE "cknn entries"

/* Makes a search read its tables through indexes, by one of those nodes */
typedef struct CknnRangePlan
{
	List *indexes;		/* OIDs */
	bool is_ordered;	/* by the second */
	int paramid;		/* of the CknnRangeQueries or CknnEntryScan */
	int vector_paramid; /* of a cvector that the first fills for each row, or 0 */

	/* Estimates, for all the tables together; 0 if every row is read */
	double nrows;
	double total_ns;
} CknnRangePlan;

/* A SELECT on one relation.  Its text has no FROM clause. */
typedef struct CknnStatement
{
	const char *columns_sql;
	StringInfoData sql; /* the clauses after those columns */
	ParamListInfo params;
	List *bound_later; /* positions in params */
	Oid relid;
	const Node *filter; /* on the relation as range table entry 1; may be NULL */

	/* The role must be able to read these CknnColumns too, as if through the view. */
	List *columns;
	Oid view; /* may be InvalidOid */
	List *view_columns;

	/*
	 * Rows with NULL in one of these result columns, from 0, are not received.  WHERE
	 * cannot ensure that, since a view may compute a column anew for each use.
	 */
	const Bitmapset *required;

	/* Work for each row that the planner cannot see, in nanoseconds */
	double row_ns;

	/* If not 0, only this share of the table's pages is read, as the seed picks them.
	 */
	double page_share;
	int64 page_seed;

	CknnRangePlan ranges; /* it has no indexes in most statements */

	bool omits_pipeline;  /* its shards may have been sent that before: see row_vector.c
						   */
	bool divides_queries; /* its search aggregate is to be replaced: see
							 search/division_node.c */
	bool is_serial;		  /* it must not use workers */
	bool is_sharded;	  /* aggregate on other servers where possible */
} CknnStatement;

/* The relation's place in the range table, which is after the view */
static inline Index
cknn_statement_rtindex(const CknnStatement *statement)
{
	return OidIsValid(statement->view) ? 2 : 1;
}

/*
 * Takes one row, and returns false to stop the statement.  The slot, and whatever the
 * function allocates, last only until it returns.
 */
typedef bool (*CknnReceiveRow)(TupleTableSlot *slot, void *arg);

/* statement.c */

extern void cknn_statement_init(CknnStatement *statement, Oid relid);

/* Starts the text.  Further conditions can follow, each after AND. */
extern void cknn_statement_select(CknnStatement *statement, const char *columns_sql,
								  const char *condition_sql);

/* Returns the parameter's SQL, such as "$1". */
extern char *cknn_statement_bind_pointer(CknnStatement *statement, Oid type,
										 const void *value);

/* The same for a value that each run supplies; see prepared.h */
extern char *cknn_statement_bind_later(CknnStatement *statement, Oid type);

/*
 * This value is built into the plan.  So the planner can prune partitions by it, but
 * workers get it as text.
 */
extern char *cknn_statement_bind_constant(CknnStatement *statement, Oid type,
										  Datum value);

/*
 * Sets ranges, with parameters that each run supplies.  Returns the vector's SQL, if
 * any.
 */
extern char *cknn_statement_read_by(CknnStatement *statement, CknnRangePlan ranges,
									bool with_vectors);

/* Appends a condition that the column equals a parameter of its base type. */
extern void cknn_statement_equate(CknnStatement *statement, const CknnColumn *column,
								  const char *value_sql);

extern bool cknn_statement_allows_workers(const CknnStatement *statement,
										  const Query *query);

/*
 * These two take a statement that has all its conditions.  The first appends GROUP BY,
 * if there are keys; keys_sql may be NULL.  It adds any key that shards need in order
 * to aggregate, and returns true if so: one group may then come in several rows.
 */
extern bool cknn_statement_group(CknnStatement *statement, const char *keys_sql);

/* Selects each distinct row once, followed by its count.  ORDER BY can follow. */
extern void cknn_statement_count_each(CknnStatement *statement);

/* Clauses can be appended to the copy alone.  It shares the parameters. */
extern CknnStatement cknn_statement_copy(const CknnStatement *statement);

extern char *cknn_statement_text(const CknnStatement *statement);

/*
 * Returns the query as the rewriter leaves it.  If source is not NULL, it is given an
 * unfinished entry for the plan cache.
 */
extern Query *cknn_statement_analyze(const CknnStatement *statement,
									 CachedPlanSource **source);

/* Returns that entry, finished.  The statement must outlive the result. */
extern CachedPlanSource *cknn_statement_analyze_for_cache(CknnStatement *statement,
														  bool in_parallel);

/* Raises an error if the query calls a function that only looks like one of ours. */
extern void cknn_statement_check_functions(const Query *query);

/* run.c */

/* Plans and runs it under the active snapshot.  Returns the workers launched. */
extern int cknn_statement_run(CknnStatement *statement, CknnReceiveRow receive,
							  void *arg);

/* Counts the rows that the statement would return, and leaves it unchanged. */
extern int64 cknn_statement_count(const CknnStatement *statement);

/* Runs a query that cknn_shard_needs_values(). */
extern void cknn_statement_distribute(const CknnStatement *statement,
									  const Query *query, ParamListInfo params,
									  CknnReceiveRow receive, void *arg);

/* Runs a plan that has been made. */
extern int cknn_statement_execute(const CknnStatement *statement, const char *text,
								  PlannedStmt *planned, ParamListInfo params,
								  CknnReceiveRow receive, void *arg);

#endif

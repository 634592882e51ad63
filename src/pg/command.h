/*
 * command.h
 *		Running commands, such as CREATE VIEW, with the caller's privileges.
 */
#ifndef CKNN_COMMAND_H
#define CKNN_COMMAND_H

#include "nodes/primnodes.h"
#include "utils/snapshot.h"

/* on_shards lets managed shards repeat it.  sql may be NULL, for nothing. */
extern void cknn_execute(const char *sql, bool on_shards);

/* The commands that a query returns, joined; or NULL if there are none */
extern char *cknn_gather_commands(const char *query);

/* The first column of the first row, as text; NULL if it is NULL or there is none. */
extern char *cknn_execute_scalar(const char *sql);

/*
 * Checks that the relation can be created, fixes its schema, and returns its name as
 * SQL.  If the name is taken, the hint offers remedy only for a relation of the same
 * kind as the new one: any other may hold the user's data.
 */
extern char *cknn_place_relation(RangeVar *name, bool (*is_same_kind)(Oid relid),
								 const char *remedy);

extern void cknn_require_creation(Oid schema);
extern void cknn_require_ownership(Oid relid);

/*
 * Pushes a copy of the snapshot that also sees what the statement's earlier calls did,
 * such as rewriting a table.
 */
extern void cknn_push_snapshot(Snapshot snapshot);

/*
 * Calls action in a subtransaction, and returns the error that it raised, or NULL.  The
 * subtransaction is kept if *keep is true once action returns; by the second, always.
 */
extern ErrorData *cknn_subtransaction(void (*action)(void *arg), void *arg,
									  const bool *keep);
extern ErrorData *cknn_attempt(void (*action)(void *arg), void *arg);

/*
 * The same for an action that only reads.  The subtransaction is always rolled back,
 * which releases its locks.  A cancel, a deadlock or a lock timeout says nothing about
 * the objects that were read, so those errors are raised again.
 */
extern ErrorData *cknn_peek(void (*action)(void *arg), void *arg);

#endif

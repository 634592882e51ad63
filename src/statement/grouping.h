/*
 * grouping.h
 *		Grouping and counting rows on the servers that hold them.
 *
 * Each of these takes a statement from cknn_statement_select(), with all its
 * conditions.
 */
#ifndef CKNN_GROUPING_H
#define CKNN_GROUPING_H

#include "statement/statement.h"

/*
 * Appends GROUP BY, if there are keys.  postgres_fdw aggregates on a shard only if that
 * clause has the partition key.  Returns true if this added it, so that a group may
 * come in several rows.
 */
extern bool cknn_statement_group(CknnStatement *statement, const char *keys_sql);

/* Makes it give each distinct row once, with a count.  ORDER BY can follow. */
extern void cknn_statement_count_each(CknnStatement *statement);

/* The number of rows that it would give.  It can still be added to, and run. */
extern int64 cknn_statement_count(const CknnStatement *statement);

#endif

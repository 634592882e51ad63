/*
 * grouping.h
 *		Grouping and counting rows on the servers that hold them.
 *
 * Each of these takes a statement from cknn_statement_select(), with all its
 * conditions.
 */
#ifndef CKNN_GROUPING_H
#define CKNN_GROUPING_H

#include "pg/statement.h"

/*
 * Appends GROUP BY, if there are keys; keys_sql may be NULL.  postgres_fdw aggregates
 * on a shard only when grouping by the partition key, so that key is added for a table
 * with foreign partitions.  Returns true in that case: one group may then come in
 * several rows.
 */
extern bool cknn_statement_group(CknnStatement *statement, const char *keys_sql);

/*
 * Makes the statement return each distinct row once, followed by its count.  ORDER BY
 * can be appended.
 */
extern void cknn_statement_count_each(CknnStatement *statement);

/* Counts the rows that the statement would return, and leaves it unchanged. */
extern int64 cknn_statement_count(const CknnStatement *statement);

#endif

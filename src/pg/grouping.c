/*
 * grouping.c
 *		Grouping and counting rows on the servers that hold them.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_class.h"
#include "utils/lsyscache.h"

#include "pg/grouping.h"

#define COUNT_SQL "pg_catalog.count(*)"

/* NULL unless the relation has foreign partitions, by LIST */
static const char *
shard_key_sql(Oid relid)
{
	Relation rel = relation_open(relid, AccessShareLock);
	const CknnColumn *key = cknn_list_partition_key(rel);

	relation_close(rel, NoLock);
	return key != NULL && cknn_has_foreign_rows(relid) ? cknn_column_sql(key) : NULL;
}

bool
cknn_statement_group(CknnStatement *statement, const char *keys_sql)
{
	const char *shard_sql = shard_key_sql(statement->relid);

	statement->is_sharded =
		shard_sql != NULL || get_rel_relkind(statement->relid) == RELKIND_FOREIGN_TABLE;
	if (shard_sql != NULL)
		keys_sql =
			keys_sql != NULL ? psprintf("%s, %s", keys_sql, shard_sql) : shard_sql;
	if (keys_sql != NULL)
		appendStringInfo(&statement->sql, " GROUP BY %s", keys_sql);
	return shard_sql != NULL;
}

static void
replace_columns(CknnStatement *statement, const char *columns_sql)
{
	const char *clauses =
		statement->sql.data + strlen("SELECT ") + strlen(statement->columns_sql);

	initStringInfo(&statement->sql);
	appendStringInfo(&statement->sql, "SELECT %s%s", columns_sql, clauses);
	statement->columns_sql = columns_sql;
}

/* Our statements cannot select FROM a subquery, so a window adds the shards' counts. */
void
cknn_statement_count_each(CknnStatement *statement)
{
	const char *keys = statement->columns_sql;

	if (cknn_statement_group(statement, keys))
		replace_columns(statement, psprintf("DISTINCT %s, pg_catalog.sum(" COUNT_SQL
											") OVER (PARTITION BY %s)::pg_catalog.int8",
											keys, keys));
	else
		replace_columns(statement, psprintf("%s, " COUNT_SQL, keys));
}

static bool
add_count(TupleTableSlot *slot, void *count)
{
	*(int64 *) count += DatumGetInt64(slot->tts_values[0]);
	return true;
}

int64
cknn_statement_count(const CknnStatement *statement)
{
	CknnStatement counting = *statement;
	int64 count = 0;

	replace_columns(&counting, COUNT_SQL);
	counting.row_ns = 0;
	cknn_statement_group(&counting, NULL);
	cknn_statement_run(&counting, add_count, &count);
	return count;
}

/*
 * statement.c
 *		Building a SELECT and binding its parameters.
 */
#include "postgres.h"

#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "pg/catalog.h"
#include "pg/hazard.h"
#include "pg/statement.h"

void
cknn_statement_init(CknnStatement *statement, Oid relid)
{
	cknn_require_update();
	*statement =
		(CknnStatement){.params = makeParamList(CKNN_MAX_PARAMS), .relid = relid};
	statement->params->numParams = 0;
	initStringInfo(&statement->sql);
}

void
cknn_statement_select(CknnStatement *statement, const char *columns_sql,
					  const char *condition_sql)
{
	Assert(statement->sql.len == 0);
	statement->columns_sql = columns_sql;
	appendStringInfo(&statement->sql, "SELECT %s WHERE %s", columns_sql, condition_sql);
}

static char *
bind_value(CknnStatement *statement, Oid type, Datum value, bool isnull)
{
	ParamListInfo params = statement->params;

	if (params->numParams == CKNN_MAX_PARAMS)
		elog(ERROR, "statement has too many parameters");
	params->params[params->numParams++] =
		(ParamExternData){.value = value, .isnull = isnull, .ptype = type};
	return psprintf("$%d", params->numParams);
}

char *
cknn_statement_bind_pointer(CknnStatement *statement, Oid type, const void *value)
{
	return bind_value(statement, type, PointerGetDatum(value), value == NULL);
}

char *
cknn_statement_bind_later(CknnStatement *statement, Oid type)
{
	statement->bound_later =
		lappend_int(statement->bound_later, statement->params->numParams);
	return bind_value(statement, type, (Datum) 0, true);
}

char *
cknn_statement_bind_constant(CknnStatement *statement, Oid type, Datum value)
{
	char *sql = bind_value(
		statement, type, datumCopy(value, get_typbyval(type), get_typlen(type)), false);

	statement->params->params[statement->params->numParams - 1].pflags =
		PARAM_FLAG_CONST;
	return sql;
}

void
cknn_statement_equate(CknnStatement *statement, const CknnColumn *column,
					  const char *value_sql)
{
	appendStringInfo(&statement->sql, " AND %s %s %s", cknn_column_base_sql(column),
					 cknn_equality_sql(getBaseType(column->type)), value_sql);
}

bool
cknn_statement_allows_workers(const CknnStatement *statement, const Query *query)
{
	return !statement->is_serial && !statement->is_sharded &&
		   !cknn_hazard_in_select_list(query);
}

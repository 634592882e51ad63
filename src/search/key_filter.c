/*
 * key_filter.c
 *		Conditions that keep the rows with certain ids or scopes.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "pg/catalog.h"
#include "search/key_filter.h"

/* What planning a list may take, and what each value takes for each table */
#define MAX_PLANNING_NBYTES (12.0 * 1024 * 1024)
#define VALUE_NBYTES 300
#define VALUE_COPIES 4

int
cknn_key_filter_limit(const CknnPredictor *predictor, CknnValues wanted)
{
	const CknnColumn *key = predictor->model->shard;
	bool prunes = key != NULL && key->attnum == wanted.column->attnum &&
				  !predictor->layout.has_subpartitions;
	double nbytes = 0;

	for (int i = 0; i < wanted.count; i++)
	{
		int ntables = list_length(predictor->layout.relations);

		nbytes +=
			VALUE_NBYTES + VALUE_COPIES * (double) datumGetSize(wanted.values[i],
																wanted.field->by_value,
																wanted.field->length);
		if (nbytes * (prunes ? Min(ntables, i + 1) : ntables) > MAX_PLANNING_NBYTES)
			return Max(i, 1);
	}
	return wanted.count;
}

Oid
cknn_key_filter_array_type(const CknnColumn *column)
{
	return get_array_type(getBaseType(column->type));
}

Datum
cknn_key_filter_array(CknnValues wanted)
{
	return PointerGetDatum(
		cknn_make_array(wanted.field->type, wanted.values, wanted.count));
}

static char *
bind_array(CknnStatement *statement, CknnValues wanted)
{
	return cknn_statement_bind_constant(statement,
										cknn_key_filter_array_type(wanted.column),
										cknn_key_filter_array(wanted));
}

void
cknn_key_filter_list(CknnStatement *statement, CknnValues wanted)
{
	Assert(wanted.count > 0);
	if (wanted.count == 1)
		cknn_statement_equate(statement, wanted.column,
							  cknn_statement_bind_constant(
								  statement, wanted.field->type, wanted.values[0]));
	else if (OidIsValid(cknn_key_filter_array_type(wanted.column)))
		cknn_statement_equate(statement, wanted.column,
							  psprintf("ANY (%s)", bind_array(statement, wanted)));
}

void
cknn_key_filter_join(CknnStatement *statement, const List *columns,
					 const List *arrays_sql)
{
	const char *source = get_rel_name(statement->relid);
	StringInfoData arrays;
	StringInfoData tests;

	initStringInfo(&arrays);
	initStringInfo(&tests);
	for (int i = 0; i < list_length(columns); i++)
	{
		const CknnColumn *column = list_nth(columns, i);

		appendStringInfo(&arrays, "%spg_catalog.unnest(%s) AS v%d", i == 0 ? "" : ", ",
						 (const char *) list_nth(arrays_sql, i), i);
		appendStringInfo(&tests, "%s%s.%s %s v%d", i == 0 ? "" : " AND ",
						 quote_identifier(source), cknn_column_base_sql(column),
						 cknn_equality_sql(getBaseType(column->type)), i);
	}
	appendStringInfo(
		&statement->sql, " AND EXISTS (SELECT FROM (SELECT %s) AS %s WHERE %s)",
		arrays.data, strcmp(source, "wanted") == 0 ? "ids" : "wanted", tests.data);
}

static void
append_bound(CknnStatement *statement, CknnValues wanted, int16 strategy, Datum value)
{
	Oid comparison = cknn_btree_operator(wanted.field->type, strategy);

	if (OidIsValid(comparison))
		appendStringInfo(
			&statement->sql, " AND %s %s %s", cknn_column_base_sql(wanted.column),
			cknn_named_operator_sql(comparison),
			cknn_statement_bind_constant(statement, wanted.field->type, value));
}

void
cknn_key_filter_any(CknnStatement *statement, const CknnPredictor *predictor,
					CknnValues wanted)
{
	if (cknn_key_filter_limit(predictor, wanted) == wanted.count ||
		!OidIsValid(cknn_key_filter_array_type(wanted.column)))
	{
		cknn_key_filter_list(statement, wanted);
		return;
	}
	Assert(predictor->layout.shards.count == 0);
	cknn_key_filter_join(statement, list_make1(unconstify(CknnColumn *, wanted.column)),
						 list_make1(bind_array(statement, wanted)));

	/* The planner prunes no partitions for a join, but it does for a range. */
	append_bound(statement, wanted, BTGreaterEqualStrategyNumber, wanted.values[0]);
	append_bound(statement, wanted, BTLessEqualStrategyNumber,
				 wanted.values[wanted.count - 1]);
}

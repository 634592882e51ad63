/*
 * condition.c
 *		What a neighbor must meet, given the query: the options match and groups.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_collation.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "pg/catalog.h"
#include "search/condition.h"

/* One call of a comparison function */
#define COMPARISON_NS 5

static const int16 strategies[] = {
	[CKNN_EQUAL] = BTEqualStrategyNumber,
	[CKNN_NOT_EQUAL] = BTEqualStrategyNumber,
	[CKNN_LESS] = BTLessStrategyNumber,
	[CKNN_LESS_OR_EQUAL] = BTLessEqualStrategyNumber,
	[CKNN_GREATER] = BTGreaterStrategyNumber,
	[CKNN_GREATER_OR_EQUAL] = BTGreaterEqualStrategyNumber,
	[CKNN_EQUAL_ANY] = BTEqualStrategyNumber,
	[CKNN_OTHER_GROUP] = BTEqualStrategyNumber,
};

/* A scan sorts queries and rows by each condition in turn, so the first counts most. */
static const int priorities[] = {
	[CKNN_EQUAL] = 0,
	[CKNN_LESS] = 1,
	[CKNN_LESS_OR_EQUAL] = 1,
	[CKNN_GREATER] = 1,
	[CKNN_GREATER_OR_EQUAL] = 1,
	[CKNN_EQUAL_ANY] = 2,
	[CKNN_NOT_EQUAL] = 3,
};

static void
add_condition(CknnConditions *conditions, int op, CknnColumn *column,
			  const CknnComparison *comparison)
{
	CknnCondition *condition = &conditions->items[conditions->count++];

	*condition = (CknnCondition){.op = op, .column = column, .comparison = comparison};
	cknn_field_init(&condition->field, column);
}

CknnConditions
cknn_conditions_make(const CknnModel *model)
{
	CknnConditions conditions = {.nmatched = list_length(model->match)};
	ListCell *cell;

	Assert(conditions.nmatched <= CKNN_MAX_COMPARISONS);
	conditions.items =
		palloc(sizeof(CknnCondition) * (conditions.nmatched + (model->groups != NULL)));
	for (int priority = 0; conditions.count < conditions.nmatched; priority++)
		foreach(cell, model->match)
		{
			const CknnComparison *comparison = lfirst(cell);

			if (priorities[comparison->op] == priority)
				add_condition(&conditions, comparison->op, comparison->column,
							  comparison);
		}
	if (model->groups != NULL)
		add_condition(&conditions, CKNN_OTHER_GROUP, model->groups, NULL);
	return conditions;
}

List *
cknn_conditions_columns(const CknnConditions *conditions, int count)
{
	List *columns = NIL;

	Assert(count <= conditions->count);
	for (int i = 0; i < count; i++)
		columns = lappend(columns, conditions->items[i].column);
	return columns;
}

static bool
holds(CknnCondition *condition, CknnOperand operand, Datum value)
{
	int order;

	if (condition->op == CKNN_EQUAL_ANY)
		return cknn_field_search(&condition->field, operand.values, operand.count,
								 value) >= 0;
	if (operand.count == 0)
		return condition->op == CKNN_OTHER_GROUP;
	order = cknn_field_compare(&condition->field, value, operand.values[0]);
	switch (condition->op)
	{
		case CKNN_EQUAL:
			return order == 0;
		case CKNN_LESS:
			return order < 0;
		case CKNN_LESS_OR_EQUAL:
			return order <= 0;
		case CKNN_GREATER:
			return order > 0;
		case CKNN_GREATER_OR_EQUAL:
			return order >= 0;
		default:
			return order != 0;
	}
}

bool
cknn_conditions_hold(const CknnConditions *conditions, CknnOperands operands,
					 const Datum *row)
{
	for (int i = 0; i < operands.count; i++)
		if (!holds(&conditions->items[i], operands.items[i], row[i]))
			return false;
	return true;
}

/* The condition of groups comes last, and is left out if the query has no group. */
int
cknn_conditions_nbound(CknnOperands operands)
{
	return operands.count -
		   (operands.count > 0 && operands.items[operands.count - 1].count == 0);
}

static char *
operator_sql(const CknnCondition *condition)
{
	Oid member = cknn_btree_operator(condition->field.type, strategies[condition->op]);

	if (!OidIsValid(member))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("the B-tree operator class of type %s has no operator %d",
					   format_type_be(condition->field.type),
					   strategies[condition->op]));
	return cknn_named_operator_sql(member);
}

/* A parameter of type name has collation "C", which would clash with the column's. */
static char *
bind_operand(CknnStatement *statement, const CknnCondition *condition)
{
	Oid type = condition->field.type;
	Oid collation = get_typcollation(type);
	char *sql = cknn_statement_bind_later(
		statement, condition->op == CKNN_EQUAL_ANY ? get_array_type(type) : type);

	if (collation == DEFAULT_COLLATION_OID || collation == condition->column->collation)
		return sql;
	return psprintf("%s COLLATE %s", sql,
					generate_collation_name(condition->column->collation));
}

void
cknn_conditions_restrict(CknnStatement *statement, const CknnConditions *conditions,
						 int nbound)
{
	for (int i = 0; i < nbound; i++)
	{
		const CknnCondition *condition = &conditions->items[i];

		appendStringInfo(&statement->sql, " AND %s(%s %s %s(%s))%s",
						 condition->op == CKNN_NOT_EQUAL ? "NOT " : "",
						 cknn_column_base_sql(condition->column),
						 operator_sql(condition),
						 condition->op == CKNN_EQUAL_ANY ? "ANY " : "",
						 bind_operand(statement, condition),
						 condition->op == CKNN_OTHER_GROUP ? " IS NOT TRUE" : "");
	}
}

Datum *
cknn_conditions_bind(const CknnConditions *conditions, CknnOperands operands,
					 Datum *values)
{
	for (int i = 0; i < cknn_conditions_nbound(operands); i++)
	{
		const CknnCondition *condition = &conditions->items[i];
		CknnOperand operand = operands.items[i];

		Assert(operand.count > 0);
		*values++ = condition->op == CKNN_EQUAL_ANY
						? PointerGetDatum(cknn_make_array(
							  condition->field.type, operand.values, operand.count))
						: operand.values[0];
	}
	return values;
}

double
cknn_conditions_row_ns(CknnOperands operands)
{
	double ncomparisons = 0;

	for (int i = 0; i < operands.count; i++)
		ncomparisons += operands.items[i].count;
	return COMPARISON_NS * ncomparisons;
}

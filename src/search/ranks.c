/*
 * ranks.c
 *		A request's conditions, reduced to integers for knn/match_mask.h.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "search/ranks.h"

/* One condition's distinct values, in order */
typedef struct Ranking
{
	int op;
	CknnField field;
	int count;
	Datum *values;
} Ranking;

struct CknnRanks
{
	int nconditions;
	Ranking rankings[CKNN_MAX_CONDITIONS];
	CknnRankRanges ranges[CKNN_MAX_CONDITIONS];
};

typedef struct Sorting
{
	CknnField *field;
	const Datum *values;
} Sorting;

static int
compare_positions(const void *a, const void *b, void *arg)
{
	const Sorting *sorting = arg;

	return cknn_field_compare(sorting->field, sorting->values[*(const int *) a],
							  sorting->values[*(const int *) b]);
}

/* Fills the ranking, and returns the rank of each of the values. */
static int32 *
rank_operands(Ranking *ranking, const Datum *values, int count)
{
	int *order = palloc(sizeof(int) * count);
	int32 *ranks = palloc(sizeof(int32) * count);

	for (int i = 0; i < count; i++)
		order[i] = i;
	qsort_interruptible(order, count, sizeof(int), compare_positions,
						&(Sorting){&ranking->field, values});
	ranking->values = palloc(sizeof(Datum) * count);
	for (int i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (i == 0 ||
			cknn_field_compare(&ranking->field, ranking->values[ranking->count - 1],
							   values[order[i]]) != 0)
			ranking->values[ranking->count++] = values[order[i]];
		ranks[order[i]] = 2 * ranking->count - 1;
	}
	pfree(order);
	return ranks;
}

static int
compare_ranks(const void *a, const void *b)
{
	return *(const int32 *) a - *(const int32 *) b;
}

/* Writes the ranges of one query, whose operand has these ranks.  Returns their end. */
static CknnRankRange *
add_ranges(CknnRankRange *out, int op, int32 *ranks, int count)
{
	if (op == CKNN_EQUAL || op == CKNN_EQUAL_ANY)
	{
		/* A request's sender may have repeated a value, or may sort otherwise. */
		qsort(ranks, count, sizeof(int32), compare_ranks);
		for (int i = 0; i < count; i++)
			if (i == 0 || ranks[i] != ranks[i - 1])
				*out++ = (CknnRankRange){ranks[i], ranks[i] + 1};
		return out;
	}
	if (count == 0 && op == CKNN_OTHER_GROUP)
		*out++ = (CknnRankRange){0, CKNN_END_RANK};
	if (count == 0)
		return out;
	if (op != CKNN_GREATER && op != CKNN_GREATER_OR_EQUAL)
		*out++ = (CknnRankRange){0, ranks[0] + (op == CKNN_LESS_OR_EQUAL)};
	if (op != CKNN_LESS && op != CKNN_LESS_OR_EQUAL)
		*out++ =
			(CknnRankRange){ranks[0] + (op != CKNN_GREATER_OR_EQUAL), CKNN_END_RANK};
	return out;
}

static CknnRankRanges
make_ranges(Ranking *ranking, CknnBlockOperands operands, int nqueries)
{
	int nvalues = operands.starts[nqueries];
	int32 *ranks = rank_operands(ranking, operands.values, nvalues);
	CknnRankRanges ranges = {palloc(sizeof(int) * (nqueries + 1)),
							 palloc(sizeof(CknnRankRange) * (nvalues + nqueries))};
	CknnRankRange *next = ranges.ranges;

	ranges.starts[0] = 0;
	for (int query = 0; query < nqueries; query++)
	{
		next = add_ranges(next, ranking->op, ranks + operands.starts[query],
						  operands.starts[query + 1] - operands.starts[query]);
		ranges.starts[query + 1] = (int) (next - ranges.ranges);
	}
	pfree(ranks);
	pfree(operands.starts);
	pfree(operands.values);
	return ranges;
}

CknnRanks *
cknn_ranks_of_operands(const CknnCondition *conditions, int count,
					   const CknnBlockOperands *operands, int nqueries)
{
	CknnRanks *ranks = palloc0(sizeof(CknnRanks));

	ranks->nconditions = count;
	for (int i = 0; i < count; i++)
	{
		ranks->rankings[i].op = conditions[i].op;
		cknn_field_init(&ranks->rankings[i].field, conditions[i].column);
		ranks->ranges[i] = make_ranges(&ranks->rankings[i], operands[i], nqueries);
	}
	return ranks;
}

CknnRanks *
cknn_ranks_create(const CknnRequest *request, const List *columns)
{
	CknnExpectations expected = cknn_request_expectations(request);
	CknnCondition conditions[CKNN_MAX_CONDITIONS];
	CknnField *fields[CKNN_MAX_CONDITIONS];
	CknnBlockOperands operands[CKNN_MAX_CONDITIONS];

	Assert(expected.nconditions == list_length(columns));
	for (int i = 0; i < expected.nconditions; i++)
	{
		conditions[i] = (CknnCondition){expected.operators[i], list_nth(columns, i)};
		fields[i] = &conditions[i].field;
		cknn_field_init(fields[i], conditions[i].column);
	}
	cknn_request_operands(request, fields, operands);
	return cknn_ranks_of_operands(conditions, expected.nconditions, operands,
								  request->nqueries);
}

const CknnRankRanges *
cknn_ranks_ranges(const CknnRanks *ranks)
{
	return ranks->ranges;
}

static int32
find_rank(Ranking *ranking, Datum value)
{
	int low = 0;

	if (ranking->field.length == -1)
		value = PointerGetDatum(PG_DETOAST_DATUM_PACKED(value));
	for (int high = ranking->count; low < high;)
	{
		int middle = low + (high - low) / 2;
		int order = cknn_field_compare(&ranking->field, value, ranking->values[middle]);

		if (order == 0)
			return 2 * middle + 1;
		if (order < 0)
			high = middle;
		else
			low = middle + 1;
	}
	return 2 * low;
}

bool
cknn_ranks_find(CknnRanks *ranks, const NullableDatum *row, int32 *row_ranks)
{
	for (int i = 0; i < ranks->nconditions; i++)
	{
		Ranking *ranking = &ranks->rankings[i];

		if (row[i].isnull && ranking->op != CKNN_OTHER_GROUP)
			return false;

		/* No operand has an even rank, so a row with no group is in no query's. */
		row_ranks[i] = row[i].isnull ? 0 : find_rank(ranking, row[i].value);
		if (row_ranks[i] % 2 == 0 &&
			(ranking->op == CKNN_EQUAL || ranking->op == CKNN_EQUAL_ANY))
			return false;
	}
	return true;
}

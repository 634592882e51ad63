/*
 * fit_scale.c
 *		Learning the number of a model's features, and their scale.
 */
#include "postgres.h"

#include <float.h>

#include "utils/lsyscache.h"

#include "fit/fit.h"
#include "fit/summary.h"
#include "model/rows.h"
#include "model/source.h"
#include "transform/error_context.h"
#include "transform/row_vector.h"

/* Rows that are read to learn how long the vectors are */
#define DIMS_SAMPLE 100

/* The relative error that a few operations in float4 leave, or a long sum in float8 */
#define REAL_ROUNDING (4 * FLT_EPSILON)
#define DOUBLE_ROUNDING (1024 * DBL_EPSILON)
#define MAX_RESIDUE 0x1p-40
#define RESIDUE_BITS 10
#define MAX_EXACT_INTEGER 0x1p53

typedef struct Lengths
{
	int nrows;
	int of_row[DIMS_SAMPLE];
	TupleTableSlot *slot; /* the features, and the id as text */
} Lengths;

/* The features in float8.  cknn_row_vector() would round them to float4. */
static char *
features_sql(const CknnModel *model)
{
	return cknn_row_features_sql(model->features, false, cknn_rows_id_sql(model));
}

static void
read_length(void *arg)
{
	Lengths *lengths = arg;
	Oid type = TupleDescAttr(lengths->slot->tts_tupleDescriptor, 0)->atttypid;
	CknnDoubles features = cknn_read_doubles(
		cknn_reader_create(type, CurrentMemoryContext), lengths->slot->tts_values[0]);

	cknn_check_doubles(features, false);
	lengths->of_row[lengths->nrows++] = features.ndims;
}

static char *
describe_row(void *arg)
{
	return cknn_rows_id_text(((Lengths *) arg)->slot, 1);
}

static bool
receive_features(TupleTableSlot *slot, void *arg)
{
	((Lengths *) arg)->slot = slot;
	cknn_with_error_context(&(CknnErrorContext){describe_row, arg}, read_length);
	return true;
}

static void
read_lengths(Lengths *lengths, const CknnModel *model)
{
	CknnStatement statement;

	cknn_rows_begin(&statement, model);
	statement.is_serial = true;
	cknn_rows_select(
		&statement, model,
		psprintf("%s, %s", features_sql(model), cknn_rows_id_text_sql(model)));
	appendStringInfo(&statement.sql, " LIMIT %d", DIMS_SAMPLE);
	statement.required = bms_make_singleton(0);
	cknn_statement_run(&statement, receive_features, lengths);
}

/*
 * The number of features, or 0 unless every column's type gives its length.  Another
 * extension's type may mean something else by its modifier, so that counts only with
 * trust_any_type.
 */
static int
declared_dims(const CknnModel *model, bool trust_any_type)
{
	bool is_known = true;
	int64 total = 0;
	ListCell *cell;

	foreach(cell, model->features)
	{
		const CknnFeature *feature = lfirst(cell);
		int32 typmod = feature->column.typmod;

		getBaseTypeAndTypmod(feature->column.type, &typmod);
		if (cknn_feature_width(feature) != 0)
			total += cknn_feature_width(feature);
		else if (cknn_reader_create(feature->column.type, CurrentMemoryContext)->kind ==
					 CKNN_INPUT_CAST &&
				 typmod > 0 && trust_any_type)
			total += typmod;
		else
			is_known = false;
	}
	if (is_known)
		cknn_check_ndims(total);
	return is_known ? (int) total : 0;
}

int
cknn_fit_input_dims(const CknnModel *model)
{
	Lengths lengths = {0};
	int commonest = declared_dims(model, false);
	int most = 0;

	if (commonest != 0)
		return commonest;
	if (cknn_source_is_readable(model))
		read_lengths(&lengths, model);
	for (int i = 0; i < lengths.nrows; i++)
	{
		int count = 0;

		for (int j = i; j < lengths.nrows; j++)
			count += lengths.of_row[j] == lengths.of_row[i];
		if (count > most)
		{
			most = count;
			commonest = lengths.of_row[i];
		}
	}
	return commonest != 0 ? commonest : declared_dims(model, true);
}

/*
 * Whether the value looks like the error left by numbers that should cancel, as in 0.1
 * + 0.2 - 0.3: tiny, and with few significant bits.
 */
static bool
is_residue(double value)
{
	int exponent;
	double digits = ldexp(frexp(value, &exponent), RESIDUE_BITS);

	return fabs(value) < MAX_RESIDUE && rint(digits) == digits;
}

/*
 * Whether a feature's extremes differ only by rounding, which standardizing would blow
 * up to a whole deviation.  Whole numbers are taken to be exact.  Values that both fit
 * float4 were most likely computed in it, and one may be the other's copy in float4.
 */
static bool
is_constant(double least, double most)
{
	double size = Max(fabs(least), fabs(most));
	bool are_real = (float) least == least && (float) most == most;

	if (rint(least) == least && rint(most) == most && size <= MAX_EXACT_INTEGER)
		return least == most;
	if (is_residue(least) && is_residue(most))
		return true;
	if (((float) least == most && rint(most) != most) ||
		((float) most == least && rint(least) != least))
		return true;
	return most - least <= size * (are_real ? REAL_ROUNDING : DOUBLE_ROUNDING);
}

/* Leaves categories unscaled.  They are already at distance 1, like one deviation. */
static void
leave_categories(const CknnModel *model, CknnDoubles shift, CknnDoubles factor)
{
	const int *widths =
		cknn_features_are_encoded(model->features) ? cknn_fit_widths(model) : NULL;
	int position = 0;

	for (int i = 0; widths != NULL && i < list_length(model->features);
		 position += widths[i++])
	{
		const CknnFeature *feature = list_nth(model->features, i);

		for (int j = position;
			 feature->categories != NULL && j < Min(position + widths[i], factor.ndims);
			 j++)
		{
			shift.values[j] = 0;
			factor.values[j] = 1;
		}
	}
}

void
cknn_fit_scale(CknnModel *model)
{
	int ndims = model->transform.input_dims;
	const CknnSpread *spreads =
		cknn_summarize_moments(model, features_sql(model), ndims);
	CknnDoubles shift = {ndims, palloc(sizeof(double) * ndims)};
	CknnDoubles factor = {ndims, palloc(sizeof(double) * ndims)};

	if (ndims == 0 || spreads[0].count == 0)
		cknn_fit_reject_empty("a standard scale");
	for (int i = 0; i < ndims; i++)
	{
		double deviation = sqrt(spreads[i].sum_sq / (double) spreads[i].count);

		if (!isfinite(deviation))
			ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
					errmsg("the variance of feature %d is out of range", i + 1));
		shift.values[i] = spreads[i].mean;
		factor.values[i] =
			deviation > 0 && !is_constant(spreads[i].least, spreads[i].most)
				? 1 / deviation
				: 0;
	}
	leave_categories(model, shift, factor);
	cknn_transform_set_scale(&model->transform, shift, factor);
}

void
cknn_fit_multipliers(CknnModel *model)
{
	CknnDoubles given = model->multipliers;
	CknnDoubles factor = {0};
	const int *widths;

	if (given.ndims != model->transform.input_dims &&
		given.ndims == list_length(model->features) && model->transform.input_dims != 0)
	{
		widths = cknn_fit_widths(model);
		for (int i = 0; i < given.ndims; i++)
			factor.ndims += widths[i];
		factor.values = palloc(sizeof(double) * factor.ndims);
		for (int i = 0, position = 0; i < given.ndims; i++)
			for (int j = 0; j < widths[i]; j++)
				factor.values[position++] = given.values[i];
	}
	cknn_transform_set_scale(
		&model->transform, (CknnDoubles){0},
		factor.ndims == model->transform.input_dims && factor.ndims > 0 ? factor
																		: given);
}

/*
 * fit.c
 *		Fitting what needs no search: class sizes, a scale, and principal components.
 */
#include "postgres.h"

#include <float.h>

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "fit/fit.h"
#include "fit/profile.h"
#include "kernel/host.h"
#include "learn/pca.h"
#include "model/rows.h"
#include "pg/catalog.h"
#include "pg/field.h"
#include "pg/guc.h"
#include "transform/row_vector.h"

/*
 * The most numbers in PCA's sample.  It is fixed, so that memory settings cannot change
 * the matrix.
 */
#define PCA_ENTRIES (32 * 1024 * 1024)

/* The relative error that a few operations in float4 leave, or a long sum in float8 */
#define REAL_ROUNDING (4 * FLT_EPSILON)
#define DOUBLE_ROUNDING (1024 * DBL_EPSILON)
#define MAX_RESIDUE 0x1p-40
#define RESIDUE_BITS 10
#define MAX_EXACT_INTEGER 0x1p53

typedef struct Sample
{
	float *rows;
	int nrows;
} Sample;

void
cknn_fit_reject_empty(const char *what)
{
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("cannot fit %s without training rows", what),
		errhint(
			"Load the rows first.  A model of an empty table can get fitted options later, from cknn_alter_model()."));
}

/* A label that no row has is most likely a slip, but its rows may be yet to come. */
static void
read_class_weights(CknnModel *model, const CknnValueCounts *classes)
{
	Jsonb *object = DatumGetJsonbP(
		DirectFunctionCall1(jsonb_in, CStringGetDatum(model->class_weights)));
	JsonbIterator *members = JsonbIteratorInit(&object->root);
	Datum *labels = palloc(sizeof(Datum) * JB_ROOT_COUNT(object));
	CknnDoubles sizes = {0, palloc(sizeof(double) * JB_ROOT_COUNT(object))};
	CknnField target;
	JsonbValue key;
	JsonbValue value;

	cknn_field_init(&target, model->target);
	JsonbIteratorNext(&members, &key, true);
	for (; JsonbIteratorNext(&members, &key, true) == WJB_KEY; sizes.ndims++)
	{
		char *name = pnstrdup(key.val.string.val, key.val.string.len);
		Datum label = cknn_value_convert((CknnValue){UNKNOWNOID, CStringGetDatum(name)},
										 target.type);
		double weight =
			JsonbIteratorNext(&members, &value, true) == WJB_VALUE &&
					value.type == jbvNumeric
				? cknn_number_to_double(NUMERICOID, NumericGetDatum(value.val.numeric))
				: NAN;

		if (!(weight >= 1 / CKNN_MAX_CLASS_WEIGHT && weight <= CKNN_MAX_CLASS_WEIGHT))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("the weight of label \"%s\" must be a number from %g to %g",
						   name, 1 / CKNN_MAX_CLASS_WEIGHT, CKNN_MAX_CLASS_WEIGHT));
		for (int i = 0; i < sizes.ndims; i++)
			if (cknn_field_compare(&target, labels[i], label) == 0)
				ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("class_weights gives label \"%s\" twice", name));
		if (classes->nvalues > 0 &&
			cknn_field_search(&target, classes->values, (int) classes->nvalues, label) <
				0)
			ereport(
				WARNING,
				errmsg("no training row has label \"%s\", which class_weights names",
					   name));
		labels[sizes.ndims] = label;
		sizes.values[sizes.ndims] = 1 / weight;
	}
	model->classes = cknn_make_array(target.type, labels, sizes.ndims);
	model->class_sizes = sizes;
}

void
cknn_fit_classes(CknnModel *model)
{
	Oid type = getBaseType(model->target->type);
	CknnValueCounts classes;

	model->classes = NULL;
	model->class_sizes = (CknnDoubles){0};
	if (!model->weighs_classes)
		return;
	if (!OidIsValid(get_array_type(type)))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot weigh labels of type %s", format_type_be(type)));
	classes = cknn_count_values(model, model->target, CKNN_BY_VALUE, 0);
	if (model->class_weights != NULL)
	{
		read_class_weights(model, &classes);
		return;
	}
	model->classes = cknn_make_array(type, classes.values, (int) classes.nvalues);
	model->class_sizes =
		(CknnDoubles){(int) classes.nvalues, palloc(sizeof(double) * classes.nvalues)};
	for (int i = 0; i < classes.nvalues; i++)
		model->class_sizes.values[i] = (double) classes.counts[i];
	if (classes.nvalues == 0)
		ereport(
			NOTICE,
			errmsg("there are no training rows yet, so all classes weigh the same"),
			errhint(
				"After loading rows, set class_weights again with cknn_alter_model()."));
}

/*
 * Whether the value looks like the error left by numbers that should cancel, as in
 * 0.1 + 0.2 - 0.3: tiny, and with few significant bits.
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

void
cknn_fit_scale(CknnModel *model)
{
	int ndims = model->transform.input_dims;
	/* These are of float8.  cknn_row_vector() would round the features to float4. */
	const CknnSpread *spreads = cknn_summarize_moments(model, NULL, ndims);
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
	if (cknn_features_are_encoded(model->features))
	{
		const int *widths = cknn_profile_widths(model);
		int end = 0;

		/* Categories and text stay unscaled: distance 1 is like one deviation. */
		for (int i = 0; i < list_length(model->features); i++)
		{
			const CknnFeature *feature = list_nth(model->features, i);
			int first = end;

			end = Min(end + widths[i], ndims);
			for (int j = first; cknn_feature_is_symbolic(feature) && j < end; j++)
			{
				shift.values[j] = 0;
				factor.values[j] = 1;
			}
		}
	}
	cknn_transform_set_scale(&model->transform, shift, factor);
}

void
cknn_fit_multipliers(CknnModel *model)
{
	CknnDoubles given = model->multipliers;
	CknnDoubles factor = {0};

	if (given.ndims != model->transform.input_dims &&
		given.ndims == list_length(model->features) && model->transform.input_dims != 0)
	{
		const int *widths = cknn_profile_widths(model);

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

CknnProjection *
cknn_matrix_of_zeros(int nrows, int ncolumns)
{
	return cknn_projection_make((CknnRecipe){
		.method = CKNN_METHOD_MATRIX, .input_dims = nrows, .output_dims = ncolumns});
}

bool
cknn_matrix_is_finite(const CknnProjection *matrix)
{
	for (Size i = 0; i < (Size) matrix->recipe.input_dims * matrix->recipe.output_dims;
		 i++)
		if (!isfinite(matrix->entries[i]))
			return false;
	return true;
}

static bool
add_to_sample(TupleTableSlot *slot, void *arg)
{
	Sample *sample = arg;
	const CknnVector *vector = cknn_vector_from_datum(slot->tts_values[0]);
	Size ndims = cknn_vector_ndims(vector);

	memcpy(sample->rows + sample->nrows++ * ndims, vector->values,
		   sizeof(float) * ndims);
	return true;
}

static int
sample_capacity(int ndims)
{
	return Min(CKNN_PCA_ROWS, PCA_ENTRIES / ndims);
}

int
cknn_fit_max_components(int input_dims, int64 nrows)
{
	int most = Min(sample_capacity(input_dims), CKNN_MAX_CARRIED_ENTRIES / input_dims);

	return (int) Min(Min(most, input_dims), nrows);
}

CknnProjection *
cknn_fit_projection(const CknnModel *model, int output_dims, int64 seed)
{
	CknnTransform transform = cknn_transform_unprojected(model->transform);
	CknnSpace space = {
		.kernel = cknn_kernel, .metric = model->metric, .ndims = transform.input_dims};
	CknnProjection *projection;
	CknnStatement statement;
	Sample sample = {0};
	int capacity;

	if (space.ndims == 0)
		cknn_fit_reject_empty("a projection");
	projection = cknn_matrix_of_zeros(space.ndims, output_dims);

	if (output_dims > space.ndims)
		cknn_reject_components(output_dims, space.ndims);

	capacity = sample_capacity(space.ndims);
	sample.rows = cknn_host_alloc(capacity, sizeof(float) * space.ndims);
	cknn_rows_begin(&statement, model);
	cknn_rows_select(&statement, model,
					 cknn_row_vector_sql(&statement,
										 &(CknnPipeline){model->features, transform},
										 NULL, cknn_rows_id_sql(model)));
	cknn_sampling_pick(&statement, model, seed, capacity);
	statement.is_serial = model->id == NIL;
	statement.required = bms_make_singleton(0);
	cknn_statement_run(&statement, add_to_sample, &sample);

	if (sample.nrows == 0)
		cknn_fit_reject_empty("a projection");
	if (output_dims > sample.nrows)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg_plural("cannot learn %d components from %d row of %d features",
							  "cannot learn %d components from %d rows of %d features",
							  sample.nrows, output_dims, sample.nrows, space.ndims),
				errhint_plural("Ask for at most %d dimension.",
							   "Ask for at most %d dimensions.", sample.nrows,
							   sample.nrows));
	if (!cknn_pca(&space, sample.rows, sample.nrows, output_dims, projection->entries))
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("principal components did not converge"),
				errhint("Try another seed."));
	return projection;
}

/*
 * fit.c
 *		What a model learns from its rows.
 */
#include "postgres.h"

#include <float.h>

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "core/host.h"
#include "core/pca.h"
#include "features/blame.h"
#include "features/row_vector.h"
#include "model/fit.h"
#include "model/rows.h"
#include "model/source.h"
#include "server/catalog.h"
#include "server/guc.h"

/* Rows that are read to learn how long the vectors are */
#define DIMS_SAMPLE 100

/* PCA's sample.  These are no settings, so that memory cannot change a matrix. */
#define PCA_ROWS 10000
#define PCA_ENTRIES (32 * 1024 * 1024)

/* The relative error that a few operations in float4 leave, or a long sum in float8 */
#define REAL_ROUNDING (4 * FLT_EPSILON)
#define DOUBLE_ROUNDING (1024 * DBL_EPSILON)
#define MAX_EXACT_INTEGER 0x1p53

typedef struct FeatureScan FeatureScan;
struct FeatureScan
{
	/* Returns false to stop. */
	bool (*receive)(FeatureScan *scan, CknnDoubles features);
	int64 nrows; /* counting this one */

	/* private */
	MemoryContext context;
	const CknnTransform *transform;
	CknnReader *reader;
	TupleTableSlot *slot;
	CknnDoubles features;
};

typedef struct Lengths
{
	FeatureScan scan;
	int of_row[DIMS_SAMPLE];
} Lengths;

typedef struct Moments
{
	FeatureScan scan;
	CknnDoubles mean;
	CknnDoubles sum_sq; /* of deviations from it */
	double *least;
	double *most;
} Moments;

typedef struct Classes
{
	ArrayBuildState *labels;
	ArrayBuildState *sizes;
} Classes;

typedef struct Sample
{
	float *rows;
	int nrows;
} Sample;

static void
read_features(void *arg)
{
	FeatureScan *scan = arg;
	CknnDoubles features = cknn_read_doubles(scan->reader, scan->slot->tts_values[0]);

	cknn_check_doubles(features, false);
	scan->features = features;
}

static char *
describe_row(void *arg)
{
	const TupleTableSlot *slot = ((FeatureScan *) arg)->slot;

	return slot->tts_isnull[1] ? "NULL" : TextDatumGetCString(slot->tts_values[1]);
}

/* The slot holds the features, and the id as text. */
static bool
receive_features(TupleTableSlot *slot, void *arg)
{
	FeatureScan *scan = arg;

	if (slot->tts_isnull[0])
		return true;
	if (scan->reader == NULL)
		scan->reader = cknn_reader_create(
			TupleDescAttr(slot->tts_tupleDescriptor, 0)->atttypid, scan->context);
	scan->slot = slot;
	cknn_blame_run(&(CknnBlame){describe_row, scan}, read_features);
	if (scan->transform->input_dims != 0 &&
		scan->features.ndims != scan->transform->input_dims)
		cknn_reject_length(describe_row(scan), scan->features.ndims, scan->transform);
	scan->nrows++;
	return scan->receive(scan, scan->features);
}

/* Passes the features on in float8, which cknn_row_vector() would narrow. */
static void
scan_features(FeatureScan *scan, const CknnModel *model)
{
	CknnStatement statement;

	cknn_rows_begin(&statement, model);
	statement.is_serial = true;
	cknn_rows_select(
		&statement, model,
		psprintf("%s, (%s)::pg_catalog.text",
				 cknn_row_features_sql(model->features, false, cknn_rows_id_sql(model)),
				 cknn_rows_id_sql(model)));
	scan->transform = &model->transform;
	scan->context = CurrentMemoryContext;
	cknn_statement_run(&statement, receive_features, scan);
}

/*
 * 0 unless every column's type tells its length.  Types that are not ours may mean
 * something else by their modifier, so it counts only as a last resort.
 */
static int
declared_dims(const CknnModel *model, bool trust_any_type)
{
	bool is_known = true;
	int64 total = 0;
	ListCell *cell;

	foreach(cell, model->features)
	{
		const CknnColumn *column = lfirst(cell);
		CknnInputKind kind =
			cknn_reader_create(column->type, CurrentMemoryContext)->kind;
		int32 typmod = column->typmod;

		getBaseTypeAndTypmod(column->type, &typmod);
		if (kind == CKNN_INPUT_NUMBER)
			total++;
		else if (typmod > 0 && (kind == CKNN_INPUT_VECTOR ||
								(kind == CKNN_INPUT_CAST && trust_any_type)))
			total += typmod;
		else
			is_known = false;
	}
	if (is_known)
		cknn_check_ndims(total);
	return is_known ? (int) total : 0;
}

static bool
note_length(FeatureScan *scan, CknnDoubles features)
{
	((Lengths *) scan)->of_row[scan->nrows - 1] = features.ndims;
	return scan->nrows < DIMS_SAMPLE;
}

int
cknn_fit_input_dims(const CknnModel *model)
{
	Lengths lengths = {{note_length}};
	int commonest = declared_dims(model, false);
	int most = 0;

	if (commonest != 0)
		return commonest;
	if (cknn_source_is_readable(model))
		scan_features(&lengths.scan, model);
	for (int i = 0; i < lengths.scan.nrows; i++)
	{
		int count = 0;

		for (int j = i; j < lengths.scan.nrows; j++)
			count += lengths.of_row[j] == lengths.of_row[i];
		if (count > most)
		{
			most = count;
			commonest = lengths.of_row[i];
		}
	}
	return commonest != 0 ? commonest : declared_dims(model, true);
}

/* Welford's method, which leaves a constant feature a deviation of exactly 0 */
static bool
add_to_moments(FeatureScan *scan, CknnDoubles features)
{
	Moments *moments = (Moments *) scan;
	double *mean = moments->mean.values;

	for (int i = 0; i < features.ndims; i++)
	{
		double step = features.values[i] - mean[i];

		mean[i] += step / (double) scan->nrows;
		moments->sum_sq.values[i] += step * (features.values[i] - mean[i]);
		if (scan->nrows == 1 || features.values[i] < moments->least[i])
			moments->least[i] = features.values[i];
		if (scan->nrows == 1 || features.values[i] > moments->most[i])
			moments->most[i] = features.values[i];
	}
	return true;
}

static void
reject_empty(const char *what)
{
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("cannot fit %s without training rows", what),
		errhint(
			"Load the rows first.  A model can get the option later, from cknn_alter_model()."));
}

/*
 * Whether a feature's extremes differ only by rounding, which standardizing would blow
 * up to a whole deviation.  Whole numbers are taken to be exact.  Values that both fit
 * float4 were most likely computed in it.
 */
static bool
is_constant(double least, double most)
{
	double size = Max(fabs(least), fabs(most));
	bool are_real = (float) least == least && (float) most == most;

	if (rint(least) == least && rint(most) == most && size <= MAX_EXACT_INTEGER)
		return least == most;
	return most - least <= size * (are_real ? REAL_ROUNDING : DOUBLE_ROUNDING);
}

void
cknn_fit_scale(CknnModel *model)
{
	int ndims = model->transform.input_dims;
	Moments moments = {{add_to_moments},
					   {ndims, palloc0(sizeof(double) * ndims)},
					   {ndims, palloc0(sizeof(double) * ndims)},
					   palloc(sizeof(double) * ndims),
					   palloc(sizeof(double) * ndims)};
	CknnDoubles factor = {ndims, palloc(sizeof(double) * ndims)};

	scan_features(&moments.scan, model);
	if (moments.scan.nrows == 0)
		reject_empty("a standard scale");
	for (int i = 0; i < ndims; i++)
	{
		double deviation = sqrt(moments.sum_sq.values[i] / (double) moments.scan.nrows);

		if (!isfinite(deviation))
			ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
					errmsg("the variance of feature %d is out of range", i + 1));
		factor.values[i] =
			deviation > 0 && !is_constant(moments.least[i], moments.most[i])
				? 1 / deviation
				: 0;
	}
	cknn_transform_set_scale(&model->transform, moments.mean, factor);
}

static bool
add_class(TupleTableSlot *slot, void *arg)
{
	Classes *classes = arg;

	accumArrayResult(classes->labels, slot->tts_values[0], false,
					 classes->labels->element_type, NULL);
	accumArrayResult(classes->sizes,
					 Float8GetDatum((double) DatumGetInt64(slot->tts_values[1])), false,
					 FLOAT8OID, NULL);
	return true;
}

void
cknn_fit_classes(CknnModel *model)
{
	MemoryContext context = CurrentMemoryContext;
	Oid type = getBaseType(model->target->type);
	Classes classes = {initArrayResult(type, context, true),
					   initArrayResult(FLOAT8OID, context, true)};
	CknnStatement statement;

	model->classes = NULL;
	model->class_sizes = (CknnDoubles){0};
	if (!model->is_balanced)
		return;
	if (!OidIsValid(get_array_type(type)))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot balance labels of type %s", format_type_be(type)));
	cknn_rows_begin(&statement, model);
	cknn_rows_select(
		&statement, model,
		psprintf("%s, pg_catalog.count(*)", quote_identifier(model->target->name)));
	appendStringInfoString(&statement.sql, " GROUP BY 1 ORDER BY 1");
	cknn_statement_run(&statement, add_class, &classes);

	if (classes.sizes->nelems > 0)
		model->class_sizes = cknn_doubles_in_array(
			DatumGetArrayTypeP(makeArrayResult(classes.sizes, context)));
	else
		ereport(
			NOTICE,
			errmsg("there are no training rows yet, so all classes weigh the same"),
			errhint(
				"After loading rows, set class_weights again with cknn_alter_model()."));
	model->classes = DatumGetArrayTypeP(makeArrayResult(classes.labels, context));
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
	return Min(PCA_ROWS, PCA_ENTRIES / ndims);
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
		reject_empty("a projection");
	projection = cknn_projection_make((CknnRecipe){.method = CKNN_METHOD_MATRIX,
												   .input_dims = space.ndims,
												   .output_dims = output_dims});

	if (output_dims > space.ndims)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("cannot learn %d components from %d features", output_dims,
					   space.ndims),
				errhint("Ask for at most %d dimensions.", space.ndims));

	capacity = sample_capacity(space.ndims);
	sample.rows = cknn_host_alloc(capacity, sizeof(float) * space.ndims);
	cknn_rows_begin(&statement, model);
	cknn_rows_select(&statement, model,
					 cknn_row_vector_sql(&statement, &transform, model->features,
										 cknn_rows_id_sql(model)));
	cknn_rows_sample(&statement, model, seed, capacity);
	statement.is_serial = model->id == NIL;
	cknn_statement_run(&statement, add_to_sample, &sample);

	if (sample.nrows == 0)
		reject_empty("a projection");
	if (output_dims > sample.nrows)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("cannot learn %d components from %d rows of %d features",
					   output_dims, sample.nrows, space.ndims),
				errhint("Ask for at most %d dimensions.", sample.nrows));
	if (!cknn_pca(&space, sample.rows, sample.nrows, output_dims, projection->entries))
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("principal components did not converge"),
				errhint("Try another seed."));
	return projection;
}

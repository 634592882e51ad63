/*
 * fit.c
 *		Learning a model's classes and its projection.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "fit/fit.h"
#include "kernel/host.h"
#include "learn/pca.h"
#include "model/rows.h"
#include "model/sampling.h"
#include "pg/grouping.h"
#include "pg/guc.h"
#include "transform/row_vector.h"

/*
 * The limits of PCA's sample.  They are fixed, so that memory settings cannot change
 * the matrix.
 */
#define PCA_ROWS 10000
#define PCA_ENTRIES (32 * 1024 * 1024)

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

void
cknn_fit_reject_empty(const char *what)
{
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("cannot fit %s without training rows", what),
		errhint(
			"Load the rows first.  A model can get the option later, from cknn_alter_model()."));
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
	cknn_rows_select(&statement, model, cknn_column_sql(model->target));
	cknn_statement_count_each(&statement);
	appendStringInfoString(&statement.sql, " ORDER BY 1");
	statement.required = bms_make_singleton(0);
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
		cknn_fit_reject_empty("a projection");
	projection = cknn_projection_make((CknnRecipe){.method = CKNN_METHOD_MATRIX,
												   .input_dims = space.ndims,
												   .output_dims = output_dims});

	if (output_dims > space.ndims)
		cknn_reject_components(output_dims, space.ndims);

	capacity = sample_capacity(space.ndims);
	sample.rows = cknn_host_alloc(capacity, sizeof(float) * space.ndims);
	cknn_rows_begin(&statement, model);
	cknn_rows_select(&statement, model,
					 cknn_row_vector_sql(&statement, &transform, model->features,
										 cknn_rows_id_sql(model)));
	cknn_sampling_pick(&statement, model, seed, capacity);
	statement.is_serial = model->id == NIL;
	statement.required = bms_make_singleton(0);
	cknn_statement_run(&statement, add_to_sample, &sample);

	if (sample.nrows == 0)
		cknn_fit_reject_empty("a projection");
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

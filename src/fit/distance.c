/*
 * distance.c
 *		Learning a model's scale and its projection from the targets of some rows.
 */
#include "postgres.h"

#include "fit/distance.h"
#include "fit/fit.h"
#include "fit/load.h"
#include "fit/profile.h"
#include "kernel/host.h"
#include "learn/relevance.h"
#include "learn/supervised.h"
#include "model/options.h"
#include "pg/guc.h"

#define SCALE_ROWS 20000
#define PROJECTION_ROWS 30000

/* Finding neighbors among the examples takes time in proportion to this. */
#define SCALE_ENTRIES (8 * 1024 * 1024)

typedef struct Lesson
{
	const CknnModel *model; /* with only the rows to learn from */
	int64 nrows;
	CknnDoubles factor;
	CknnProjection *projection;
} Lesson;

/*
 * Groups the features into units, each of which learns one multiplier, and returns
 * their number.  A category's indicators share a unit, and every other feature has its
 * own.  The first guesses make each column count the same, however many features it
 * has.
 */
static int
assign_units(const CknnModel *model, int *units, double *guesses)
{
	const int *widths = cknn_profile_widths(model);
	int ndims = model->transform.input_dims;
	int position = 0;
	int nunits = 0;
	ListCell *cell;

	foreach(cell, model->features)
	{
		bool is_category = ((CknnFeature *) lfirst(cell))->categories != NULL;
		int width = widths[foreach_current_index(cell)];

		for (int i = 0; i < width && position < ndims; i++)
		{
			if (i == 0 || !is_category)
				guesses[nunits++] = is_category ? 1 : 1 / sqrt(width);
			units[position++] = nunits - 1;
		}
	}

	/* Columns may divide a row's features differently in each row. */
	for (; position < ndims; guesses[nunits++] = 1)
		units[position++] = nunits;
	return nunits;
}

static void
learn_scale(void *arg)
{
	Lesson *lesson = arg;
	const CknnModel *model = lesson->model;
	CknnTransform standard = cknn_transform_unprojected(model->transform);
	int ndims = standard.input_dims;
	int *units = palloc(sizeof(int) * ndims);
	double *factors = palloc(sizeof(double) * ndims);
	int nunits = assign_units(model, units, factors);
	CknnExamples *examples;

	standard.centers_rows = false;
	examples =
		cknn_examples_load(model, &standard, lesson->nrows,
						   Min(SCALE_ROWS, SCALE_ENTRIES / ndims), model->holdout.seed);
	if (examples->nrows == 0)
		cknn_fit_reject_empty("a learned scale");
	cknn_relevance_learn(examples, units, nunits, factors);
	for (int i = 0; i < ndims; i++)
		lesson->factor.values[i] =
			cknn_doubles_in_array(standard.factor).values[i] * factors[units[i]];
}

/* For each dimension, the number of examples in which it is not 0 */
static int *
count_nonzero(const CknnExamples *examples)
{
	int *counts = palloc0(sizeof(int) * examples->ndims);

	for (int i = 0; i < examples->nrows; i++)
		for (int j = 0; j < examples->ndims; j++)
			counts[j] += cknn_examples_row(examples, i)[j] != 0;
	return counts;
}

/*
 * Nothing was learned of a category's value that no example has, and it would land far
 * from every row.  So it is projected as the commonest value is.
 */
static void
place_unseen_values(const CknnModel *model, const int *counts, float *matrix)
{
	const int *widths = cknn_profile_widths(model);
	size_t ncomponents = model->recipe.output_dims;
	int end = 0;
	ListCell *cell;

	foreach(cell, model->features)
	{
		int first = end;
		int commonest = first;

		end =
			Min(end + widths[foreach_current_index(cell)], model->transform.input_dims);
		if (((CknnFeature *) lfirst(cell))->categories == NULL)
			continue;
		for (int i = first; i < end; i++)
			if (counts[i] > counts[commonest])
				commonest = i;
		for (int i = first; i < end; i++)
			if (counts[i] == 0 && i != commonest)
				memcpy(matrix + i * ncomponents, matrix + commonest * ncomponents,
					   sizeof(float) * ncomponents);
	}
}

static void
learn_projection(void *arg)
{
	Lesson *lesson = arg;
	const CknnModel *model = lesson->model;
	CknnTransform transform = cknn_transform_unprojected(model->transform);
	CknnSpace space = {
		.kernel = cknn_kernel, .metric = model->metric, .ndims = transform.input_dims};
	int ncomponents = model->recipe.output_dims;
	CknnExamples *examples = cknn_examples_load(model, &transform, lesson->nrows,
												PROJECTION_ROWS, model->recipe.seed);
	const int *counts = count_nonzero(examples);
	bool is_sound;

	if (examples->nrows == 0)
		cknn_fit_reject_empty("a projection");
	is_sound =
		cknn_supervised(&space, examples, ncomponents, lesson->projection->entries);
	for (int i = 0; i < space.ndims * ncomponents; i++)
		is_sound &= isfinite(lesson->projection->entries[i]) != 0;
	if (!is_sound)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("the supervised projection did not converge"),
				errhint("Set scale to standard, or try another seed."));
	place_unseen_values(model, counts, lesson->projection->entries);
}

void
cknn_distance_learn(CknnModel *model, int redo, const CknnBuckets *buckets,
					const Bitmapset *set)
{
	int ndims = model->transform.input_dims;
	Lesson lesson = {.nrows = cknn_buckets_nrows(buckets, set)};

	if (model->learns_scale && (redo & CKNN_REDO_SCALE))
	{
		lesson.model = cknn_buckets_restrict(model, set);
		lesson.factor = (CknnDoubles){ndims, palloc(sizeof(double) * ndims)};
		cknn_host_with_scratch(learn_scale, &lesson);
		cknn_transform_set_scale(&model->transform,
								 cknn_doubles_in_array(model->transform.shift),
								 lesson.factor);
		if (cknn_model_is_learned(model) && !model->is_supervised)
			model->transform.projection = cknn_fit_projection(
				model, model->recipe.output_dims, model->recipe.seed);
	}
	if (model->is_supervised && (redo & CKNN_REDO_PROJECTION))
	{
		lesson.model = cknn_buckets_restrict(model, set);
		lesson.projection = cknn_projection_make(model->recipe);
		cknn_host_with_scratch(learn_projection, &lesson);
		model->transform.projection = lesson.projection;
	}
}

/*
 * distance.c
 *		Learning a model's scale and its projection from the targets of some rows.
 *
 * A sample of them is loaded as examples.  These vote as the model's rows do: within
 * their scope, outside their group, if they match, and by their own weights and their
 * classes'.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "fit/distance.h"
#include "fit/fit.h"
#include "fit/objective.h"
#include "fit/profile.h"
#include "kernel/host.h"
#include "learn/relevance.h"
#include "learn/supervised.h"
#include "model/options.h"
#include "model/rows.h"
#include "pg/guc.h"
#include "pg/hash.h"
#include "search/operand.h"
#include "search/predictor.h"
#include "transform/row_vector.h"

/* These are constants, so that memory settings cannot change what is learned. */
#define MAX_ENTRIES (32 * 1024 * 1024)
#define MAX_VALUES_NBYTES ((Size) 32 * 1024 * 1024)

/*
 * A row learns only from its own scope.  So if there are many scopes, the sample takes
 * just some of them, but at least this many.
 */
#define MIN_SCOPES 200

#define SCALE_ROWS 20000
#define PROJECTION_ROWS 30000

/* Finding neighbors among the examples takes time in proportion to this. */
#define SCALE_ENTRIES (8 * 1024 * 1024)

/* The statement's columns.  Then each comparison of match has its two sides. */
enum
{
	COLUMN_VECTOR,
	COLUMN_TARGET,
	COLUMN_WEIGHT,
	COLUMN_SCOPE,
	COLUMN_GROUP,
	COLUMN_COMPARISONS,
};

typedef struct Numbered
{
	CknnMapEntry entry;
	int number;
	int nrows;
} Numbered;

/* Gives values the numbers from 0, in order of their first appearance. */
typedef struct Numbering
{
	CknnFieldMap *map; /* NULL if the model has no such column */
	int count;
} Numbering;

/* A row's two sides of the comparisons.  Either is empty if a NULL makes it fail. */
typedef struct Sides
{
	Datum *values;
	CknnOperands operands;
} Sides;

typedef struct Loader
{
	CknnExamples examples;
	CknnPredictor *predictor;
	MemoryContext values_context;
	Numbering labels;
	Numbering scopes;
	Numbering groups;
	Numbered **classes; /* of each row */
	double *targets;
	double *votes;
	Sides *sides;
	Oid operand_types[CKNN_MAX_COMPARISONS];
} Loader;

static Numbering
begin_numbering(const Loader *loader, const CknnColumn *column)
{
	CknnField *field = palloc(sizeof(CknnField));

	if (column == NULL)
		return (Numbering){NULL};
	cknn_field_init(field, column);
	return (Numbering){
		cknn_map_create(field, sizeof(Numbered), loader->values_context)};
}

static Numbered *
enter(Numbering *numbering, Datum value)
{
	Numbered *numbered = cknn_map_enter(numbering->map, value);

	if (numbered->nrows++ == 0)
		numbered->number = numbering->count++;
	return numbered;
}

static bool
matches(int query, int row, void *arg)
{
	const Loader *loader = arg;

	return loader->sides[query].operands.count > 0 &&
		   loader->sides[row].values != NULL &&
		   cknn_conditions_hold(&loader->predictor->conditions,
								loader->sides[query].operands,
								loader->sides[row].values);
}

static Sides
read_sides(const Loader *loader, const TupleTableSlot *slot)
{
	const CknnConditions *conditions = &loader->predictor->conditions;
	Datum operands[CKNN_MAX_COMPARISONS];
	bool nulls[CKNN_MAX_COMPARISONS];
	MemoryContext caller;
	Sides sides = {0};

	for (int i = 0; i < conditions->nmatched; i++)
	{
		int column = COLUMN_COMPARISONS + 2 * i + 1;
		NullableDatum operand = cknn_operand_read(
			&conditions->items[i], NULL,
			&(CknnValue){loader->operand_types[i], slot->tts_values[column],
						 slot->tts_isnull[column]});

		operands[i] = operand.value;
		nulls[i] = operand.isnull;
	}
	caller = MemoryContextSwitchTo(loader->values_context);
	if (!cknn_operands_unpack(conditions, conditions->nmatched, operands, nulls,
							  &sides.operands))
		sides.operands.count = 0;
	sides.values = palloc(sizeof(Datum) * conditions->nmatched);
	for (int i = 0; i < conditions->nmatched && sides.values != NULL; i++)
		if (slot->tts_isnull[COLUMN_COMPARISONS + 2 * i])
			sides.values = NULL;
		else
			sides.values[i] =
				cknn_field_copy(&conditions->items[i].field,
								slot->tts_values[COLUMN_COMPARISONS + 2 * i]);
	MemoryContextSwitchTo(caller);
	return sides;
}

static bool
add_row(TupleTableSlot *slot, void *arg)
{
	Loader *loader = arg;
	CknnExamples *examples = &loader->examples;
	const CknnModel *model = loader->predictor->model;
	const Datum *values = slot->tts_values;
	int row = examples->nrows;

	if (model->scope != NULL && slot->tts_isnull[COLUMN_SCOPE])
		return true;
	examples->nrows++;
	memcpy(cknn_examples_row(examples, row),
		   cknn_vector_from_datum(values[COLUMN_VECTOR])->values,
		   sizeof(float) * examples->ndims);
	loader->votes[row] = DatumGetFloat8(values[COLUMN_WEIGHT]);
	if (model->task == CKNN_TASK_REGRESSION)
		loader->targets[row] = cknn_number_to_double(getBaseType(model->target->type),
													 values[COLUMN_TARGET]);
	else
		loader->classes[row] = enter(&loader->labels, values[COLUMN_TARGET]);
	if (model->classes != NULL)
		loader->votes[row] /=
			cknn_predictor_class_size(loader->predictor, values[COLUMN_TARGET]);
	examples->scopes[row] =
		model->scope == NULL ? 0 : enter(&loader->scopes, values[COLUMN_SCOPE])->number;
	examples->groups[row] = slot->tts_isnull[COLUMN_GROUP]
								? loader->groups.count++
								: enter(&loader->groups, values[COLUMN_GROUP])->number;
	if (model->match != NIL)
		loader->sides[row] = read_sides(loader, slot);
	return MemoryContextMemAllocated(loader->values_context, true) < MAX_VALUES_NBYTES;
}

/* Filters by hash, so that the sort gets only a few more rows than its limit keeps. */
static void
thin(CknnStatement *statement, const CknnModel *model, double share, int64 seed)
{
	double scope_share = 1;

	if (model->scope != NULL && share < 1)
	{
		CknnValueCounts scopes =
			cknn_count_values(model, model->scope, CKNN_TOTALS_ONLY, 0);

		/*
		 * The effective number of scopes (Kish, 1965), which is lower if their sizes
		 * differ.  With a plain count, a sample of scopes could miss the few that have
		 * most of the rows.
		 */
		double nscopes = scopes.nrows > 0 ? (double) scopes.nrows *
												(double) scopes.nrows / scopes.sum_sq
										  : 1;

		scope_share = Min(Max(share, MIN_SCOPES / nscopes), 1);
		cknn_sampling_keep_share(statement,
								 cknn_hash_sql(list_make1(model->scope),
											   cknn_column_sql(model->scope), seed),
								 scope_share);
	}
	cknn_sampling_keep_share(statement, cknn_sampling_hash_sql(model, seed),
							 1.1 * share / scope_share);
}

static const char *
column_or_null_sql(const CknnColumn *column)
{
	return column == NULL ? "NULL" : cknn_column_sql(column);
}

static void
select_rows(CknnStatement *statement, Loader *loader, const CknnTransform *transform)
{
	const CknnModel *model = loader->predictor->model;
	const CknnConditions *conditions = &loader->predictor->conditions;
	StringInfoData columns;

	cknn_rows_begin(statement, model);
	initStringInfo(&columns);
	appendStringInfo(
		&columns, "%s, %s, %s::pg_catalog.float8, %s, %s",
		cknn_row_vector_sql(statement, &(CknnPipeline){model->features, *transform},
							NULL, cknn_rows_id_sql(model)),
		cknn_column_sql(model->target),
		model->row_weights == NULL ? "1" : cknn_column_sql(model->row_weights),
		column_or_null_sql(model->scope), column_or_null_sql(model->groups));
	for (int i = 0; i < conditions->nmatched; i++)
	{
		const CknnCondition *condition = &conditions->items[i];
		const CknnColumn *operand = cknn_operand_column(condition, model->source);

		if (operand == NULL)
			cknn_operand_reject_missing(
				condition,
				"Learning predicts each row from the others, so it reads that from the source's column of that name.");
		loader->operand_types[i] = getBaseType(operand->type);
		appendStringInfo(&columns, ", %s, %s", cknn_column_sql(condition->column),
						 cknn_column_sql(operand));
	}
	cknn_rows_select(statement, model, columns.data);
}

/* Gives the examples their votes, targets and stakes, once all rows are in. */
static void
finish_examples(Loader *loader, bool is_balanced)
{
	CknnExamples *examples = &loader->examples;
	CknnMoments moments = {0};
	double largest = 0;
	double deviation;

	for (int i = 0; i < examples->nrows; i++)
		largest = Max(largest, loader->votes[i]);
	for (int i = 0; i < examples->nrows; i++)
		examples->votes[i] =
			loader->votes[i] > 0 ? (float) (loader->votes[i] / largest) : 0;

	if (loader->predictor->model->task == CKNN_TASK_CLASSIFICATION)
	{
		/* If the objective weighs classes equally, so does the loss. */
		examples->nclasses = loader->labels.count;
		for (int i = 0; i < examples->nrows; i++)
		{
			examples->labels[i] = loader->classes[i]->number;
			examples->stakes[i] = !is_balanced ? 1
											   : (float) examples->nrows /
													 (float) examples->nclasses /
													 (float) loader->classes[i]->nrows;
		}
		return;
	}

	/* Standardize the targets.  Dividing by the largest keeps the squares in range. */
	largest = 0;
	for (int i = 0; i < examples->nrows; i++)
		largest = Max(largest, fabs(loader->targets[i]));
	for (int i = 0; i < examples->nrows && largest > 0; i++)
		cknn_moments_add(&moments, loader->targets[i] /= largest);
	deviation = sqrt(cknn_moments_variance(&moments));
	for (int i = 0; i < examples->nrows; i++)
	{
		examples->stakes[i] = 1;
		examples->values[i] =
			deviation > 0
				? (float) ((loader->targets[i] - cknn_moments_mean(&moments)) /
						   deviation)
				: 0;
	}
}

/*
 * Loads at most max_rows rows, through the transform, which must have no projection.
 * nrows is about how many the model has, and must be at least 1.
 */
static CknnExamples *
load_examples(const CknnModel *model, const CknnTransform *transform, int64 nrows,
			  int max_rows, int64 seed)
{
	int ndims = transform->input_dims;
	int capacity = (int) Min(Min(max_rows, MAX_ENTRIES / ndims), nrows);
	CknnObjectiveId objective = cknn_objective_id(model);
	Loader *loader = palloc(sizeof(Loader));
	CknnStatement statement;

	Assert(cknn_transform_projection(transform) == NULL && nrows > 0);
	*loader = (Loader){{.ndims = ndims,
						.rows = cknn_host_alloc(capacity, sizeof(float) * ndims),
						.labels = palloc(sizeof(int) * capacity),
						.values = palloc(sizeof(float) * capacity),
						.seeks_median = objective == CKNN_OBJECTIVE_MAE,
						.votes = palloc(sizeof(float) * capacity),
						.stakes = palloc(sizeof(float) * capacity),
						.scopes = palloc(sizeof(int) * capacity),
						.groups = palloc(sizeof(int) * capacity),
						.matches = model->match != NIL ? matches : NULL,
						.arg = loader,
						.has_conditions = model->scope != NULL ||
										  model->groups != NULL || model->match != NIL,
						.seed = seed},
					   cknn_predictor_make(model),
					   AllocSetContextCreate(CurrentMemoryContext, "cknn examples",
											 ALLOCSET_DEFAULT_SIZES),
					   .classes = palloc(sizeof(Numbered *) * capacity),
					   .targets = palloc(sizeof(double) * capacity),
					   .votes = palloc(sizeof(double) * capacity),
					   .sides = palloc(sizeof(Sides) * capacity)};
	loader->labels = begin_numbering(loader, model->target);
	loader->scopes = begin_numbering(loader, model->scope);
	loader->groups = begin_numbering(loader, model->groups);

	select_rows(&statement, loader, transform);
	thin(&statement, model, (double) capacity / (double) nrows, seed);
	cknn_sampling_order(&statement, model, seed, capacity);
	statement.required = bms_add_range(NULL, COLUMN_VECTOR, COLUMN_WEIGHT);
	cknn_statement_run(&statement, add_row, loader);

	finish_examples(loader, objective == CKNN_OBJECTIVE_BALANCED_ACCURACY);
	return &loader->examples;
}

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
learn_scale(const CknnModel *model, int64 nrows, double *scale)
{
	CknnTransform standard = cknn_transform_unprojected(model->transform);
	int ndims = standard.input_dims;
	int *units = palloc(sizeof(int) * ndims);
	double *factors = palloc(sizeof(double) * ndims);
	int nunits = assign_units(model, units, factors);
	CknnExamples *examples;

	cknn_transform_remove(&standard, CKNN_LAYER_CENTER);
	examples =
		load_examples(model, &standard, nrows, Min(SCALE_ROWS, SCALE_ENTRIES / ndims),
					  model->holdout.seed);
	if (examples->nrows == 0)
		cknn_fit_reject_empty("a learned scale");
	cknn_relevance_learn(examples, units, nunits, factors);
	for (int i = 0; i < ndims; i++)
		scale[i] = cknn_transform_factor(&standard).values[i] * factors[units[i]];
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
learn_projection(const CknnModel *model, int64 nrows, float *matrix)
{
	CknnTransform transform = cknn_transform_unprojected(model->transform);
	CknnSpace space = {
		.kernel = cknn_kernel, .metric = model->metric, .ndims = transform.input_dims};
	int ncomponents = model->recipe.output_dims;
	CknnExamples *examples =
		load_examples(model, &transform, nrows, PROJECTION_ROWS, model->recipe.seed);
	int *counts = palloc0(sizeof(int) * space.ndims);
	bool is_sound;

	if (examples->nrows == 0)
		cknn_fit_reject_empty("a projection");

	/* Count, for each dimension, the examples in which it is not 0. */
	for (int i = 0; i < examples->nrows; i++)
		for (int j = 0; j < space.ndims; j++)
			counts[j] += cknn_examples_row(examples, i)[j] != 0;

	is_sound = cknn_supervised(&space, examples, ncomponents, matrix);
	for (int i = 0; i < space.ndims * ncomponents; i++)
		is_sound &= isfinite(matrix[i]) != 0;
	if (!is_sound)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("the supervised projection did not converge"),
				errhint("Set scale to standard, or try another seed."));
	place_unseen_values(model, counts, matrix);
}

void
cknn_distance_learn(CknnModel *model, int redo, const CknnBuckets *buckets,
					const Bitmapset *set)
{
	int ndims = model->transform.input_dims;
	int64 nrows = cknn_buckets_nrows(buckets, set);
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch =
		AllocSetContextCreate(caller, "cknn learning", ALLOCSET_DEFAULT_SIZES);

	if (model->learns_scale && (redo & CKNN_REDO_SCALE))
	{
		CknnDoubles factor = {ndims, palloc(sizeof(double) * ndims)};

		MemoryContextSwitchTo(scratch);
		learn_scale(cknn_buckets_restrict(model, set), nrows, factor.values);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
		cknn_transform_set_scale(&model->transform,
								 cknn_transform_shift(&model->transform), factor);
		if (cknn_model_is_learned(model) && !model->is_supervised)
			cknn_transform_set_projection(
				&model->transform, cknn_fit_projection(model, model->recipe.output_dims,
													   model->recipe.seed));
	}
	if (model->is_supervised && (redo & CKNN_REDO_PROJECTION))
	{
		CknnProjection *projection = cknn_projection_make(model->recipe);

		MemoryContextSwitchTo(scratch);
		learn_projection(cknn_buckets_restrict(model, set), nrows, projection->entries);
		MemoryContextSwitchTo(caller);
		cknn_transform_set_projection(&model->transform, projection);
	}
	MemoryContextDelete(scratch);
}

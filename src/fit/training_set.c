/*
 * training_set.c
 *		The sample of a model's rows that it learns from, in memory.
 *
 * Its examples vote as the model's rows do: within their scope, outside their group, if
 * they match, and by their own weights and their classes'.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "fit/fit.h"
#include "fit/objective.h"
#include "fit/profile.h"
#include "fit/training_set.h"
#include "kernel/elementary.h"
#include "model/rows.h"
#include "pg/hash.h"
#include "search/operand.h"
#include "search/ranks.h"
#include "transform/row_vector.h"

/* These are constants, so that memory settings cannot change what is learned. */
#define MAX_ROWS 200000
#define MAX_NUMBERS (40 * 1024 * 1024)
#define MAX_ENTRIES_NBYTES (120 * 1024 * 1024)
#define MAX_VALUES_NBYTES ((Size) 64 * 1024 * 1024)

/*
 * A row learns only from its own scope.  So if there are many scopes, the sample takes
 * just some of them, but at least this many.
 */
#define MIN_SCOPES 200

/*
 * The statement's columns.  Then each comparison of match has its two sides, and then
 * come the fields of the predictor's rows, and the columns that give entries.
 */
enum
{
	COLUMN_VECTOR,
	COLUMN_BUCKET,
	COLUMN_SCOPE,
	COLUMN_GROUP,
	COLUMN_COMPARISONS,
};

typedef struct Numbered
{
	CknnMapEntry entry;
	bool is_known;
	int number;
} Numbered;

/* Gives values the numbers from 0, in order of their first appearance. */
typedef struct Numbering
{
	CknnFieldMap *map; /* NULL if the model has no such column */
	int count;
} Numbering;

/* A row's two sides of the comparisons.  A NULL leaves it with no operands. */
typedef struct Sides
{
	NullableDatum *values;
	CknnOperands operands;
} Sides;

typedef struct Loader
{
	CknnTrainingSet *set;
	CknnPredictor *predictor;
	MemoryContext values_context;
	Numbering labels;
	Numbering scopes;
	Numbering groups;
	Sides *sides;
	List *listing; /* the positions of the features that give entries */
	StringInfoData entries;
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

static int
enter(Numbering *numbering, Datum value)
{
	Numbered *numbered = cknn_map_enter(numbering->map, value);

	if (!numbered->is_known)
		numbered->number = numbering->count++;
	numbered->is_known = true;
	return numbered->number;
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
	sides.values = palloc0(sizeof(NullableDatum) * conditions->nmatched);
	for (int i = 0; i < conditions->nmatched; i++)
	{
		int column = COLUMN_COMPARISONS + 2 * i;

		sides.values[i].isnull = slot->tts_isnull[column];
		if (!slot->tts_isnull[column])
			sides.values[i].value =
				cknn_field_copy(&conditions->items[i].field, slot->tts_values[column]);
	}
	MemoryContextSwitchTo(caller);
	return sides;
}

static bool
add_row(TupleTableSlot *slot, void *arg)
{
	Loader *loader = arg;
	CknnTrainingSet *set = loader->set;
	CknnExamples *examples = &set->examples;
	CknnRowType *type = &loader->predictor->row_type;
	const CknnModel *model = loader->predictor->model;
	int first_field = COLUMN_COMPARISONS + 2 * examples->nconditions;
	Datum *values = slot->tts_values;
	int row = examples->nrows;

	if ((model->scope != NULL && slot->tts_isnull[COLUMN_SCOPE]) ||
		!cknn_row_is_complete(type, slot->tts_isnull + first_field))
		return true;
	cknn_row_check_id(&type->id, slot->tts_isnull + first_field);
	examples->nrows++;
	memcpy(cknn_rows_at(set->features.rows, row),
		   cknn_vector_from_datum(values[COLUMN_VECTOR])->values,
		   sizeof(float) * set->features.rows.ndims);
	set->rows[row] = cknn_row_make(type, values + first_field, loader->values_context);
	set->buckets[row] = (int) DatumGetInt64(values[COLUMN_BUCKET]);
	examples->labels[row] =
		model->task == CKNN_TASK_REGRESSION
			? 0
			: enter(&loader->labels, cknn_row_target(type, set->rows[row]));
	examples->scopes[row] =
		model->scope == NULL ? 0 : enter(&loader->scopes, values[COLUMN_SCOPE]);
	examples->groups[row] = slot->tts_isnull[COLUMN_GROUP]
								? loader->groups.count++
								: enter(&loader->groups, values[COLUMN_GROUP]);
	if (model->match != NIL)
		loader->sides[row] = read_sides(loader, slot);

	set->spans[row].first = set->nentries;
	for (int i = 0, count = list_length(loader->listing); i < count; i++)
	{
		int column = slot->tts_nvalid - count + i;

		cknn_pipeline_add_entries(
			model->features, list_nth_int(loader->listing, i),
			(NullableDatum){values[column], slot->tts_isnull[column]},
			&loader->entries);
	}
	set->spans[row].end = set->nentries = loader->entries.len / sizeof(CknnNonzero);
	return loader->entries.len < MAX_ENTRIES_NBYTES &&
		   MemoryContextMemAllocated(loader->values_context, true) < MAX_VALUES_NBYTES;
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
	appendStringInfo(&columns, "%s, %s, %s, %s",
					 cknn_row_vector_sql(statement,
										 &(CknnPipeline){model->features, *transform},
										 NULL, cknn_rows_id_sql(model)),
					 cknn_bucket_sql(model), column_or_null_sql(model->scope),
					 column_or_null_sql(model->groups));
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
	appendStringInfo(&columns, ", %s", cknn_columns_sql(cknn_rows_fields(model)));
	for (int i = 0; cknn_model_reads_entries(model) && i < list_length(model->features);
		 i++)
		if (cknn_feature_is_symbolic(list_nth(model->features, i)))
		{
			loader->listing = lappend_int(loader->listing, i);
			appendStringInfo(&columns, ", %s",
							 cknn_column_sql(list_nth(model->features, i)));
		}
	cknn_rows_select(statement, model, columns.data);
	statement->required = bms_make_singleton(COLUMN_VECTOR);
}

/* A weight that is not valid is an error only once its row is a neighbor. */
static void
set_votes(CknnTrainingSet *set)
{
	CknnPredictor *predictor = set->predictor;
	const CknnRowType *type = &predictor->row_type;
	int nrows = set->examples.nrows;
	double *votes = palloc(sizeof(double) * nrows);
	double largest = 0;

	for (int i = 0; i < nrows; i++)
	{
		votes[i] = predictor->model->row_weights == NULL
					   ? 1
					   : cknn_row_weight(type, set->rows[i]);
		if (!(votes[i] <= CKNN_MAX_ROW_WEIGHT))
			votes[i] = 0;
		if (predictor->model->classes != NULL)
			votes[i] /= cknn_predictor_class_size(predictor,
												  cknn_row_target(type, set->rows[i]));
		largest = Max(largest, votes[i]);
	}
	for (int i = 0; i < nrows; i++)
		set->examples.votes[i] = votes[i] > 0 ? (float) (votes[i] / largest) : 0;
}

/* If the objective weighs classes equally, so does the loss. */
static void
set_stakes(CknnExamples *examples, bool is_balanced)
{
	int *sizes = palloc0(sizeof(int) * examples->nclasses);

	for (int i = 0; i < examples->nrows; i++)
		sizes[examples->labels[i]]++;
	for (int i = 0; i < examples->nrows; i++)
	{
		examples->values[i] = 1;
		examples->stakes[i] = !is_balanced ? 1
										   : (float) examples->nrows /
												 (float) examples->nclasses /
												 (float) sizes[examples->labels[i]];
	}
}

/* Standardizes the targets.  Dividing by the largest keeps the squares in range. */
static void
set_values(CknnTrainingSet *set)
{
	CknnExamples *examples = &set->examples;
	double *targets = palloc(sizeof(double) * examples->nrows);
	CknnMoments moments = {0};
	double largest = 0;
	double deviation;

	for (int i = 0; i < examples->nrows; i++)
	{
		targets[i] = DatumGetFloat8(cknn_training_set_target(set, i));
		largest = Max(largest, fabs(targets[i]));
	}
	for (int i = 0; i < examples->nrows && largest > 0; i++)
		cknn_moments_add(&moments, targets[i] /= largest);
	deviation = sqrt(cknn_moments_variance(&moments));
	for (int i = 0; i < examples->nrows; i++)
	{
		examples->stakes[i] = 1;
		examples->values[i] =
			deviation > 0
				? (float) ((targets[i] - cknn_moments_mean(&moments)) / deviation)
				: 0;
	}
}

/*
 * If each row admits only its own value, a comparison acts as a scope.  It is made part
 * of the scope, since labels may then mean other things in other parts.
 */
static void
divide_scopes(CknnExamples *examples, int condition)
{
	const CknnRankRanges *admitted = &examples->conditions[condition];
	int32 *parts = palloc(sizeof(int32) * examples->nrows);

	for (int row = 0; row < examples->nrows; row++)
	{
		const int32 *ranks = examples->ranks + (Size) row * examples->nconditions;
		const CknnRankRange *range = admitted->ranges + admitted->starts[row];
		int count = admitted->starts[row + 1] - admitted->starts[row];

		parts[row] = ranks[0] >= 0 ? ranks[condition] : count > 0 ? range->low : 0;
		if (count > 1 ||
			(count == 1 && (range->low != parts[row] || range->end != parts[row] + 1)))
			return;
	}
	for (int row = 0; row < examples->nrows; row++)
		examples->scopes[row] =
			(int) (cknn_mix(cknn_mix(examples->scopes[row]) + parts[row]) >> 34);
}

/* Each example is both a query and a row. */
static void
rank_sides(const Loader *loader)
{
	CknnExamples *examples = &loader->set->examples;
	const CknnConditions *conditions = &loader->predictor->conditions;
	int count = examples->nconditions;
	CknnBlockOperands operands[CKNN_MAX_COMPARISONS];
	CknnRanks *ranks;

	for (int c = 0; c < count; c++)
	{
		StringInfoData values;

		initStringInfo(&values);
		operands[c].starts = palloc0(sizeof(int) * (examples->nrows + 1));
		for (int i = 0; i < examples->nrows; i++)
		{
			CknnOperands own = loader->sides[i].operands;

			if (own.count > 0)
				appendBinaryStringInfo(&values, (char *) own.items[c].values,
									   (int) sizeof(Datum) * own.items[c].count);
			operands[c].starts[i + 1] = values.len / (int) sizeof(Datum);
		}
		operands[c].values = (Datum *) values.data;
	}
	ranks = cknn_ranks_of_operands(conditions->items, count, operands, examples->nrows);
	examples->conditions = unconstify(CknnRankRanges *, cknn_ranks_ranges(ranks));
	examples->ranks = palloc(sizeof(int32) * examples->nrows * count);
	for (Size i = 0; i < (Size) examples->nrows; i++)
		if (!cknn_ranks_find(ranks, loader->sides[i].values,
							 examples->ranks + i * count))
			examples->ranks[i * count] = -1;
	for (int c = 0; c < count; c++)
		divide_scopes(examples, c);
}

/* Columns may divide each row's features differently, so the last takes any rest. */
static CknnOrigin *
find_origins(const CknnModel *model)
{
	const int *widths = cknn_profile_widths(model);
	CknnOrigin *origins = palloc(sizeof(CknnOrigin) * model->transform.input_dims);
	int ncolumns = list_length(model->features);

	for (int j = 0, column = -1, end = 0; j < model->transform.input_dims; j++)
	{
		const CknnFeature *feature;

		while (j >= end && column < ncolumns - 1)
			end += widths[++column];
		feature = list_nth(model->features, column);
		origins[j] = (CknnOrigin){
			column, Max(widths[column], 1), cknn_feature_is_symbolic(feature),
			feature->values != NULL ? Max(j + 1 + CKNN_CODE_DIMS - end, 0) : 0};
	}
	return origins;
}

/*
 * Each feature is stored relative to its value nearest 0, which neither an offset nor a
 * far outlier can make coarse.  A power of two then brings its column into range.
 */
static void
choose_storage(const CknnModel *model, CknnTrainingSet *set)
{
	int ndims = model->transform.input_dims;
	const CknnSpread *spreads = cknn_summarize_moments(model, NULL, ndims);
	double *ranges = palloc0(sizeof(double) * list_length(model->features));
	CknnFeatureRows *features = &set->features;

	features->shifts = palloc(sizeof(double) * ndims);
	features->factors = palloc(sizeof(double) * ndims);
	for (int j = 0; j < ndims; j++)
	{
		double *range = &ranges[set->origins[j].column];

		features->shifts[j] = Max(spreads[j].least, Min(spreads[j].most, 0));
		*range = fmax(*range, spreads[j].most / 2 - spreads[j].least / 2);
	}
	for (int j = 0; j < ndims; j++)
	{
		int exponent;

		frexp(ranges[set->origins[j].column], &exponent);
		features->factors[j] = ldexp(1, Min(-exponent, 1000));
	}
}

CknnTrainingSet *
cknn_training_set_load(const CknnModel *whole, const CknnBuckets *buckets,
					   const Bitmapset *members, const char *what)
{
	const CknnModel *model = cknn_buckets_restrict(whole, members);
	CknnObjectiveId objective = cknn_objective_id(model);
	int ndims = model->transform.input_dims;
	int64 nrows = cknn_buckets_nrows(buckets, members);
	int capacity = (int) Min(Min(MAX_ROWS, MAX_NUMBERS / Max(ndims, 1)), nrows);
	CknnTrainingSet *set = palloc(sizeof(CknnTrainingSet));
	Loader loader = {set, cknn_predictor_make(model),
					 AllocSetContextCreate(CurrentMemoryContext, "cknn training set",
										   ALLOCSET_DEFAULT_SIZES)};
	CknnTransform storing = {ndims};
	CknnStatement statement;

	if (capacity == 0 || ndims == 0)
		cknn_fit_reject_empty(what);
	*set =
		(CknnTrainingSet){{.labels = palloc(sizeof(int) * capacity),
						   .values = palloc(sizeof(float) * capacity),
						   .seeks_median = objective == CKNN_OBJECTIVE_MAE,
						   .votes = palloc(sizeof(float) * capacity),
						   .stakes = palloc(sizeof(float) * capacity),
						   .scopes = palloc(sizeof(int) * capacity),
						   .groups = palloc(sizeof(int) * capacity),
						   .nconditions = list_length(model->match)},
						  {{ndims, cknn_host_alloc(capacity, sizeof(float) * ndims)}},
						  find_origins(model),
						  palloc(sizeof(CknnSpan) * capacity),
						  .predictor = loader.predictor,
						  palloc(sizeof(CknnRow *) * capacity),
						  palloc(sizeof(int) * capacity)};
	loader.labels = begin_numbering(&loader, model->target);
	loader.scopes = begin_numbering(&loader, model->scope);
	loader.groups = begin_numbering(&loader, model->groups);
	initStringInfo(&loader.entries);
	loader.sides = palloc(sizeof(Sides) * capacity);

	choose_storage(model, set);
	cknn_transform_set_scale(&storing, (CknnDoubles){ndims, set->features.shifts},
							 (CknnDoubles){ndims, set->features.factors});
	select_rows(&statement, &loader, &storing);
	thin(&statement, model, (double) capacity / (double) nrows, model->holdout.seed);
	cknn_sampling_order(&statement, model, model->holdout.seed, capacity);
	cknn_statement_run(&statement, add_row, &loader);
	if (set->examples.nrows == 0)
		cknn_fit_reject_empty(what);

	set->entries = (CknnNonzero *) loader.entries.data;
	set_votes(set);
	set->examples.nclasses = loader.labels.count;
	if (model->task == CKNN_TASK_REGRESSION)
		set_values(set);
	else
		set_stakes(&set->examples, objective == CKNN_OBJECTIVE_BALANCED_ACCURACY);
	if (model->match != NIL)
		rank_sides(&loader);
	return set;
}

Datum
cknn_training_set_target(const CknnTrainingSet *set, int row)
{
	const CknnRowType *type = &set->predictor->row_type;
	Datum target = cknn_row_target(type, set->rows[row]);

	return set->predictor->model->task == CKNN_TASK_REGRESSION
			   ? Float8GetDatum(cknn_number_to_double(type->target->type, target))
			   : target;
}

CknnVector *
cknn_training_set_vector(const CknnTrainingSet *set, const CknnTransform *transform,
						 int row)
{
	CknnFeatureRows features = set->features;
	CknnSpan span = set->spans[row];
	const float *stored = cknn_rows_at(features.rows, row);
	CknnDoubles doubles = {features.rows.ndims,
						   palloc(sizeof(double) * features.rows.ndims)};

	for (int j = 0; j < doubles.ndims; j++)
		doubles.values[j] = stored[j] / features.factors[j] + features.shifts[j];
	return cknn_transform_apply(
		transform, NULL, doubles,
		(CknnSparse){(int) (span.end - span.first), set->entries + span.first});
}

CknnRows
cknn_training_set_vectors(const CknnTrainingSet *set, const CknnTransform *transform,
						  int count)
{
	int ndims = cknn_transform_output_dims(transform);
	CknnRows vectors = {ndims, cknn_host_alloc(count, sizeof(float) * ndims)};
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "cknn row", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);

	for (int i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		memcpy(cknn_rows_at(vectors, i),
			   cknn_training_set_vector(set, transform, i)->values,
			   sizeof(float) * ndims);
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return vectors;
}

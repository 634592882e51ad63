/*
 * tune.c
 *		Scoring a grid of settings, and choosing among them.
 *
 * The grid's variants are the plain features and new projections.  The model itself is
 * scored beside them, since its projection may be one that the grid cannot make, and a
 * stored column or an index may depend on it.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "fit/buckets.h"
#include "fit/fit.h"
#include "fit/tune.h"
#include "pg/notice.h"

#define DEFAULT_NDIMS 4
#define MAX_DEFAULT_DIMS 256

#define PLAIN_SETTINGS "\"projection\": null, \"candidates\": null"

static const int default_ks[] = {1, 3, 5, 7, 11, 15, 25};

typedef struct Variant
{
	const char *method;
	int dims;
	const char *settings; /* members of a JSON object; may be empty */
	List *rows;			  /* of CknnTuningRow */
	bool is_current;	  /* it has the model's own projection */
	bool is_scored;
} Variant;

List *
cknn_tuning_default_ks(const CknnSample *sample)
{
	List *ks = list_make1_int(sample->model->k);

	for (int i = 0; i < (int) lengthof(default_ks) && default_ks[i] < sample->nrows;
		 i++)
		ks = lappend_int(ks, default_ks[i]);
	return ks;
}

/* Powers of two, down from a quarter of the features, or from half if they are few */
List *
cknn_tuning_default_dims(const CknnSample *sample)
{
	int nfeatures = sample->model->transform.input_dims;
	int most = Min(Max(nfeatures / 4, Min(nfeatures / 2, 16)), MAX_DEFAULT_DIMS);
	List *dims = NIL;

	if (!cknn_metric_uses_dots(sample->model->metric) || most < 2)
		return NIL;
	for (int d = (int) pg_prevpower2_32(most);
		 d >= 2 && list_length(dims) < DEFAULT_NDIMS; d /= 2)
		if ((int64) d * nfeatures <= CKNN_MAX_MATRIX_ENTRIES)
			dims = lappend_int(dims, d);
	return dims;
}

static List *
sorted_distinct(List *numbers)
{
	List *result = NIL;
	ListCell *cell;

	list_sort(numbers, list_int_cmp);
	foreach(cell, numbers)
		if (result == NIL || llast_int(result) != lfirst_int(cell))
			result = lappend_int(result, lfirst_int(cell));
	return result;
}

static Variant *
make_variant(const char *method, int dims, const char *settings)
{
	Variant *variant = palloc(sizeof(Variant));

	*variant = (Variant){method, dims, settings};
	return variant;
}

static Variant *
projected_variant(const char *method, int dims, int64 seed)
{
	return make_variant(method, dims,
						psprintf(PLAIN_SETTINGS
								 ", \"method\": \"%s\", \"dims\": %d, \"seed\": %lld",
								 method, dims, (long long) seed));
}

static List *
list_grid_variants(const CknnSample *sample, const List *dims)
{
	int nfeatures = sample->model->transform.input_dims;
	int64 seed = sample->queries.seed;
	List *variants = list_make1(make_variant("none", nfeatures, PLAIN_SETTINGS));
	ListCell *cell;

	foreach(cell, dims)
	{
		cknn_recipe_check(&(CknnRecipe){.method = CKNN_METHOD_GAUSSIAN,
										.input_dims = nfeatures,
										.output_dims = lfirst_int(cell)});
		variants =
			lappend(variants, projected_variant("gaussian", lfirst_int(cell), seed));
	}
	foreach(cell, dims)
		if (lfirst_int(cell) <= cknn_fit_max_components(nfeatures, sample->nrows))
			variants =
				lappend(variants, projected_variant("pca", lfirst_int(cell), seed));
	return variants;
}

static void
add_row(Variant *variant, int k, CknnWeights rule, const char *weights)
{
	CknnTuningRow *row = palloc(sizeof(CknnTuningRow));

	*row = (CknnTuningRow){
		.point = {k, rule},
		.method = variant->method,
		.dims = variant->dims,
		.weights = weights,
		.settings = psprintf("{%s%s\"k\": %d, \"weights\": \"%s\"}", variant->settings,
							 variant->settings[0] != '\0' ? ", " : "", k, weights),
		.keeps_vectors = variant->is_current};
	variant->rows = lappend(variant->rows, row);
}

static void
add_rows_for_k(Variant *variant, int k)
{
	add_row(variant, k, (CknnWeights){CKNN_WEIGHTS_UNIFORM}, "uniform");
	add_row(variant, k, (CknnWeights){CKNN_WEIGHTS_DISTANCE}, "distance");
}

static Variant *
current_variant(const CknnModel *model, int ncandidates)
{
	Variant *variant = make_variant(
		"current", cknn_transform_output_dims(&model->transform),
		ncandidates > 0 ? psprintf("\"candidates\": %d", ncandidates) : "");

	variant->is_current = true;
	return variant;
}

/*
 * The first variant listed has the model exactly as it stands.  A model's option
 * "candidates" cannot be less than its k, so any larger ks get a second variant, in
 * which that option is the largest of them.
 */
static List *
list_current_variants(const CknnModel *model, const List *grid_ks)
{
	List *ks = sorted_distinct(lappend_int(list_copy(grid_ks), model->k));
	Variant *own = current_variant(model, model->candidates);
	Variant *widened = current_variant(model, llast_int(ks));
	ListCell *cell;

	foreach(cell, ks)
	{
		int k = lfirst_int(cell);
		Variant *variant =
			model->candidates > 0 && k > model->candidates ? widened : own;

		add_rows_for_k(variant, k);
		if (cknn_weighting_has_temperature(model->weighting) ||
			(model->weighting == CKNN_WEIGHTS_RANK && k == model->k))
			add_row(variant, k, cknn_model_weights(model), cknn_weights_print(model));
	}
	return widened->rows != NIL ? list_make2(own, widened) : list_make1(own);
}

/* If the variant proves to be the model's own, one search scores the rows of both. */
static void
score_variant(const CknnSample *sample, Variant *variant, Variant *own)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "cknn variant",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	CknnPredictor *predictor =
		cknn_sample_variant(sample, psprintf("{%s}", variant->settings));
	List *rows = variant->rows;
	List *grid = NIL;
	ListCell *cell;

	/* A variant's search can differ only in its projection and its candidates. */
	variant->is_scored = true;
	if (!own->is_scored && predictor->model->candidates == sample->model->candidates &&
		cknn_transform_equal(&predictor->model->transform, &sample->model->transform))
	{
		rows = list_concat_copy(rows, own->rows);
		own->is_scored = true;
	}
	foreach(cell, rows)
		grid = lappend(grid, &((CknnTuningRow *) lfirst(cell))->point);
	cknn_grid_begin(grid, predictor);
	cknn_grid_add(grid, &sample->queries, predictor);
	cknn_grid_end(grid, sample->model);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

/* 0 if the row is the model as it stands, 1 if it keeps its vectors, and else 2 */
static int
degree_of_change(const CknnTuningRow *row, const CknnModel *model)
{
	if (!row->keeps_vectors)
		return 2;
	return row->point.k != model->k || row->point.weights.weighting != model->weighting;
}

static double
merit(const CknnTuningRow *row, const CknnModel *model)
{
	return cknn_objective_merit(cknn_objective_of(model), row->point.score);
}

/* Fewer dimensions win, then the better score, then the lesser change. */
static bool
is_better(const CknnTuningRow *a, const CknnTuningRow *b, const CknnModel *model)
{
	if (a->dims != b->dims)
		return a->dims < b->dims;
	if (merit(a, model) != merit(b, model))
		return merit(a, model) > merit(b, model);
	return degree_of_change(a, model) < degree_of_change(b, model);
}

/* Of rows that are equally good, the first listed wins, which is the plainest. */
static void
recommend(const List *rows, const CknnModel *model, double tolerance)
{
	CknnTuningRow *chosen = NULL;
	double best = NAN;
	ListCell *cell;

	foreach(cell, rows)
		best = fmax(best, merit(lfirst(cell), model));

	/* If the score has the target's units, the tolerance is a share of the best. */
	if (cknn_objective_of(model)->has_units && isfinite(tolerance) && isfinite(best))
		tolerance *= fabs(best);
	foreach(cell, rows)
	{
		CknnTuningRow *row = lfirst(cell);

		if (merit(row, model) >= best - tolerance &&
			(chosen == NULL || is_better(row, chosen, model)))
			chosen = row;
	}

	/* Training chose by more than this score, so a gain within its noise is no gain. */
	foreach(cell, rows)
	{
		CknnTuningRow *row = lfirst(cell);

		if (model->trained.at != 0 && chosen != NULL &&
			degree_of_change(row, model) == 0 && row->dims <= chosen->dims &&
			merit(row, model) + row->point.score.std_error >= merit(chosen, model))
			chosen = row;
	}
	if (chosen != NULL)
		chosen->is_recommended = true;
	else
		ereport(
			NOTICE, errmsg("no settings have a score, so none are recommended"),
			errhint(
				"Look for targets too large to square, or a sample of one class under roc_auc, or a max_distance, scopes, match or groups that leave no neighbors."));
}

List *
cknn_tuning_run(CknnSample *sample, List *ks, List *dims, double tolerance)
{
	const CknnModel *model = sample->model;
	List *variants = list_grid_variants(sample, sorted_distinct(dims));
	List *current = list_current_variants(model, ks);
	List *rows = NIL;
	CknnProgress progress;
	ListCell *cell;
	ListCell *k;

	Assert(ks != NIL && tolerance >= 0);
	ks = sorted_distinct(ks);
	foreach(cell, variants)
		foreach(k, ks)
			add_rows_for_k(lfirst(cell), lfirst_int(k));

	/* With no projection, "none" is the model's own variant under its usual name. */
	foreach(cell, ((Variant *) linitial(variants))->rows)
		((CknnTuningRow *) lfirst(cell))->keeps_vectors =
			!cknn_transform_is_projected(&model->transform);
	variants = list_concat(variants, current);

	/* The rows that the distance was learned from would flatter the model itself. */
	if (cknn_model_learns_distance(model) && model->holdout.nbuckets > 0)
	{
		sample->queries.filter = cknn_buckets_sql(model, cknn_buckets_held_out(model));
		ereport(NOTICE,
				errmsg("scoring only the rows that model \"%s\" did not learn from",
					   model->name));
	}
	cknn_sample_stratify(model, &sample->queries);
	cknn_progress_begin(&progress, model->relid, "distance scored", "distances scored",
						list_length(variants));
	foreach(cell, variants)
	{
		Variant *variant = lfirst(cell);

		if (!variant->is_scored)
			score_variant(sample, variant, linitial(current));
		rows = list_concat(rows, variant->rows);
		cknn_progress_advance(1);
	}
	cknn_progress_end(&progress);
	recommend(rows, model, tolerance);
	return rows;
}

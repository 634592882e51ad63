/*
 * tune.c
 *		Scoring a grid of settings, and choosing among them.
 *
 * The grid's spaces are the plain features and new projections.  The model's own space
 * is scored beside them, since its projection may be one that the grid cannot make, and
 * a stored column or an index may depend on it.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "fit/fit.h"
#include "fit/tune.h"
#include "model/lots.h"
#include "pg/progress.h"

#define DEFAULT_NDIMS 4
#define MAX_DEFAULT_DIMS 256

#define PLAIN_SETTINGS "\"projection\": null, \"candidates\": null"

static const int default_ks[] = {1, 3, 5, 7, 11, 15, 25};

typedef struct Space
{
	const char *method;
	int dims;
	const char *settings; /* members of a JSON object; may be empty */
	List *rows;			  /* of CknnTuningRow */
	bool is_current;	  /* it has the model's own projection */
	bool is_scored;
} Space;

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

static Space *
make_space(const char *method, int dims, const char *settings)
{
	Space *space = palloc(sizeof(Space));

	*space = (Space){method, dims, settings};
	return space;
}

static Space *
projected_space(const CknnSample *sample, const char *method, int dims)
{
	return make_space(method, dims,
					  psprintf(PLAIN_SETTINGS
							   ", \"method\": \"%s\", \"dims\": %d, \"seed\": %lld",
							   method, dims, (long long) sample->queries.seed));
}

static List *
list_grid_spaces(const CknnSample *sample, const List *dims)
{
	int nfeatures = sample->model->transform.input_dims;
	List *spaces = list_make1(make_space("none", nfeatures, PLAIN_SETTINGS));
	ListCell *cell;

	foreach(cell, dims)
	{
		cknn_recipe_check(&(CknnRecipe){.method = CKNN_METHOD_GAUSSIAN,
										.input_dims = nfeatures,
										.output_dims = lfirst_int(cell)});
		spaces = lappend(spaces, projected_space(sample, "gaussian", lfirst_int(cell)));
	}
	foreach(cell, dims)
		if (lfirst_int(cell) <= cknn_fit_max_components(nfeatures, sample->nrows))
			spaces = lappend(spaces, projected_space(sample, "pca", lfirst_int(cell)));
	return spaces;
}

static void
add_row(Space *space, int k, CknnWeights rule, const char *weights)
{
	CknnTuningRow *row = palloc(sizeof(CknnTuningRow));

	*row = (CknnTuningRow){
		.candidate = {k, rule},
		.method = space->method,
		.dims = space->dims,
		.weights = weights,
		.settings = psprintf("{%s%s\"k\": %d, \"weights\": \"%s\"}", space->settings,
							 space->settings[0] != '\0' ? ", " : "", k, weights),
		.keeps_space = space->is_current};
	space->rows = lappend(space->rows, row);
}

static void
add_rows_for_k(Space *space, int k)
{
	add_row(space, k, (CknnWeights){CKNN_WEIGHTS_UNIFORM}, "uniform");
	add_row(space, k, (CknnWeights){CKNN_WEIGHTS_DISTANCE}, "distance");
}

static Space *
current_space(const CknnModel *model, int ncandidates)
{
	Space *space =
		make_space("current", cknn_transform_output_dims(&model->transform),
				   ncandidates > 0 ? psprintf("\"candidates\": %d", ncandidates) : "");

	space->is_current = true;
	return space;
}

/*
 * The first space listed has the model exactly as it stands.  A model's option
 * "candidates" cannot be less than its k, so any larger ks get a second space, in which
 * that option is the largest of them.
 */
static List *
list_current_spaces(const CknnModel *model, const List *grid_ks)
{
	List *ks = sorted_distinct(lappend_int(list_copy(grid_ks), model->k));
	Space *own = current_space(model, model->candidates);
	Space *widened = current_space(model, llast_int(ks));
	ListCell *cell;

	foreach(cell, ks)
	{
		int k = lfirst_int(cell);
		Space *space = model->candidates > 0 && k > model->candidates ? widened : own;

		add_rows_for_k(space, k);
		if (model->weighting == CKNN_WEIGHTS_SOFTMAX ||
			(model->weighting == CKNN_WEIGHTS_RANK && k == model->k))
			add_row(space, k, cknn_model_weights(model), cknn_weights_print(model));
	}
	return widened->rows != NIL ? list_make2(own, widened) : list_make1(own);
}

/* A variant's search can differ only in its projection and its candidates. */
static bool
finds_same_neighbors(const CknnModel *variant, const CknnModel *model)
{
	const CknnProjection *a = variant->transform.projection;
	const CknnProjection *b = model->transform.projection;

	return variant->candidates == model->candidates &&
		   (a == NULL || b == NULL ? a == b : cknn_projection_equal(a, b));
}

/* If the space proves to be the model's own, one search scores the rows of both. */
static void
score_space(const CknnSample *sample, Space *space, Space *own)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "cknn variant",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	CknnPredictor *variant =
		cknn_sample_variant(sample, psprintf("{%s}", space->settings));
	List *rows = space->rows;
	List *candidates = NIL;
	ListCell *cell;

	space->is_scored = true;
	if (!own->is_scored && finds_same_neighbors(variant->model, sample->model))
	{
		rows = list_concat_copy(rows, own->rows);
		own->is_scored = true;
	}
	foreach(cell, rows)
		candidates = lappend(candidates, &((CknnTuningRow *) lfirst(cell))->candidate);
	cknn_candidates_begin(candidates, variant);
	cknn_candidates_add(candidates, &sample->queries, variant);
	cknn_candidates_end(candidates, sample->model);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

/* 0 if the row is the model as it stands, 1 if it keeps its space, and else 2 */
static int
degree_of_change(const CknnTuningRow *row, const CknnModel *model)
{
	if (!row->keeps_space)
		return 2;
	return row->candidate.k != model->k ||
		   row->candidate.weights.weighting != model->weighting;
}

static double
merit(const CknnTuningRow *row, const CknnModel *model)
{
	return cknn_objective_merit(cknn_objective_of(model), row->candidate.score);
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
	if (chosen != NULL)
		chosen->is_recommended = true;
	else
		ereport(
			NOTICE, errmsg("no settings have a score, so none are recommended"),
			errhint(
				"Look for targets too large to square, or a sample of one class under roc_auc, or a max_distance, scopes, match or groups that leave no neighbors."));
}

/* The rows that the distance was learned from would flatter the model's own space. */
static void
keep_to_held_out(CknnSample *sample)
{
	sample->queries.filter =
		cknn_lots_sql(sample->model, cknn_lots_held_out(sample->model));
	ereport(NOTICE, errmsg("scoring only the rows that model \"%s\" did not learn from",
						   sample->model->name));
}

List *
cknn_tuning_run(CknnSample *sample, List *ks, List *dims, double tolerance)
{
	const CknnModel *model = sample->model;
	List *spaces = list_grid_spaces(sample, sorted_distinct(dims));
	List *current = list_current_spaces(model, ks);
	List *rows = NIL;
	CknnProgress progress;
	ListCell *cell;
	ListCell *k;

	Assert(ks != NIL && tolerance >= 0);
	ks = sorted_distinct(ks);
	foreach(cell, spaces)
		foreach(k, ks)
			add_rows_for_k(lfirst(cell), lfirst_int(k));

	/* With no projection, "none" is the model's own space under its usual name. */
	foreach(cell, ((Space *) linitial(spaces))->rows)
		((CknnTuningRow *) lfirst(cell))->keeps_space =
			model->transform.projection == NULL;
	spaces = list_concat(spaces, current);

	if (cknn_model_learns_space(model) && model->holdout.nlots > 0)
		keep_to_held_out(sample);
	cknn_sample_stratify(model, &sample->queries);
	cknn_progress_begin(&progress, model->relid, "spaces scored", list_length(spaces));
	foreach(cell, spaces)
	{
		Space *space = lfirst(cell);

		if (!space->is_scored)
			score_space(sample, space, linitial(current));
		rows = list_concat(rows, space->rows);
		cknn_progress_advance(1);
	}
	cknn_progress_end(&progress);
	recommend(rows, model, tolerance);
	return rows;
}

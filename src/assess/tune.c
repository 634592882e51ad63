/*
 * tune.c
 *		Scoring a grid of settings, and choosing among them.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "assess/tune.h"
#include "model/fit.h"
#include "server/progress.h"

#define DEFAULT_NDIMS 4
#define MAX_DEFAULT_DIMS 256

static const int default_ks[] = {1, 3, 5, 7, 11, 15, 25};

typedef struct Space
{
	const char *method;
	int dims;
	const char *settings; /* the members of a JSON object */
	List *rows;			  /* of CknnTuningRow */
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

	*space =
		(Space){method, dims,
				psprintf("\"projection\": null, \"candidates\": null%s", settings)};
	return space;
}

static Space *
projected_space(const CknnSample *sample, const char *method, int dims)
{
	return make_space(method, dims,
					  psprintf(", \"method\": \"%s\", \"dims\": %d, \"seed\": %lld",
							   method, dims, (long long) sample->queries.seed));
}

static List *
list_spaces(const CknnSample *sample, const List *dims)
{
	int nfeatures = sample->model->transform.input_dims;
	List *spaces = list_make1(make_space("none", nfeatures, ""));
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
add_row(Space *space, int k, CknnWeighting weighting)
{
	CknnTuningRow *row = palloc(sizeof(CknnTuningRow));
	const char *weights = cknn_weighting_name(weighting);

	*row = (CknnTuningRow){
		{k, weighting},
		space->method,
		space->dims,
		weights,
		psprintf("{%s, \"k\": %d, \"weights\": \"%s\"}", space->settings, k, weights)};
	space->rows = lappend(space->rows, row);
}

static void
score_space(const CknnSample *sample, Space *space)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "cknn variant",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	List *candidates = NIL;
	ListCell *cell;

	foreach(cell, space->rows)
		candidates = lappend(candidates, &((CknnTuningRow *) lfirst(cell))->candidate);
	cknn_candidates_score(
		candidates, sample,
		cknn_sample_variant(sample, psprintf("{%s}", space->settings)),
		cknn_objective_of(sample->model));
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

/* Of equal size, the best wins, and then the first listed, which is the plainest. */
static void
recommend(const List *rows, double tolerance)
{
	CknnTuningRow *chosen = NULL;
	double best = NAN;
	ListCell *cell;

	foreach(cell, rows)
		best = fmax(best, ((CknnTuningRow *) lfirst(cell))->candidate.score.value);
	foreach(cell, rows)
	{
		CknnTuningRow *row = lfirst(cell);
		double score = row->candidate.score.value;

		if (score >= best - tolerance &&
			(chosen == NULL || row->dims < chosen->dims ||
			 (row->dims == chosen->dims && score > chosen->candidate.score.value)))
			chosen = row;
	}
	if (chosen != NULL)
		chosen->is_recommended = true;
	else
		ereport(
			NOTICE, errmsg("no settings have a score, so none are recommended"),
			errhint(
				"Look for targets that are NaN or huge, or a max_distance that leaves no neighbors."));
}

List *
cknn_tuning_run(const CknnSample *sample, List *ks, List *dims, double tolerance)
{
	List *spaces = list_spaces(sample, sorted_distinct(dims));
	List *rows = NIL;
	CknnProgress progress;
	ListCell *cell;
	ListCell *k;

	ks = sorted_distinct(ks);
	cknn_progress_begin(&progress, sample->model->relid, "spaces scored",
						list_length(spaces));
	foreach(cell, spaces)
	{
		Space *space = lfirst(cell);

		foreach(k, ks)
		{
			add_row(space, lfirst_int(k), CKNN_WEIGHTS_UNIFORM);
			add_row(space, lfirst_int(k), CKNN_WEIGHTS_DISTANCE);
		}
		score_space(sample, space);
		rows = list_concat(rows, space->rows);
		cknn_progress_advance(1);
	}
	cknn_progress_end(&progress);
	recommend(rows, tolerance);
	return rows;
}

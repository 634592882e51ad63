/*
 * tune.c
 *		Scoring a grid of settings, and choosing among them.
 *
 * Each search space is searched once, for the largest k.  Every smaller k, and both
 * weightings, then vote among those neighbors.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "assess/tune.h"
#include "model/fit.h"
#include "search/ballot.h"
#include "server/progress.h"

#define DEFAULT_NDIMS 4
#define MAX_DEFAULT_DIMS 256

static const int default_ks[] = {1, 3, 5, 7, 11, 15, 25};

typedef struct Space
{
	const char *method;
	int dims;
	const char *settings; /* the members of a JSON object */
	CknnPredictor *predictor;
	List *candidates;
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
add_candidate(Space *space, int k, CknnWeighting weighting)
{
	CknnCandidate *candidate = palloc(sizeof(CknnCandidate));

	*candidate =
		(CknnCandidate){space->method, space->dims, k, weighting,
						psprintf("{%s, \"k\": %d, \"weights\": \"%s\"}",
								 space->settings, k, cknn_weighting_name(weighting))};
	space->candidates = lappend(space->candidates, candidate);
}

static void
score_query(const CknnQuery *query, void *arg)
{
	const Space *space = arg;
	ListCell *cell;

	foreach(cell, space->candidates)
	{
		CknnCandidate *candidate = lfirst(cell);
		CknnBallot ballot = cknn_ballot_cast_as(space->predictor, query->neighbors,
												candidate->k, candidate->weighting);

		CHECK_FOR_INTERRUPTS();
		candidate->nrows++;
		if (space->predictor->model->task == CKNN_TASK_CLASSIFICATION)
			candidate->nright +=
				ballot.count > 0 &&
				cknn_field_compare(ballot.type->target, cknn_ballot_winner(&ballot),
								   query->target) == 0;
		else if (ballot.count > 0)
			cknn_errors_add(&candidate->errors, DatumGetFloat8(query->target),
							cknn_ballot_estimate(&ballot).mean);
	}
}

/* A row with no prediction counts as wrong, or as explaining none of the variance. */
static void
finish_score(CknnCandidate *candidate, CknnTask task)
{
	const CknnErrors *errors = &candidate->errors;
	double nrows = (double) candidate->nrows;

	if (task == CKNN_TASK_CLASSIFICATION)
	{
		candidate->score = (double) candidate->nright / nrows;
		candidate->std_error = sqrt(candidate->score * (1 - candidate->score) / nrows);
		return;
	}
	candidate->score = cknn_errors_r2(errors);
	if (candidate->score > 0)
		candidate->score *= (double) errors->actual.count / nrows;
	candidate->std_error = cknn_moments_std_error(&errors->squared) /
						   cknn_moments_variance(&errors->actual);
}

/* The variant is made from a candidate's own settings, so it is just what they give. */
static void
score_space(const CknnSample *sample, Space *space)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "cknn variant",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	const CknnCandidate *deepest = llast(space->candidates);
	ListCell *cell;

	space->predictor = cknn_sample_variant(sample, deepest->settings);
	cknn_search_batch(space->predictor, &sample->queries, deepest->k, score_query,
					  space);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	foreach(cell, space->candidates)
		finish_score(lfirst(cell), sample->model->task);
}

/* Of equal size, the best wins, and then the first listed, which is the plainest. */
static void
recommend(const List *candidates, double tolerance)
{
	CknnCandidate *chosen = NULL;
	double best = NAN;
	ListCell *cell;

	foreach(cell, candidates)
		best = fmax(best, ((CknnCandidate *) lfirst(cell))->score);
	foreach(cell, candidates)
	{
		CknnCandidate *candidate = lfirst(cell);

		if (candidate->score >= best - tolerance &&
			(chosen == NULL || candidate->dims < chosen->dims ||
			 (candidate->dims == chosen->dims && candidate->score > chosen->score)))
			chosen = candidate;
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
	List *candidates = NIL;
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
			add_candidate(space, lfirst_int(k), CKNN_WEIGHTS_UNIFORM);
			add_candidate(space, lfirst_int(k), CKNN_WEIGHTS_DISTANCE);
		}
		score_space(sample, space);
		candidates = list_concat(candidates, space->candidates);
		cknn_progress_advance(1);
	}
	cknn_progress_end(&progress);
	recommend(candidates, tolerance);
	return candidates;
}

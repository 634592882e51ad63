/*
 * grid.c
 *		Scoring many ways to vote with one search of a sample.
 *
 * The search is for the largest k.  Neighbors come in rank order, so every smaller k
 * can vote among the first of them.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "fit/grid.h"

typedef struct Scoring
{
	CknnPredictor *predictor;
	const List *grid;
} Scoring;

void
cknn_grid_begin(const List *grid, CknnPredictor *predictor)
{
	ListCell *cell;

	foreach(cell, grid)
		((CknnGridPoint *) lfirst(cell))->scorer = cknn_scorer_create(
			predictor, cknn_objective_of(predictor->model)->details, list_length(grid));
}

static void
score_query(const CknnQuery *query, void *arg)
{
	const Scoring *scoring = arg;
	CknnBallot ballot = cknn_ballot_prepare(scoring->predictor, query->neighbors);
	ListCell *cell;

	foreach(cell, scoring->grid)
	{
		const CknnGridPoint *point = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		cknn_ballot_recast(&ballot, point->k, &point->weights);
		cknn_scorer_add(point->scorer, query->target, &ballot);
	}
}

void
cknn_grid_add(const List *grid, const CknnQueries *sample, CknnPredictor *variant)
{
	int largest_k = 0;
	ListCell *cell;

	Assert(grid != NIL && sample->with_targets);
	foreach(cell, grid)
		largest_k = Max(largest_k, ((CknnGridPoint *) lfirst(cell))->k);
	Assert(variant->model->candidates == 0 || variant->model->candidates >= largest_k);
	cknn_search_batch(variant, sample, largest_k, score_query,
					  &(Scoring){variant, grid});
}

void
cknn_grid_end(const List *grid, const CknnModel *model)
{
	ListCell *cell;

	foreach(cell, grid)
	{
		CknnGridPoint *point = lfirst(cell);

		point->score = cknn_objective_of(model)->score(point->scorer);
		point->brier_score = model->task == CKNN_TASK_CLASSIFICATION
								 ? cknn_moments_mean(&point->scorer->brier_scores)
								 : 0;
		point->scorer = NULL;
	}
}

/*
 * candidate.c
 *		Scoring many ways to vote with one search of a sample.
 *
 * The search is for the largest k.  Neighbors come in rank order, so every smaller k
 * can vote among the first of them.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "fit/candidate.h"

typedef struct Scoring
{
	CknnPredictor *predictor;
	const List *candidates;
} Scoring;

void
cknn_candidates_begin(const List *candidates, CknnPredictor *predictor)
{
	ListCell *cell;

	foreach(cell, candidates)
		((CknnCandidate *) lfirst(cell))->scorer =
			cknn_scorer_create(predictor, cknn_objective_of(predictor->model)->details,
							   list_length(candidates));
}

static void
score_query(const CknnQuery *query, void *arg)
{
	const Scoring *scoring = arg;
	CknnBallot ballot = cknn_ballot_prepare(scoring->predictor, query->neighbors);
	ListCell *cell;

	foreach(cell, scoring->candidates)
	{
		const CknnCandidate *candidate = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		cknn_ballot_recast(&ballot, candidate->k, &candidate->weights);
		cknn_scorer_add(candidate->scorer, query->target, &ballot);
	}
}

void
cknn_candidates_add(const List *candidates, const CknnQueries *sample,
					CknnPredictor *variant)
{
	int largest_k = 0;
	ListCell *cell;

	Assert(candidates != NIL && sample->with_targets);
	foreach(cell, candidates)
		largest_k = Max(largest_k, ((CknnCandidate *) lfirst(cell))->k);
	Assert(variant->model->candidates == 0 || variant->model->candidates >= largest_k);
	cknn_search_batch(variant, sample, largest_k, score_query,
					  &(Scoring){variant, candidates});
}

void
cknn_candidates_end(const List *candidates, const CknnModel *model)
{
	ListCell *cell;

	foreach(cell, candidates)
	{
		CknnCandidate *candidate = lfirst(cell);

		candidate->score = cknn_objective_of(model)->score(candidate->scorer);
		candidate->brier_score =
			model->task == CKNN_TASK_CLASSIFICATION
				? cknn_moments_mean(&candidate->scorer->brier_scores)
				: 0;
		candidate->scorer = NULL;
	}
}

/*
 * candidate.c
 *		Scoring many ways to vote with one search of a sample.
 *
 * The search is for the largest k.  Neighbors come in rank order, so every smaller k
 * can vote among the first of them.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "assess/candidate.h"

typedef struct Scoring
{
	CknnPredictor *predictor;
	const List *candidates;
	List *scorers; /* one for each candidate */
} Scoring;

static void
score_query(const CknnQuery *query, void *arg)
{
	const Scoring *scoring = arg;
	ListCell *cell;
	ListCell *scorer;

	forboth(cell, scoring->candidates, scorer, scoring->scorers)
	{
		const CknnCandidate *candidate = lfirst(cell);
		CknnBallot ballot = cknn_ballot_cast_as(scoring->predictor, query->neighbors,
												candidate->k, candidate->weighting);

		CHECK_FOR_INTERRUPTS();
		cknn_scorer_add(lfirst(scorer), query->target, &ballot);
	}
}

void
cknn_candidates_score(const List *candidates, const CknnSample *sample,
					  CknnPredictor *predictor, const CknnObjective *objective)
{
	Scoring scoring = {predictor, candidates};
	int largest_k = 0;
	ListCell *cell;
	ListCell *scorer;

	Assert(candidates != NIL);
	foreach(cell, candidates)
	{
		const CknnCandidate *candidate = lfirst(cell);

		Assert(candidate->weighting != CKNN_WEIGHTS_RANK ||
			   candidate->k == predictor->model->rank_weights.ndims);
		largest_k = Max(largest_k, candidate->k);
		scoring.scorers =
			lappend(scoring.scorers, cknn_scorer_create(predictor, objective->details,
														list_length(candidates)));
	}
	Assert(predictor->model->candidates == 0 ||
		   predictor->model->candidates >= largest_k);
	cknn_search_batch(predictor, &sample->queries, largest_k, score_query, &scoring);
	forboth(cell, candidates, scorer, scoring.scorers)
		((CknnCandidate *) lfirst(cell))->score = objective->score(lfirst(scorer));
}

/*
 * votes.c
 *		Choosing how the neighbors that a trial found should vote.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "fit/votes.h"

/*
 * If most rows vote, a row that is left out finds its own class one short, and scores
 * below chance.  So k is at most this share of the rows, but may always be the default.
 */
#define MAX_VOTING_ONE_IN 3
#define DEFAULT_K 5

/* The temperatures tried, as multiples of the spread.  Each is half the last. */
#define HIGHEST_TEMPERATURE 8.0
#define NTEMPERATURES 11

/* What costs nothing: this share of the squared error, and of a standard error */
#define FREE_SQUARED_ERROR 0.004
#define FREE_STD_ERRORS 0.5

static const int plain_ks[] = {1, 3, 5, 9, 15, 25};
static const int soft_ks[] = {10, 15, 25, 50, CKNN_SOFT_K, CKNN_MAX_CHOSEN_K};
static const double finer_temperatures[] = {0.7, 1, 1.4, 2};

typedef struct Spread
{
	CknnWeights rule;
	CknnMoments logs;
} Spread;

static int
largest_k(const CknnTrainingSet *set, const CknnModel *variant, int wanted)
{
	return Min(Min(Max(set->examples.nrows / MAX_VOTING_ONE_IN, DEFAULT_K), wanted),
			   variant->candidates > 0 ? variant->candidates : CKNN_MAX_K);
}

static bool
fits_temperature(const CknnModel *variant, CknnFreedom freedom)
{
	return freedom.of_weighting || variant->fits_temperature;
}

static void
add_to_spread(const CknnQuery *query, void *arg)
{
	Spread *spread = arg;
	const CknnHit *hits = query->neighbors.hits;
	int count = Min(query->neighbors.count, CKNN_SOFT_K);

	if (count > 0 && hits[count - 1].distance > hits[0].distance)
		cknn_moments_add(&spread->logs,
						 log(cknn_vote_excess(&spread->rule, hits[count - 1].distance,
											  hits[0].distance)));
}

/* A network has learned its own scale, for exp(1), so its spread counts as 1. */
static bool
has_spread(const CknnModel *model, const CknnWeights *rule)
{
	return cknn_weighting_has_temperature(rule->weighting) &&
		   !(model->is_network && rule->weighting == CKNN_WEIGHTS_EXP);
}

static double
spread_of(const Spread *spread)
{
	return spread->logs.count > 0 ? exp(cknn_moments_mean(&spread->logs)) : 1;
}

static void
visit_queries(const CknnOutcome *outcome, const CknnJob *job, CknnReceiveQuery receive,
			  void *arg)
{
	const CknnTrainingSet *set = outcome->set;
	CknnHit *hits = palloc(sizeof(CknnHit) * job->k);
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "cknn query",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);

	for (int query = 0; query < job->subset.count; query++)
	{
		Size first = (Size) query * job->k;

		for (int i = 0; i < job->counts[query]; i++)
			hits[i] =
				(CknnHit){job->distances[first + i], set->rows[job->rows[first + i]]};
		receive(&(CknnQuery){.neighbors = {job->counts[query], hits},
							 .target = cknn_training_set_target(
								 set, job->subset.rows[query])},
				arg);
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

/* Multiplies the temperatures by the job's spread, or divides them by it. */
static void
scale_temperatures(const CknnOutcome *outcome, const CknnJob *job, const List *votes,
				   bool divides)
{
	Spread spread = {0};
	ListCell *cell;

	foreach(cell, votes)
	{
		CknnWeights *rule = &((CknnGridPoint *) lfirst(cell))->weights;

		if (!has_spread(outcome->variant, rule))
			continue;
		if (rule->weighting != spread.rule.weighting)
		{
			spread = (Spread){*rule};
			visit_queries(outcome, job, add_to_spread, &spread);
		}
		rule->temperature *= pow(spread_of(&spread), divides ? -1 : 1);
	}
}

static CknnGridPoint
score(const CknnOutcome *outcome, const List *votes, bool has_multiples)
{
	CknnGridScoring scoring = {outcome->set->predictor, votes};
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "cknn votes",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	ListCell *cell;

	cknn_grid_begin(votes, scoring.predictor);
	foreach(cell, outcome->jobs)
	{
		scale_temperatures(outcome, lfirst(cell), has_multiples ? votes : NIL, false);
		visit_queries(outcome, lfirst(cell), cknn_grid_add_query, &scoring);
		scale_temperatures(outcome, lfirst(cell), has_multiples ? votes : NIL, true);
	}
	cknn_grid_end(votes, outcome->variant);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return *(CknnGridPoint *) list_nth(votes, cknn_votes_best(votes, outcome->variant));
}

static List *
add_vote(List *votes, int k, CknnWeights weights)
{
	CknnGridPoint *vote = palloc(sizeof(CknnGridPoint));

	*vote = (CknnGridPoint){k, weights};
	return lappend(votes, vote);
}

static List *
add_temperatures(List *votes, const CknnModel *variant, int k, CknnWeighting weighting)
{
	for (int i = 0; i < NTEMPERATURES; i++)
		votes = add_vote(votes, k,
						 (CknnWeights){weighting, NULL, ldexp(HIGHEST_TEMPERATURE, -i),
									   variant->metric});
	return votes;
}

/* The weighting that its loss has */
static CknnWeighting
natural_weighting(const CknnModel *variant)
{
	return variant->is_network && !variant->embeds ? CKNN_WEIGHTS_EXP
												   : CKNN_WEIGHTS_SOFTMAX;
}

CknnGridPoint
cknn_votes_soft(const CknnOutcome *outcome)
{
	const CknnModel *variant = outcome->variant;

	return score(outcome,
				 add_temperatures(NIL, variant,
								  largest_k(outcome->set, variant, CKNN_SOFT_K),
								  natural_weighting(variant)),
				 true);
}

CknnGridPoint
cknn_votes_choose(const CknnOutcome *outcome, CknnFreedom freedom)
{
	const CknnModel *variant = outcome->variant;
	CknnWeights own = cknn_model_weights(variant);
	bool chooses_k = freedom.of_k && own.weighting != CKNN_WEIGHTS_RANK;
	int most = chooses_k ? largest_k(outcome->set, variant, CKNN_SOFT_K) : variant->k;
	List *votes = NIL;

	for (CknnWeighting weighting = 0; weighting <= CKNN_WEIGHTS_EXP; weighting++)
	{
		CknnWeights rule = freedom.of_weighting ? (CknnWeights){weighting} : own;
		bool is_soft = cknn_weighting_has_temperature(weighting);

		if (freedom.of_weighting
				? weighting == CKNN_WEIGHTS_RANK ||
					  (variant->is_network && weighting != CKNN_WEIGHTS_EXP &&
					   weighting != natural_weighting(variant))
				: weighting != own.weighting)
			continue;
		if (is_soft && fits_temperature(variant, freedom))
			votes = add_temperatures(votes, variant, most, weighting);
		else if (is_soft || !chooses_k)
			votes = add_vote(votes, most, rule);
		else
			for (int i = 0; i < (int) lengthof(plain_ks) && plain_ks[i] <= most; i++)
				votes = add_vote(votes, plain_ks[i], rule);
	}
	return score(outcome, votes, fits_temperature(variant, freedom));
}

CknnGridPoint
cknn_votes_refine(const CknnOutcome *outcome, CknnFreedom freedom, CknnGridPoint vote)
{
	const CknnModel *variant = outcome->variant;
	bool is_fitted = fits_temperature(variant, freedom);
	List *votes = NIL;
	List *of_least_k = NIL;
	CknnGridPoint best;
	ListCell *cell;

	if (!cknn_weighting_has_temperature(vote.weights.weighting))
		return vote;
	for (int i = 0; i < (freedom.of_k ? (int) lengthof(soft_ks) : 1); i++)
		for (int j = 0; j < (is_fitted ? (int) lengthof(finer_temperatures) : 1); j++)
		{
			CknnWeights rule = vote.weights;

			rule.temperature *= is_fitted ? finer_temperatures[j] : 1;
			votes = add_vote(votes,
							 freedom.of_k ? largest_k(outcome->set, variant, soft_ks[i])
										  : vote.k,
							 rule);
		}
	best = score(outcome, votes, is_fitted);
	foreach(cell, votes)
	{
		const CknnGridPoint *other = lfirst(cell);

		if (cknn_vote_costs_nothing(other, &best, variant) &&
			(of_least_k == NIL ||
			 other->k == ((CknnGridPoint *) linitial(of_least_k))->k))
			of_least_k = lappend(of_least_k, lfirst(cell));
	}
	return of_least_k == NIL ? best
							 : *(CknnGridPoint *) list_nth(
								   of_least_k, cknn_votes_best(of_least_k, variant));
}

/*
 * Accuracy moves in steps, and which of many close accuracies is largest is mostly
 * luck.  So the votes within a standard error of the best are told apart by their Brier
 * scores.
 */
int
cknn_votes_best(const List *votes, const CknnModel *model)
{
	const CknnObjective *objective = cknn_objective_of(model);
	const CknnGridPoint *leader = NULL;
	int best = -1;
	double least;
	ListCell *cell;

	foreach(cell, votes)
	{
		const CknnGridPoint *vote = lfirst(cell);

		if (!isnan(vote->score.value) &&
			(leader == NULL || cknn_objective_merit(objective, vote->score) >
								   cknn_objective_merit(objective, leader->score)))
			leader = vote;
	}
	if (leader == NULL)
		return 0;
	least = cknn_objective_merit(objective, leader->score);
	if (cknn_objective_id(model) == CKNN_OBJECTIVE_ACCURACY)
		least -= leader->score.std_error;
	foreach(cell, votes)
	{
		const CknnGridPoint *vote = lfirst(cell);

		if (cknn_objective_merit(objective, vote->score) >= least &&
			(best < 0 || vote->squared_error <
							 ((CknnGridPoint *) list_nth(votes, best))->squared_error))
			best = foreach_current_index(cell);
	}
	return best;
}

bool
cknn_vote_costs_nothing(const CknnGridPoint *vote, const CknnGridPoint *best,
						const CknnModel *model)
{
	const CknnObjective *objective = cknn_objective_of(model);

	return vote->squared_error <= best->squared_error * (1 + FREE_SQUARED_ERROR) &&
		   cknn_objective_merit(objective, vote->score) >=
			   cknn_objective_merit(objective, best->score) -
				   FREE_STD_ERRORS * best->score.std_error;
}

void
cknn_vote_apply(CknnGridPoint vote, CknnFreedom freedom, CknnQueries rows,
				CknnModel *model)
{
	bool is_fitted = fits_temperature(model, freedom);
	Spread spread = {vote.weights};

	model->k = vote.k;
	model->weighting = vote.weights.weighting;
	if (!cknn_weighting_has_temperature(model->weighting) || !is_fitted)
		return;
	rows.past_max_distance = true;
	if (has_spread(model, &vote.weights))
		cknn_search_batch(cknn_predictor_make(model), &rows,
						  model->candidates > 0 ? Min(model->candidates, CKNN_SOFT_K)
												: CKNN_SOFT_K,
						  add_to_spread, &spread);

	/* Further digits would only be harder to read. */
	model->temperature =
		strtod(psprintf("%.3g", vote.weights.temperature * spread_of(&spread)), NULL);
	model->fits_temperature = true;
}

/*
 * trial.c
 *		Finding a variant's best vote, on rows that it did not learn from.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "fit/distance.h"
#include "fit/fit.h"
#include "fit/trial.h"
#include "model/options.h"
#include "pg/notice.h"

/* Folds are predicted until about so many rows have been. */
#define NFOLDS 4
#define ENOUGH_ROWS 800
#define MAX_FOLD_ROWS 4000

#define SOFTMAX_K 100

/*
 * If most rows vote, a row that is left out finds its own class one short, and scores
 * below chance.  So k is at most this share of the rows, though never under the
 * default.
 */
#define MAX_VOTING_ONE_IN 3
#define DEFAULT_K 5

/* The temperatures tried, as multiples of the spread */
#define HIGHEST_TEMPERATURE 4.0
#define TEMPERATURE_STEP 1.5
#define NTEMPERATURES 16

/* The rows whose neighbors show the spread */
#define SPREAD_ROWS 200

static const int plain_ks[] = {1, 3, 5, 9, 15, 25};

typedef struct Spread
{
	CknnMetric metric;
	CknnMoments logs;
} Spread;

CknnSplit
cknn_split_make(const CknnBuckets *buckets, Bitmapset *held_out)
{
	CknnSplit split = {buckets, held_out, bms_difference(cknn_buckets_all(), held_out)};
	int64 nrows = 0;
	ListCell *cell;

	foreach(cell, cknn_buckets_cut(buckets, split.visible, NFOLDS))
		if (nrows < ENOUGH_ROWS)
		{
			split.folds = lappend(split.folds, lfirst(cell));
			nrows += cknn_buckets_nrows(buckets, lfirst(cell));
		}
	return split;
}

CknnQueries
cknn_split_sample(const CknnModel *model, const Bitmapset *set, int max_rows)
{
	return (CknnQueries){.filter = cknn_buckets_sql(model, set),
						 .with_targets = true,
						 .sample = max_rows,
						 .seed = model->holdout.seed};
}

static void
add_to_spread(const CknnQuery *query, void *arg)
{
	Spread *spread = arg;
	const CknnHit *hits = query->neighbors.hits;
	int count = query->neighbors.count;

	if (count > 0 && hits[count - 1].distance > hits[0].distance)
		cknn_moments_add(&spread->logs,
						 log(cknn_excess_sq(spread->metric, hits[count - 1].distance,
											hits[0].distance)));
}

/*
 * The spread: the geometric mean of how much farther a row's last neighbor is than its
 * first, in squared distance.  Distances that are learned from different rows differ in
 * scale, but their best temperatures are much the same multiple of the spread.  It does
 * not depend on the targets.
 */
static double
measure_spread(CknnPredictor *predictor, const Bitmapset *set)
{
	const CknnModel *model = predictor->model;
	CknnQueries sample = cknn_split_sample(model, set, SPREAD_ROWS);
	Spread spread = {model->metric};

	sample.past_max_distance = true;
	cknn_search_batch(predictor, &sample,
					  model->candidates > 0 ? Min(model->candidates, SOFTMAX_K)
											: SOFTMAX_K,
					  add_to_spread, &spread);
	return spread.logs.count > 0 ? exp(cknn_moments_mean(&spread.logs)) : 1;
}

static List *
add_vote(List *votes, int k, CknnWeights weights)
{
	CknnGridPoint *vote = palloc(sizeof(CknnGridPoint));

	*vote = (CknnGridPoint){k, weights};
	return lappend(votes, vote);
}

/* most is the largest k to try, or 0 if k is not to be chosen. */
static List *
add_votes_by(List *votes, const CknnModel *variant, CknnWeights weights, int most)
{
	if (most == 0 || weights.weighting == CKNN_WEIGHTS_RANK)
		return add_vote(votes, variant->k, weights);
	if (weights.weighting == CKNN_WEIGHTS_SOFTMAX)
		return add_vote(votes, Min(SOFTMAX_K, most), weights);
	for (int i = 0; i < (int) lengthof(plain_ks) && plain_ks[i] <= most; i++)
		votes = add_vote(votes, plain_ks[i], weights);
	return votes;
}

static List *
list_votes(const CknnModel *variant, const CknnSplit *split, CknnFreedom freedom)
{
	int64 nrows = cknn_buckets_nrows(split->buckets, split->visible);
	int limit = variant->candidates > 0 ? variant->candidates : CKNN_MAX_K;
	int most =
		freedom.of_k ? (int) Min(Max(nrows / MAX_VOTING_ONE_IN, DEFAULT_K), limit) : 0;
	CknnWeights softmax = {CKNN_WEIGHTS_SOFTMAX, NULL, HIGHEST_TEMPERATURE,
						   variant->metric};
	List *votes = NIL;

	if (!freedom.of_weighting && !variant->fits_temperature)
		return add_votes_by(NIL, variant, cknn_model_weights(variant), most);
	if (freedom.of_weighting)
	{
		votes = add_votes_by(votes, variant, (CknnWeights){CKNN_WEIGHTS_UNIFORM}, most);
		votes =
			add_votes_by(votes, variant, (CknnWeights){CKNN_WEIGHTS_DISTANCE}, most);
	}
	for (int i = 0; i < NTEMPERATURES; i++)
	{
		votes = add_votes_by(votes, variant, softmax, most);
		softmax.temperature /= TEMPERATURE_STEP;
	}
	return votes;
}

static void
scale_temperatures(const List *votes, double factor)
{
	ListCell *cell;

	foreach(cell, votes)
		((CknnGridPoint *) lfirst(cell))->weights.temperature *= factor;
}

static void
score_fold(const CknnModel *variant, const CknnSplit *split, const Bitmapset *fold,
		   const List *votes, bool has_multiples)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "cknn fold",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	CknnModel *model = cknn_buckets_restrict(variant, split->visible);
	CknnQueries sample = cknn_split_sample(model, fold, MAX_FOLD_ROWS);
	Bitmapset *others = bms_difference(split->visible, fold);
	CknnPredictor *predictor;
	double spread;

	/* If there are no other rows, learn from the fold itself. */
	cknn_distance_learn(model, CKNN_REDO_DISTANCE, split->buckets,
						cknn_buckets_nrows(split->buckets, others) > 0 ? others : fold);
	predictor = cknn_predictor_make(model);
	spread = has_multiples ? measure_spread(predictor, fold) : 1;
	cknn_sample_stratify(model, &sample);
	scale_temperatures(votes, spread);
	cknn_grid_add(votes, &sample, predictor);
	scale_temperatures(votes, 1 / spread);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

/*
 * Returns the position of the best vote.  Accuracy moves in steps, and which of many
 * close accuracies is largest is mostly luck.  So the votes within a standard error of
 * the best are told apart by their Brier scores, which vary less.
 */
static int
find_best(const List *votes, const CknnModel *model)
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
			(best < 0 || vote->brier_score <
							 ((CknnGridPoint *) list_nth(votes, best))->brier_score))
			best = foreach_current_index(cell);
	}
	return best;
}

CknnTrial *
cknn_trial_run(const CknnModel *variant, const CknnSplit *split, CknnFreedom freedom)
{
	CknnTrial *trial = palloc(sizeof(CknnTrial));
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "cknn trial",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	List *votes = list_votes(variant, split, freedom);
	bool has_multiples = freedom.of_weighting || variant->fits_temperature;
	List *folds = split->folds;
	ListCell *cell;

	/* A variant that learns nothing is the same in all folds, so they count as one. */
	if (!cknn_model_learns_distance(variant))
	{
		Bitmapset *all = NULL;

		foreach(cell, split->folds)
			all = bms_add_members(all, lfirst(cell));
		folds = list_make1(all);
	}

	cknn_grid_begin(votes, cknn_predictor_make(variant));
	foreach(cell, folds)
		score_fold(variant, split, lfirst(cell), votes, has_multiples);
	cknn_grid_end(votes, variant);
	*trial = (CknnTrial){variant,
						 *(CknnGridPoint *) list_nth(votes, find_best(votes, variant)),
						 has_multiples};
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	elog(DEBUG1, "scale %s, metric %s, method %s: score %.4f, Brier score %.4f, k %d",
		 variant->is_standardized ? cknn_scale_print(variant) : "none",
		 cknn_metric_print(variant),
		 variant->recipe.output_dims > 0 ? cknn_model_method_name(variant) : "none",
		 trial->vote.score.value, trial->vote.brier_score, trial->vote.k);
	cknn_progress_advance(1);
	return trial;
}

CknnTrial *
cknn_trial_best(const List *trials)
{
	List *votes = NIL;
	ListCell *cell;

	foreach(cell, trials)
		votes = lappend(votes, &((CknnTrial *) lfirst(cell))->vote);
	return list_nth(trials,
					find_best(votes, ((CknnTrial *) linitial(trials))->variant));
}

bool
cknn_trial_nearly_ties(const CknnTrial *trial, const CknnTrial *best)
{
	const CknnObjective *objective = cknn_objective_of(best->variant);

	return cknn_objective_merit(objective, trial->vote.score) >=
		   cknn_objective_merit(objective, best->vote.score) -
			   best->vote.score.std_error;
}

void
cknn_trial_apply(const CknnTrial *trial, const CknnSplit *split, CknnModel *model)
{
	double temperature = trial->vote.weights.temperature;

	model->k = trial->vote.k;
	model->weighting = trial->vote.weights.weighting;
	if (model->weighting != CKNN_WEIGHTS_SOFTMAX || !trial->has_multiple)
		return;
	temperature *= measure_spread(cknn_predictor_make(model), split->held_out);

	/* Further digits would only be harder to read. */
	model->temperature = strtod(psprintf("%.3g", temperature), NULL);
	model->fits_temperature = true;
}

void
cknn_learn(CknnModel *model, int redo)
{
	const CknnTrial *trial = NULL;
	const char *what;
	CknnProgress progress;
	const CknnBuckets *buckets;
	CknnSplit split;

	if (model->learns_scale && (redo & CKNN_REDO_SCALE))
		what = "a learned scale";
	else if (model->is_supervised && (redo & CKNN_REDO_PROJECTION))
		what = "a projection";
	else if (redo & CKNN_REDO_TEMPERATURE)
		what = "a temperature";
	else
		return;
	cknn_progress_begin(&progress, model->source, "spaces tried", 0);
	buckets = cknn_buckets_count(model);
	cknn_hold_out(model, buckets, what);
	split = cknn_split_make(buckets, cknn_buckets_held_out(model));
	if (redo & CKNN_REDO_TEMPERATURE)
	{
		/* A trial takes the model as it was before it learned its distance. */
		CknnModel *variant = cknn_model_copy(model);

		if (variant->learns_scale && !(redo & CKNN_REDO_SCALE))
			cknn_fit_scale(variant);
		trial = cknn_trial_run(variant, &split, (CknnFreedom){0});
	}
	cknn_distance_learn(model, redo, buckets, split.visible);
	if (trial != NULL)
		cknn_trial_apply(trial, &split, model);
	cknn_progress_end(&progress);
}

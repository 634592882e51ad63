/*
 * trial.c
 *		Trying variants of a model, on rows that they did not learn from.
 *
 * A variant's efforts are compared by one kind of vote, and a network's at its full
 * dimensions.  So what a model learns does not depend on its weights or dims, or on a
 * k that training could choose, and giving it its own options again changes nothing.
 */
#include "postgres.h"

#include "utils/datum.h"

#include "fit/fit.h"
#include "fit/trial.h"
#include "kernel/elementary.h"
#include "model/options.h"
#include "pg/notice.h"

/* With fewer rows, a supervised projection's efforts could not be told apart. */
#define MIN_COMPARED_ROWS 120

/* With more features, the matrices of several efforts would take too much memory. */
#define MAX_COMPARED_FEATURES 16384

/* Another effort replaces the first, most cautious one if it gains this share. */
#define LEAST_GAIN 0.015

/* A last, long effort is tried only if the squared error is within these factors. */
#define HOPEFUL_PROJECTION 1.15
#define HOPEFUL_NETWORK 1.8

/* The members of a network in a trial */
#define TRIAL_MEMBERS 2

/* The weights that other columns may have beside words.  Each is twice the last. */
#define LEAST_BLEND 0.125
#define NBLENDS 6

/* How often a network's dimensions may be halved */
#define NHALVINGS 3

/* The rows whose neighbors show the spread */
#define SPREAD_ROWS 200

/* A variant's learning from some rows: no job, or one, or one for each member */
typedef struct Lesson
{
	const CknnModel *variant;
	List *jobs;
} Lesson;

/*
 * Plans the jobs that learn a variant from a subset, and adds them to a list.  A
 * projection that is yet to be learned is not in the variant's transform.
 */
static Lesson *
begin_lesson(const CknnModel *variant, int effort, CknnSubset subset, int nmembers,
			 List **jobs)
{
	Lesson *lesson = palloc0(sizeof(Lesson));
	CknnJob job = {subset,
				   variant->transform,
				   variant->metric,
				   variant->power,
				   variant->recipe.output_dims,
				   variant->learns_scale,
				   variant->holdout.seed,
				   .effort = effort};

	if (cknn_model_is_learned(variant) &&
		!cknn_transform_is_projected(&variant->transform))
		job.learning = variant->embeds			? CKNN_LEARN_EMBEDDING
					   : variant->is_network	? CKNN_LEARN_NETWORK
					   : variant->is_supervised ? CKNN_LEARN_SUPERVISED
												: CKNN_LEARN_PCA;
	if (job.learning != CKNN_LEARN_NETWORK)
		nmembers = job.learns_scale || job.learning != CKNN_LEARN_NOTHING;
	for (int i = 0; i < nmembers; i++)
	{
		job.seed = cknn_mix(cknn_mix(variant->recipe.seed) + i);
		lesson->jobs = lappend(lesson->jobs,
							   memcpy(palloc(sizeof(CknnJob)), &job, sizeof(CknnJob)));
	}
	lesson->variant = variant;
	*jobs = list_concat(*jobs, lesson->jobs);
	return lesson;
}

static CknnLayer
last_layer(const CknnTransform *transform)
{
	return transform->layers[transform->nlayers - 1];
}

/* Makes a transform of the lesson's finished jobs.  Returns false if any diverged. */
static bool
end_lesson(const CknnSplit *split, const Lesson *lesson, int network_dims,
		   CknnTransform *transform)
{
	List *members = NIL;
	ListCell *cell;

	*transform = lesson->variant->transform;
	foreach(cell, lesson->jobs)
	{
		CknnJob *job = lfirst(cell);

		if (!job->has_converged)
			return false;
		*transform = job->transform;
		if (job->learning == CKNN_LEARN_EMBEDDING)
			return cknn_embedding_join(split->set, last_layer(transform), 0,
									   network_dims, transform);
		if (job->learning == CKNN_LEARN_NETWORK)
			members = lappend(members, &job->transform);
	}
	return members == NIL ||
		   cknn_ensemble_join(split->set, members, network_dims, transform);
}

/* Gives the trial other searches by the same transforms, and adds them to a list. */
static void
plan_searches(const CknnSplit *split, CknnTrial *trial, int ndims, int chosen_k,
			  List **jobs)
{
	const CknnModel *variant = trial->outcome.variant;
	const List *before = trial->outcome.jobs;
	int nrows = split->set->examples.nrows;
	ListCell *cell;

	trial->outcome.jobs = NIL;
	foreach(cell, before)
	{
		CknnJob *job = memcpy(palloc(sizeof(CknnJob)), lfirst(cell), sizeof(CknnJob));

		job->ndims = ndims;
		job->candidates = Min(variant->candidates, nrows);
		job->k = Min(Max(variant->k, chosen_k),
					 job->candidates > 0 ? job->candidates : nrows);
		trial->outcome.jobs = lappend(trial->outcome.jobs, job);
	}
	*jobs = list_concat(*jobs, trial->outcome.jobs);
}

static int
searched_dims(const CknnTrial *trial)
{
	return ((CknnJob *) linitial(trial->outcome.jobs))->ndims;
}

/* Learns and searches for each CknnTrial.  One that diverges is left with no jobs. */
static void
run(const CknnSplit *split, const List *trials)
{
	List *lessons = NIL;
	List *jobs = NIL;
	int next = 0;
	ListCell *cell;
	ListCell *fold;

	foreach(cell, trials)
		foreach(fold, split->folds)
		{
			const CknnTrial *trial = lfirst(cell);

			lessons =
				lappend(lessons, begin_lesson(trial->outcome.variant, trial->effort,
											  ((CknnFold *) lfirst(fold))->others,
											  TRIAL_MEMBERS, &jobs));
		}
	cknn_jobs_do(split->set, jobs);

	jobs = NIL;
	foreach(cell, trials)
	{
		CknnTrial *trial = lfirst(cell);
		const CknnModel *variant = trial->outcome.variant;
		bool has_converged = true;
		CknnJob *job = NULL;

		foreach(fold, split->folds)
		{
			job = palloc(sizeof(CknnJob));
			*job = (CknnJob){((CknnFold *) lfirst(fold))->queries,
							 .metric = variant->metric, .power = variant->power};
			has_converged &= end_lesson(
				split, list_nth(lessons, next++),
				Max(variant->recipe.output_dims, CKNN_NETWORK_DIMS), &job->transform);
			trial->outcome.jobs = lappend(trial->outcome.jobs, job);
		}
		if (has_converged && job != NULL)
			plan_searches(split, trial, cknn_transform_output_dims(&job->transform),
						  CKNN_SOFT_K, &jobs);
		else
			trial->outcome.jobs = NIL;
	}
	cknn_jobs_do(split->set, jobs);
}

static int
count_efforts(const CknnSplit *split, const CknnModel *variant)
{
	if (!variant->is_supervised || cknn_transform_is_projected(&variant->transform) ||
		variant->transform.input_dims > MAX_COMPARED_FEATURES)
		return 1;
	if (variant->is_network)
		return variant->embeds ? CKNN_EMBEDDING_EFFORTS : CKNN_NETWORK_EFFORTS;
	return split->set->examples.nrows < MIN_COMPARED_ROWS ? 1 : CKNN_SUPERVISED_EFFORTS;
}

static void
log_trial(const CknnTrial *trial)
{
	const CknnModel *variant = trial->outcome.variant;

	elog(DEBUG1, "scale %s, metric %s, method %s, effort %d: score %.4f, error %.4g",
		 variant->is_standardized ? cknn_scale_print(variant) : "none",
		 cknn_metric_print(variant),
		 variant->embeds				   ? "embedding"
		 : variant->recipe.output_dims > 0 ? cknn_model_method_name(variant)
										   : "none",
		 trial->effort, trial->vote.score.value, sqrt(trial->vote.squared_error));
}

/* Compares by soft votes.  best is an earlier effort, or NULL.  Returns the better. */
static CknnTrial *
compare_efforts(const CknnSplit *split, CknnTrial *trial, CknnTrial *best)
{
	const CknnModel *variant = trial->outcome.variant;

	if (trial->outcome.jobs == NIL)
		return best;
	if (count_efforts(split, variant) == 1)
		return trial;
	trial->vote = cknn_votes_soft(&trial->outcome);
	log_trial(trial);
	if (best == NULL)
		return trial;
	if (best->effort == 0 &&
		!(trial->vote.squared_error < (1 - LEAST_GAIN) * best->vote.squared_error))
		return best;
	return cknn_votes_best(list_make2(&best->vote, &trial->vote), variant) == 1 ? trial
																				: best;
}

/*
 * Whether to try a variant's effort in a round.  The last is long, so it waits for the
 * second round, and is tried only if the one before it was the best.
 */
static bool
is_due(const CknnSplit *split, const CknnModel *variant, int effort,
	   const CknnTrial *best, int round, double least_error)
{
	if (effort == 0 || variant->embeds || effort < count_efforts(split, variant) - 1)
		return round == 0;
	return best != NULL && best->effort == effort - 1 &&
		   best->vote.squared_error <=
			   least_error *
				   (variant->is_network ? HOPEFUL_NETWORK : HOPEFUL_PROJECTION);
}

static List *
try_efforts(const CknnSplit *split, const List *variants, const CknnTrial *rival)
{
	CknnTrial **bests = palloc0(sizeof(CknnTrial *) * list_length(variants));
	double least_error = rival != NULL ? rival->vote.squared_error : INFINITY;
	List *trials;
	List *jobs = NIL;
	ListCell *cell;

	for (int round = 0; round < 2; round++)
	{
		List *positions = NIL;

		trials = NIL;
		foreach(cell, variants)
			for (int effort = 0; effort < count_efforts(split, lfirst(cell)); effort++)
				if (is_due(split, lfirst(cell), effort,
						   bests[foreach_current_index(cell)], round, least_error))
				{
					trials = lappend(trials, palloc(sizeof(CknnTrial)));
					*(CknnTrial *) llast(trials) =
						(CknnTrial){{split->set, lfirst(cell)}, effort};
					positions = lappend_int(positions, foreach_current_index(cell));
				}
		run(split, trials);
		foreach(cell, trials)
		{
			CknnTrial **best =
				&bests[list_nth_int(positions, foreach_current_index(cell))];

			*best = compare_efforts(split, lfirst(cell), *best);
			if (*best != NULL && (*best)->vote.k > 0)
				least_error = fmin(least_error, (*best)->vote.squared_error);
		}
	}

	trials = NIL;
	for (int i = 0; i < list_length(variants); i++)
	{
		const CknnModel *variant = list_nth(variants, i);

		if (bests[i] != NULL && variant->is_network &&
			variant->recipe.output_dims < searched_dims(bests[i]))
			plan_searches(split, bests[i], variant->recipe.output_dims, CKNN_SOFT_K,
						  &jobs);
	}
	cknn_jobs_do(split->set, jobs);
	for (int i = 0; i < list_length(variants); i++)
	{
		if (bests[i] != NULL)
		{
			bests[i]->vote = cknn_votes_choose(&bests[i]->outcome, split->freedom);
			log_trial(bests[i]);
		}
		trials = lappend(trials, bests[i]);
	}
	return trials;
}

/* Returns NULL if LAPACK did not converge.  Its searches are added to a list. */
static CknnTrial *
blend(const CknnSplit *split, const CknnTrial *words, const CknnTrial *partner,
	  double weight, List **jobs)
{
	CknnTrial *trial = palloc(sizeof(CknnTrial));
	int ndims = searched_dims(words);
	ListCell *own;
	ListCell *other;

	*trial = (CknnTrial){{split->set, words->outcome.variant},
						 words->effort,
						 .partner = partner,
						 .partner_weight = weight};
	forboth(own, words->outcome.jobs, other, partner->outcome.jobs)
	{
		CknnJob *job = memcpy(palloc(sizeof(CknnJob)), lfirst(other), sizeof(CknnJob));

		if (!cknn_embedding_join(split->set,
								 last_layer(&((CknnJob *) lfirst(own))->transform),
								 weight, ndims, &job->transform))
			return NULL;
		trial->outcome.jobs = lappend(trial->outcome.jobs, job);
	}
	plan_searches(split, trial, ndims, CKNN_SOFT_K, jobs);
	return trial;
}

/* Tries the words alone, the other columns alone, and several blends of the two. */
static CknnTrial *
try_words(const CknnSplit *split, const CknnModel *variant)
{
	CknnModel *words = cknn_model_copy(variant);
	CknnModel *others = cknn_model_copy(variant);
	List *blends = NIL;
	List *jobs = NIL;
	List *trials;
	ListCell *cell;

	words->embeds = true;
	if (cknn_features_count_words(variant->features) == list_length(variant->features))
		return linitial(try_efforts(split, list_make1(words), NULL));
	if (split->freedom.of_dims)
		others->recipe.output_dims = CKNN_NETWORK_DIMS;
	trials = try_efforts(split, list_make2(others, words), NULL);
	for (int i = 0; i < NBLENDS && !list_member_ptr(trials, NULL); i++)
		blends = lappend(blends, blend(split, lsecond(trials), linitial(trials),
									   ldexp(LEAST_BLEND, i), &jobs));
	cknn_jobs_do(split->set, jobs);
	foreach(cell, blends)
	{
		CknnTrial *trial = lfirst(cell);

		if (trial == NULL)
			continue;
		trial->vote = cknn_votes_choose(&trial->outcome, split->freedom);
		log_trial(trial);
	}
	return cknn_trial_best(list_concat(trials, blends));
}

List *
cknn_trials_run(const CknnSplit *split, const List *variants, const CknnTrial *rival)
{
	MemoryContext caller = MemoryContextSwitchTo(split->context);
	List *trials =
		list_length(variants) == 1 && cknn_model_reads_entries(linitial(variants))
			? list_make1(try_words(split, linitial(variants)))
			: try_efforts(split, variants, rival);

	MemoryContextSwitchTo(caller);
	return trials;
}

static void
reject_divergence(void)
{
	ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("learning a distance did not converge"),
			errhint("Set scale to standard, or try another seed."));
}

CknnTrial *
cknn_trial_best(const List *trials)
{
	List *converged = NIL;
	List *votes = NIL;
	ListCell *cell;

	foreach(cell, trials)
		if (lfirst(cell) != NULL)
		{
			converged = lappend(converged, lfirst(cell));
			votes = lappend(votes, &((CknnTrial *) lfirst(cell))->vote);
		}
	if (converged == NIL)
		reject_divergence();
	return list_nth(
		converged,
		cknn_votes_best(votes, ((CknnTrial *) linitial(converged))->outcome.variant));
}

bool
cknn_trial_nearly_ties(const CknnTrial *trial, const CknnTrial *best)
{
	const CknnObjective *objective = cknn_objective_of(best->outcome.variant);

	return trial != NULL && cknn_objective_merit(objective, trial->vote.score) >=
								cknn_objective_merit(objective, best->vote.score) -
									best->vote.score.std_error;
}

/* Learns from all the sample.  The result is copied out of the split's memory. */
static CknnTransform
learn_from_all(const CknnSplit *split, const CknnModel *variant, const CknnTrial *trial)
{
	MemoryContext caller = MemoryContextSwitchTo(split->context);
	CknnSubset all = cknn_subset_all(&split->set->examples);
	const CknnTrial *partner = trial->partner;
	int effort = (partner != NULL ? partner : trial)->effort;
	int nmembers = variant->is_network ? cknn_ensemble_size(split->set, effort) : 1;
	int ndims = variant->recipe.output_dims;
	List *jobs = NIL;
	Lesson *lesson = begin_lesson(variant, trial->effort, all, nmembers, &jobs);
	Lesson *second = partner != NULL ? begin_lesson(partner->outcome.variant, effort,
													all, nmembers, &jobs)
									 : NULL;
	CknnTransform transform;

	cknn_jobs_do(split->set, jobs);
	if (!end_lesson(split, lesson, ndims, &transform))
		reject_divergence();
	if (second != NULL)
	{
		CknnLayer words = last_layer(&transform);

		if (!end_lesson(split, second,
						Max(second->variant->recipe.output_dims, CKNN_NETWORK_DIMS),
						&transform) ||
			!cknn_embedding_join(split->set, words, trial->partner_weight, ndims,
								 &transform))
			reject_divergence();
	}

	MemoryContextSwitchTo(caller);
	for (CknnLayer *layer = transform.layers;
		 layer < transform.layers + transform.nlayers; layer++)
		for (int j = 0; j < cknn_layer_kind(layer)->nconstants; j++)
			layer->constants[j] = DatumGetPointer(
				datumCopy(PointerGetDatum(layer->constants[j]), false, -1));
	return transform;
}

/* Settles on the fewest dimensions, and then on the smallest k, that cost nothing. */
static CknnTrial
simplify(const CknnSplit *split, const CknnTrial *trial)
{
	MemoryContext caller = MemoryContextSwitchTo(split->context);
	const CknnModel *variant = trial->outcome.variant;
	CknnTrial simplest = *trial;
	CknnTrial fewer[NHALVINGS];
	int nfewer = variant->is_network && !variant->embeds && split->freedom.of_dims
					 ? NHALVINGS
					 : 0;
	List *jobs = NIL;

	for (int i = 0; i < nfewer; i++)
	{
		fewer[i] = *trial;
		plan_searches(split, &fewer[i], CKNN_NETWORK_DIMS >> (i + 1), CKNN_SOFT_K,
					  &jobs);
	}
	cknn_jobs_do(split->set, jobs);
	for (int i = 0; i < nfewer; simplest = fewer[i++])
	{
		fewer[i].vote = cknn_votes_choose(&fewer[i].outcome, split->freedom);
		if (!cknn_vote_costs_nothing(&fewer[i].vote, &trial->vote, variant))
			break;
	}

	jobs = NIL;
	if (split->freedom.of_k &&
		cknn_weighting_has_temperature(simplest.vote.weights.weighting))
		plan_searches(split, &simplest, searched_dims(&simplest), CKNN_MAX_CHOSEN_K,
					  &jobs);
	cknn_jobs_do(split->set, jobs);
	simplest.vote = cknn_votes_refine(&simplest.outcome, split->freedom, simplest.vote);
	MemoryContextSwitchTo(caller);
	return simplest;
}

static void
apply_vote(const CknnSplit *split, const CknnTrial *trial, CknnModel *model)
{
	cknn_vote_apply(trial->vote, split->freedom,
					cknn_split_sample(model, split->held_out, SPREAD_ROWS), model);
}

CknnModel *
cknn_trial_finish(const CknnSplit *split, const CknnTrial *trial)
{
	CknnModel *model = cknn_model_copy(trial->outcome.variant);
	CknnTrial simplest = simplify(split, trial);

	if (model->is_network)
		model->recipe.output_dims = searched_dims(&simplest);
	model->transform = learn_from_all(split, model, trial);
	model->embeds = false;
	apply_vote(split, &simplest, model);
	return model;
}

void
cknn_learn(CknnModel *model, int redo)
{
	bool redoes_scale = model->learns_scale && (redo & CKNN_REDO_SCALE);
	bool redoes_projection = model->is_supervised && (redo & CKNN_REDO_PROJECTION);
	const char *what = redoes_scale			? "a learned scale"
					   : !redoes_projection ? "a temperature"
					   : model->is_network	? "a network"
											: "a projection";
	CknnModel *variant;
	CknnTrial trial = {0};
	CknnProgress progress;
	const CknnBuckets *buckets;
	CknnSplit *split;

	if (!redoes_scale && !redoes_projection && !(redo & CKNN_REDO_TEMPERATURE))
		return;
	cknn_progress_begin(&progress, model->source, "distance tried", "distances tried",
						0);
	buckets = cknn_buckets_count(model);
	cknn_hold_out(model, buckets, what);
	split = cknn_split_begin(model, buckets, cknn_buckets_held_out(model),
							 (CknnFreedom){0}, what);

	/* A trial takes the model as it was before it learned its distance. */
	variant = cknn_model_copy(model);
	if (redoes_projection || (redo & CKNN_REDO_TEMPERATURE))
	{
		if (variant->is_supervised)
			cknn_transform_set_projection(&variant->transform, NULL);
		if (variant->learns_scale && !redoes_scale)
			cknn_fit_scale(variant);
		trial = simplify(
			split, cknn_trial_best(cknn_trials_run(split, list_make1(variant), NULL)));
	}
	if (redoes_scale || redoes_projection)
	{
		variant = cknn_model_copy(model);
		variant->learns_scale = redoes_scale;
		variant->embeds =
			trial.outcome.variant != NULL && trial.outcome.variant->embeds;
		model->transform = learn_from_all(split, variant, &trial);
	}
	if (redo & CKNN_REDO_TEMPERATURE)
		apply_vote(split, &trial, model);
	cknn_split_end(split);
	cknn_progress_end(&progress);
}

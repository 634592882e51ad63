/*
 * choose.c
 *		Choosing a model's scale, metric, projection and vote.
 *
 * Variants that learn nothing are cheap, so they are tried first, and the plain one
 * before any.  The better of their scales is then the one that is projected.  A network
 * needs none.
 *
 * Scores within a standard error of each other are a near tie, which the score cannot
 * settle.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "fit/choose.h"
#include "fit/configure.h"
#include "fit/fit.h"

/* Cosine is not tried on fewer features, where ignoring length loses too much. */
#define MIN_COSINE_DIMS 16

/*
 * A learned scale is not tried on more elements than this, when the features are one
 * vector, and when they are several columns.
 */
#define MAX_WEIGHED_IN_VECTOR 1024
#define MAX_WEIGHED_IN_COLUMNS 4096

/* A network is not tried on fewer rows, or on more features. */
#define MIN_NETWORK_ROWS 200
#define MAX_NETWORK_FEATURES 32768

/* If categories have more dimensions in all, nothing but a network is tried. */
#define MAX_LINEAR_VALUES 2000

#define LEARNED_DIMS 64
#define RANDOM_DIMS 256

/* NULL leaves an option as the base has it. */
typedef struct Settings
{
	const char *scale;
	const char *metric;
	const char *method;
} Settings;

typedef struct Variant
{
	Settings settings;
	CknnModel *model;
} Variant;

static bool
is_free(const CknnChooser *chooser, const char *option)
{
	return !cknn_options_give(chooser->given, option);
}

/* The method that the options given imply, or NULL if they make no projection */
static const char *
implied_method(const CknnChooser *chooser)
{
	if (cknn_options_give_value(chooser->given, "method"))
		return DatumGetCString(cknn_options_value(chooser->given, "method"));
	if (cknn_options_give_value(chooser->given, "dims"))
		return "gaussian";
	return cknn_options_give_value(chooser->given, "candidates") &&
				   is_free(chooser, "projection") && is_free(chooser, "dims") &&
				   is_free(chooser, "method")
			   ? "supervised"
			   : NULL;
}

static int
choose_dims(const CknnChooser *chooser, const char *method)
{
	int nfeatures = chooser->base->transform.input_dims;
	int32 random_method;

	if (cknn_options_give_value(chooser->given, "dims"))
		return DatumGetInt32(cknn_options_value(chooser->given, "dims"));
	if (cknn_method_parse(method, &random_method))
		return Min(nfeatures, RANDOM_DIMS);
	if (pg_strcasecmp(method, "network") == 0)
		return cknn_features_count_words(chooser->base->features) > 0
				   ? CKNN_EMBEDDING_DIMS
				   : CKNN_NETWORK_DIMS;
	if (pg_strcasecmp(method, "pca") == 0)
		return cknn_fit_max_components(nfeatures,
									   Min(chooser->nrows / 2 + 1, LEARNED_DIMS));
	return Min(nfeatures, LEARNED_DIMS);
}

static CknnModel *
configure(const CknnChooser *chooser, Settings settings)
{
	CknnModel *model = cknn_model_copy(chooser->base);
	CknnOptions options = {0};

	if (settings.scale != NULL)
		cknn_options_add(&options, "scale", settings.scale);
	if (settings.metric != NULL)
		cknn_options_add(&options, "metric", settings.metric);
	if (settings.method != NULL)
	{
		cknn_options_add(&options, "method", settings.method);
		cknn_options_add(&options, "dims",
						 psprintf("%d", choose_dims(chooser, settings.method)));
		cknn_options_add(&options, "seed",
						 psprintf("%lld", (long long) model->holdout.seed));
	}
	cknn_options_copy(&options, chooser->given, "candidates");

	/* The default k could exceed the candidates.  A trial will replace this one. */
	if (cknn_options_give_value(&options, "candidates") && is_free(chooser, "k") &&
		model->weighting != CKNN_WEIGHTS_RANK)
		cknn_options_add(&options, "k", "1");
	cknn_model_configure(model, &options);
	return model;
}

static bool
is_same(const char *a, const char *b)
{
	return a == NULL || b == NULL ? a == b : strcmp(a, b) == 0;
}

/* Configures each variant once.  That reads no targets, so it serves every split. */
static List *
add_variant(CknnChooser *chooser, List *variants, Settings settings)
{
	MemoryContext caller;
	Variant *variant;
	ListCell *cell;

	foreach(cell, chooser->variants)
	{
		variant = lfirst(cell);
		if (is_same(variant->settings.scale, settings.scale) &&
			is_same(variant->settings.metric, settings.metric) &&
			is_same(variant->settings.method, settings.method))
			return lappend(variants, variant->model);
	}
	caller = MemoryContextSwitchTo(GetMemoryChunkContext((void *) chooser->base));
	variant = palloc(sizeof(Variant));
	*variant = (Variant){settings, configure(chooser, settings)};
	chooser->variants = lappend(chooser->variants, variant);
	MemoryContextSwitchTo(caller);
	return lappend(variants, variant->model);
}

static bool
may_weigh(const CknnChooser *chooser)
{
	const CknnModel *base = chooser->base;
	int nelements = base->transform.input_dims - list_length(base->features);
	ListCell *cell;

	foreach(cell, base->features)
		if (cknn_feature_is_symbolic(lfirst(cell)))
			nelements -= cknn_feature_width(lfirst(cell)) - 1;
	return is_free(chooser, "scale") && base->transform.input_dims > 1 &&
		   nelements < (list_length(base->features) > 1 ? MAX_WEIGHED_IN_COLUMNS
														: MAX_WEIGHED_IN_VECTOR);
}

/* Whether the options leave the method open, and this one can make so many dims */
static bool
may_learn(const CknnChooser *chooser, const char *method)
{
	const CknnModel *base = chooser->base;
	int nfeatures = base->transform.input_dims;

	if (!is_free(chooser, "method") || !is_free(chooser, "projection") ||
		is_same(implied_method(chooser), method) ||
		(!is_free(chooser, "dims") && implied_method(chooser) == NULL))
		return false;
	if (is_same(method, "network"))
		return base->metric == CKNN_METRIC_EUCLIDEAN &&
			   chooser->nrows >= MIN_NETWORK_ROWS &&
			   nfeatures <= MAX_NETWORK_FEATURES &&
			   !cknn_options_give_value(chooser->given, "candidates") &&
			   choose_dims(chooser, method) <= CKNN_MAX_NETWORK_DIMS;
	return cknn_metric_uses_dots(base->metric) && nfeatures > 1 &&
		   choose_dims(chooser, method) <=
			   (is_same(method, "pca")
					? cknn_fit_max_components(nfeatures, chooser->nrows / 2)
					: Min(nfeatures, CKNN_MAX_CARRIED_ENTRIES / nfeatures));
}

static List *
add_metrics(CknnChooser *chooser, List *variants, const char *scale, const char *method)
{
	ListCell *cell;

	variants = add_variant(chooser, variants, (Settings){scale, NULL, method});
	if (!is_free(chooser, "metric") ||
		chooser->base->transform.input_dims < MIN_COSINE_DIMS)
		return variants;
	foreach(cell, chooser->base->features)
		if (cknn_feature_kind(lfirst(cell)) == CKNN_KIND_CATEGORY)
			return variants;
	return add_variant(chooser, variants, (Settings){scale, "cosine", method});
}

static List *
try_variants(CknnChooser *chooser, const CknnSplit *split)
{
	const char *method = implied_method(chooser);
	const CknnModel *leader;
	const char *scale;
	List *variants;
	List *trials;

	variants = add_metrics(chooser, NIL, NULL, method);
	if (is_free(chooser, "scale"))
		variants = add_variant(chooser, variants, (Settings){"standard", NULL, method});
	trials = cknn_trials_run(split, variants, NULL);
	leader = cknn_trial_best(trials)->outcome.variant;
	scale = is_free(chooser, "scale") && leader->is_standardized ? "standard" : NULL;

	variants = NIL;
	if (may_weigh(chooser))
		variants = add_variant(chooser, variants, (Settings){"learned", NULL, method});
	if (method != NULL && may_learn(chooser, "pca"))
		variants = add_metrics(chooser, variants, scale, "pca");
	if (may_learn(chooser, "supervised"))
		variants = add_metrics(chooser, variants, scale, "supervised");
	if (may_learn(chooser, "network"))
		variants = add_variant(chooser, variants, (Settings){.method = "network"});
	return list_concat(trials,
					   cknn_trials_run(split, variants, cknn_trial_best(trials)));
}

/*
 * The best trial wins, unless another nearly ties with it and has other merits:
 *
 * - On one long vector, such as an embedding, a linear distance is preferred to a
 *	 network.  It keeps apart classes that come later, which a network may merge.
 * - With several columns, any distance is preferred to one that depends on their units.
 * - With several columns, a learned scale is preferred to a supervised projection.  It
 *	 has far fewer numbers to overfit with, and needs no stored vectors.
 * - Otherwise that projection is preferred under cosine, which is better at telling
 *	 unfamiliar queries apart.
 */
static const CknnTrial *
pick(const List *trials)
{
	const CknnTrial *best = cknn_trial_best(trials);
	const CknnModel *variant = best->outcome.variant;
	bool is_one_column = list_length(variant->features) == 1;
	const CknnTrial *weighed = NULL;
	const CknnTrial *angular = NULL;
	List *linear = NIL;
	List *scaled = NIL;
	ListCell *cell;

	foreach(cell, trials)
	{
		CknnTrial *trial = lfirst(cell);
		const CknnModel *other;

		if (trial == NULL)
			continue;
		other = trial->outcome.variant;
		if (other->is_standardized || other->is_supervised)
			scaled = lappend(scaled, trial);
		if (other->is_network)
			continue;
		linear = lappend(linear, trial);
		if (other->learns_scale)
			weighed = trial;
		else if (other->is_supervised && other->metric == CKNN_METRIC_COSINE)
			angular = trial;
	}
	if (variant->is_network)
		return is_one_column && variant->transform.input_dims > LEARNED_DIMS &&
					   linear != NIL &&
					   cknn_trial_nearly_ties(cknn_trial_best(linear), best)
				   ? pick(linear)
				   : best;
	if (!variant->is_supervised)
		return !is_one_column && !variant->is_standardized && scaled != NIL &&
					   cknn_trial_nearly_ties(cknn_trial_best(scaled), best)
				   ? pick(scaled)
				   : best;
	if (!is_one_column && cknn_trial_nearly_ties(weighed, best))
		return weighed;
	return cknn_trial_nearly_ties(angular, best) ? angular : best;
}

/* Any other distance would spend a dimension on each value, and do no better. */
static bool
needs_network(const CknnChooser *chooser)
{
	const List *features = chooser->base->features;
	const char *method = implied_method(chooser);
	int nvalues = 0;
	ListCell *cell;

	foreach(cell, features)
		if (((CknnFeature *) lfirst(cell))->values != NULL)
			nvalues += cknn_feature_width(lfirst(cell));
	return (method != NULL && pg_strcasecmp(method, "network") == 0) ||
		   (may_learn(chooser, "network") &&
			(cknn_features_count_words(features) > 0 || nvalues > MAX_LINEAR_VALUES));
}

CknnModel *
cknn_chooser_run(CknnChooser *chooser, const CknnBuckets *buckets,
				 const Bitmapset *held_out)
{
	List *only = needs_network(chooser)
					 ? add_variant(chooser, NIL, (Settings){.method = "network"})
					 : NIL;
	CknnSplit *split = cknn_split_begin(
		only != NIL ? linitial(only) : chooser->base, buckets, held_out,
		(CknnFreedom){is_free(chooser, "k"), is_free(chooser, "weights"),
					  !cknn_options_give_value(chooser->given, "dims")},
		"a model");
	CknnModel *model = cknn_trial_finish(
		split, only != NIL ? cknn_trial_best(cknn_trials_run(split, only, NULL))
						   : pick(try_variants(chooser, split)));

	cknn_split_end(split);
	return model;
}

/*
 * choose.c
 *		Choosing a model's scale, metric, projection and vote.
 *
 * Variants that learn nothing are cheap, so they are tried first, and the plain one
 * before any.  The better of their scales is then the one that is projected.
 *
 * Scores within a standard error of each other are a near tie, which the score cannot
 * settle.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "fit/choose.h"
#include "fit/configure.h"
#include "fit/distance.h"
#include "fit/fit.h"

/* Cosine is not tried on fewer features, where ignoring length loses too much. */
#define MIN_COSINE_DIMS 16

/*
 * A learned scale is not tried on more elements than this, when the features are one
 * vector, and when they are several columns.
 */
#define MAX_WEIGHED_IN_VECTOR 1024
#define MAX_WEIGHED_IN_COLUMNS 4096

#define LEARNED_DIMS 64
#define RANDOM_DIMS 256

const char *const cknn_projection_options[] = {"dims", "method", "seed", "candidates",
											   NULL};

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
	const CknnModel *model;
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
	if (pg_strcasecmp(method, "pca") == 0)
		return cknn_fit_max_components(nfeatures,
									   Min(chooser->nrows / 2 + 1, LEARNED_DIMS));
	return Min(nfeatures, LEARNED_DIMS);
}

static const CknnModel *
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
static CknnTrial *
try_variant(CknnChooser *chooser, Settings settings)
{
	Variant *variant = NULL;
	CknnTrial *trial;
	ListCell *cell;

	foreach(cell, chooser->variants)
	{
		const Settings *known = &((Variant *) lfirst(cell))->settings;

		if (is_same(known->scale, settings.scale) &&
			is_same(known->metric, settings.metric) &&
			is_same(known->method, settings.method))
			variant = lfirst(cell);
	}
	if (variant == NULL)
	{
		MemoryContext caller =
			MemoryContextSwitchTo(GetMemoryChunkContext((void *) chooser->base));

		variant = palloc(sizeof(Variant));
		*variant = (Variant){settings, configure(chooser, settings)};
		chooser->variants = lappend(chooser->variants, variant);
		MemoryContextSwitchTo(caller);
	}

	trial = cknn_trial_run(
		variant->model, chooser->split,
		(CknnFreedom){is_free(chooser, "k"), is_free(chooser, "weights")});
	chooser->trials = lappend(chooser->trials, trial);
	return trial;
}

static bool
may_weigh(const CknnChooser *chooser)
{
	const CknnModel *base = chooser->base;
	int nelements = base->transform.input_dims - list_length(base->features);
	ListCell *cell;

	foreach(cell, base->features)
		if (((CknnFeature *) lfirst(cell))->categories != NULL)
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
	return cknn_metric_uses_dots(base->metric) && nfeatures > 1 &&
		   choose_dims(chooser, method) <=
			   (is_same(method, "pca")
					? cknn_fit_max_components(nfeatures, chooser->nrows / 2)
					: Min(nfeatures, CKNN_MAX_CARRIED_ENTRIES / nfeatures));
}

/* Returns the trial under cosine, if there is one. */
static CknnTrial *
try_metrics(CknnChooser *chooser, const char *scale, const char *method)
{
	ListCell *cell;

	try_variant(chooser, (Settings){scale, NULL, method});
	if (!is_free(chooser, "metric") ||
		chooser->base->transform.input_dims < MIN_COSINE_DIMS)
		return NULL;
	foreach(cell, chooser->base->features)
		if (((CknnFeature *) lfirst(cell))->categories != NULL)
			return NULL;
	return try_variant(chooser, (Settings){scale, "cosine", method});
}

CknnModel *
cknn_chooser_run(CknnChooser *chooser, const CknnSplit *split)
{

	const char *method = implied_method(chooser);
	const char *scale = NULL;
	const CknnTrial *weighed = NULL;
	const CknnTrial *angular = NULL;
	const CknnTrial *best;
	CknnModel *model;

	chooser->split = split;
	chooser->trials = NIL;
	try_metrics(chooser, NULL, method);
	if (is_free(chooser, "scale"))
	{
		const CknnTrial *standard =
			try_variant(chooser, (Settings){"standard", NULL, method});

		if (standard == cknn_trial_best(chooser->trials))
			scale = "standard";
	}
	if (may_weigh(chooser))
		weighed = try_variant(chooser, (Settings){"learned", NULL, method});
	if (method != NULL && may_learn(chooser, "pca"))
		try_metrics(chooser, scale, "pca");
	if (may_learn(chooser, "supervised"))
		angular = try_metrics(chooser, scale, "supervised");

	/*
	 * The best trial wins, unless that is a supervised projection and another nearly
	 * ties with it.  With several columns, a learned scale is then preferred: it has
	 * far fewer numbers to overfit with, and needs no stored vectors.  Next is the
	 * projection under cosine, which is better at telling unfamiliar queries apart.
	 */
	best = cknn_trial_best(chooser->trials);
	if (best->variant->is_supervised)
	{
		if (weighed != NULL && list_length(best->variant->features) > 1 &&
			cknn_trial_nearly_ties(weighed, best))
			best = weighed;
		else if (angular != NULL && cknn_trial_nearly_ties(angular, best))
			best = angular;
	}
	model = cknn_model_copy(best->variant);
	cknn_distance_learn(model, CKNN_REDO_DISTANCE, split->buckets, split->visible);
	cknn_trial_apply(best, split, model);
	return model;
}

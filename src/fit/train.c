/*
 * train.c
 *		Making a model in one call: choosing, learning, scoring and calibrating.
 *
 * The score is of the held-out rows.  If those are too few to say much, and have no
 * time, the whole training is repeated with other rows held out, and the score is of
 * them all.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/namespace.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "fit/calibrate.h"
#include "fit/choose.h"
#include "fit/configure.h"
#include "fit/feature_selection.h"
#include "fit/kinds.h"
#include "fit/likeness.h"
#include "fit/objective.h"
#include "fit/pitfalls.h"
#include "fit/profile.h"
#include "fit/train.h"
#include "fit/warnings.h"
#include "model/options.h"
#include "pg/command.h"
#include "pg/names.h"
#include "pg/notice.h"

#define ENOUGH_SCORED_ROWS 100
#define ENOUGH_RARE_ROWS 40
#define MAX_SCORED_ROWS 5000

typedef struct Training
{
	CknnOptions given;
	bool wants_index;
	CknnReceiveFact receive;
	void *arg;

	/* The outcome */
	const CknnModel *model;
	int64 nrows;
	int64 nskipped;
	const CknnScorer *scorer; /* of the rows that took no part in the choices */
	CknnScore score;
	Bitmapset *scored;	  /* the buckets that those came from */
	CknnTargets targets;  /* of those buckets */
	const CknnModel *old; /* that it replaces, or NULL */
	CknnScore old_score;
	List *warnings;
} Training;

/*
 * A model that is trained again loses these options, unless they are given again.
 * max_distance is among them because it is in the units of the old distance.
 */
static const char *const chosen_options[] = {
	"scale", "metric",	"projection", "dims",		  "method", "seed",
	"k",	 "weights", "candidates", "max_distance", NULL};

/* The chooser applies these, to each model that it tries. */
static const char *const projection_options[] = {"dims", "method", "seed", "candidates",
												 NULL};

static const char *const argument_options[] = {"task", "source", "features", "target",
											   NULL};

/* Options that say which rows vote, and how much.  A retrained model keeps them. */
static const char *const row_options[] = {
	"filter", "scope_by", "match", "groups", "row_weights", "class_weights", NULL};

static Oid
source_of(const CknnOptions *given)
{
	return DatumGetObjectId(cknn_options_value(given, "source"));
}

static void
read_options(Jsonb *json, const CknnOptions *arguments, CknnOptions *given)
{
	if (json != NULL && !JB_ROOT_IS_OBJECT(json))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("options must be a JSON object"),
				errhint("Write options by name, as in '{\"k\": 9}'."));
	if (json != NULL)
		cknn_options_read_object(given, json, "index, replace", CKNN_OPTION_REQUIRED);
	for (const char *const *name = argument_options; *name != NULL; name++)
	{
		if (cknn_options_give(given, *name))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("%s is an argument of cknn_train(), not an option", *name));
		cknn_options_copy(given, arguments, *name);
	}
}

/* Gives the model every option but those that make a projection. */
static void
configure_base(CknnEdit *edit, const CknnOptions *given)
{
	CknnOptions options =
		edit->old == NULL ? cknn_options_defaults() : (CknnOptions){0};

	for (const char *const *name = chosen_options; *name != NULL; name++)
		cknn_options_add(&options, *name, NULL);
	if (edit->model->found_time)
		cknn_options_add(&options, "time", NULL);
	cknn_options_add(&options, "missing", "mean");
	cknn_options_add(&options, "ties", "shuffled");
	for (const CknnOption *option = cknn_option_table; option->name != NULL; option++)
		cknn_options_copy(&options, given, option->name);
	for (const char *const *name = projection_options; *name != NULL; name++)
		cknn_options_add(&options, *name, NULL);

	edit->model->holdout =
		(CknnHoldout){cknn_options_give_value(given, "seed")
						  ? DatumGetInt64(cknn_options_value(given, "seed"))
						  : 0};
	edit->model->zone = session_timezone;

	/* A model that has a fit keeps it if its source is emptied. */
	if ((edit->old == NULL || edit->old->fit.is_unread) &&
		!cknn_has_rows_where(source_of(given), "true"))
		cknn_model_declare(edit->model, &options);
	else
		cknn_edit_configure(edit, &options);
}

/* Chooses a model without the held-out buckets, scores it on them, and returns it. */
static CknnModel *
train_without(CknnChooser *chooser, const CknnBuckets *buckets, Bitmapset *held_out,
			  CknnGridPoint *tally)
{
	CknnModel *model = cknn_chooser_run(chooser, buckets, held_out);
	CknnQueries sample = cknn_split_sample(model, held_out, MAX_SCORED_ROWS);

	tally->k = model->k;
	tally->weights = cknn_model_weights(model);
	cknn_sample_stratify(model, &sample);
	cknn_grid_add(list_make1(tally), &sample,
				  cknn_predictor_make(cknn_buckets_voters(model, held_out)));
	return model;
}

static void
train(CknnEdit *edit, Training *training)
{
	const CknnBuckets *buckets = cknn_buckets_count(edit->model);
	List *parts = cknn_hold_out(edit->model, buckets, "a model");
	CknnChooser chooser = {edit->model, &training->given, buckets->total};
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "cknn training",
												  ALLOCSET_DEFAULT_SIZES);
	Bitmapset *scored = NULL;
	CknnGridPoint tally = {0};
	ListCell *cell;

	cknn_grid_begin(list_make1(&tally), cknn_predictor_make(edit->model));
	foreach(cell, parts)
	{
		int64 nscored;

		if (scored == NULL)
			edit->model = train_without(&chooser, buckets, lfirst(cell), &tally);
		else
		{
			MemoryContext caller = MemoryContextSwitchTo(context);

			train_without(&chooser, buckets, lfirst(cell), &tally);
			MemoryContextSwitchTo(caller);
			MemoryContextReset(context);
		}
		scored = bms_add_members(scored, lfirst(cell));
		nscored = cknn_buckets_nrows(buckets, scored);
		training->targets = cknn_targets_summarize(edit->model, buckets, scored);

		/*
		 * If the objective weighs classes equally, enough rows must also lie outside
		 * the commonest class.
		 */
		if (edit->model->time != NULL ||
			(nscored >= ENOUGH_SCORED_ROWS &&
			 (cknn_objective_of(edit->model)->max_balanced_classes == 0 ||
			  (double) nscored * (1 - training->targets.commonest_share) >=
				  ENOUGH_RARE_ROWS)))
			break;
	}
	training->nrows = buckets->total;
	training->scored = scored;
	training->scorer = tally.scorer;
	cknn_grid_end(list_make1(&tally), edit->model);
	training->score = tally.score;
}

/*
 * Scores the model that is being replaced, on the rows that neither model learned from.
 * The same rows vote as for the new one.
 */
static void
score_old(void *arg)
{
	Training *training = arg;
	const CknnModel *model = training->model;
	CknnModel *old = cknn_model_copy(training->old);
	Bitmapset *scored =
		model->holdout.ncopies > 0 ? cknn_buckets_held_out(model) : training->scored;
	CknnQueries sample = cknn_split_sample(model, scored, MAX_SCORED_ROWS);
	CknnGridPoint tally = {.k = old->k, .weights = cknn_model_weights(old)};
	CknnPredictor *predictor;

	if (old->fit.is_unread || old->source != model->source ||
		old->target->attnum != model->target->attnum ||
		(old->holdout.nbuckets > 0 && old->holdout.digest != cknn_buckets_digest(old)))
		return;
	if (old->holdout.nbuckets > 0)
		sample.filter = psprintf("%s AND %s", sample.filter,
								 cknn_buckets_sql(old, cknn_buckets_held_out(old)));
	old->objective = cknn_objective_id(model);
	old->part_sql = cknn_buckets_voters(model, scored)->part_sql;
	predictor = cknn_predictor_make(old);
	cknn_grid_begin(list_make1(&tally), predictor);
	cknn_grid_add(list_make1(&tally), &sample, predictor);
	cknn_grid_end(list_make1(&tally), old);
	training->old_score = tally.score;
}

static void
fit(CknnEdit *edit, void *arg)
{
	Training *training = arg;
	const CknnOptions *given = &training->given;
	CknnProgress progress;

	if (edit->old != NULL && cknn_task_parse(DatumGetCString(
								 cknn_options_value(given, "task"))) != edit->old->task)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("model \"%s\" is a %s model", edit->old->name,
				   cknn_task_name(edit->old->task)),
			errhint(
				"The task is fixed when a model is created. Create another model."));

	cknn_progress_begin(&progress, source_of(given), "distance tried",
						"distances tried", 0);
	configure_base(edit, given);
	edit->model->wants_index = training->wants_index;
	training->model = edit->model;
	if (edit->model->is_untrained)
	{
		cknn_progress_end(&progress);
		return;
	}
	cknn_respect_likeness(edit->model);
	train(edit, training);
	cknn_model_calibrate(edit->model,
						 (CknnQueries){.sample = CKNN_CALIBRATION_ROWS,
									   .seed = edit->model->holdout.seed},
						 WARNING);
	training->warnings = cknn_warnings_find(edit->model, training->scorer,
											training->score, &training->targets);
	cknn_progress_end(&progress);
	training->nskipped = cknn_count_skipped(edit->model, &(CknnQueries){0});
	edit->model->trained =
		(CknnTrained){GetCurrentTimestamp(), training->nrows, training->score.value};
	training->model = edit->model;

	/* The old model may no longer work, which is no reason to lose the new one. */
	training->old = edit->old;
	training->old_score = (CknnScore){NAN, NAN};
	if (edit->old == NULL)
		return;
	if (strcmp(DatumGetCString(cknn_options_value(given, "features")),
			   CKNN_ALL_FEATURES) == 0)
		training->warnings =
			cknn_warnings_find_new_features(training->warnings, edit->model, edit->old);
	cknn_peek(score_old, training);
	training->warnings = cknn_warnings_compare(training->warnings, edit->model,
											   training->score, training->old_score);
}

static void
tell(const Training *training, const char *fact, const char *value)
{
	training->receive(fact, value, training->arg);
}

static void
tell_count(const Training *training, const char *fact, int64 count)
{
	tell(training, fact, psprintf("%lld", (long long) count));
}

static void
tell_number(const Training *training, const char *fact, double number)
{
	tell(training, fact, isnan(number) ? NULL : psprintf("%.6g", number));
}

static void
report(const Training *training, Oid relid)
{
	const CknnModel *model = training->model;
	const CknnScorer *scorer = training->scorer;
	const char *scale = cknn_scale_print(model);
	const char *method = cknn_model_method_name(model);
	ListCell *cell;

	tell(training, "model",
		 DatumGetCString(DirectFunctionCall1(regclassout, ObjectIdGetDatum(relid))));
	tell_count(training, "rows", training->nrows);
	if (model->is_untrained)
	{
		ereport(
			NOTICE,
			errmsg("model \"%s\" is not trained, since its source has no rows",
				   model->name),
			errhint("Once it has, run cknn_train() again with the option replace."));
		return;
	}
	tell_count(training, "skipped", training->nskipped);

	tell(training, "features", cknn_columns_sql(model->features));
	foreach(cell, model->features)
		tell(training, "column",
			 psprintf("%s: %s", cknn_column_sql(lfirst(cell)),
					  cknn_kind_describe(lfirst(cell))));
	foreach(cell, model->left_out)
	{
		const CknnLeftOut *left_out = lfirst(cell);

		tell(training, "column",
			 psprintf("%s: left out; %s", cknn_column_sql(left_out->column),
					  left_out->reason));
	}
	foreach(cell, model->left_out)
	{
		const CknnLeftOut *left_out = lfirst(cell);

		tell(training, "left out",
			 psprintf("%s: %s", cknn_column_sql(left_out->column), left_out->reason));
	}
	for (const char *const *name = row_options; *name != NULL; name++)
		if (cknn_option_text(model, *name) != NULL)
			tell(training, *name, cknn_option_text(model, *name));
	tell(training, "scale", scale != NULL ? scale : "none");
	tell(training, "metric", cknn_metric_print(model));
	tell(training, "method", method != NULL ? method : "none");
	tell_count(training, "dims", cknn_transform_output_dims(&model->transform));
	tell_count(training, "k", model->k);
	tell(training, "weights", cknn_weights_print(model));

	tell(training, "held out", cknn_buckets_describe(model));
	tell(training, "objective", cknn_objective_name(cknn_objective_id(model)));
	tell_number(training, "score", training->score.value);
	tell_number(training, "std_error", training->score.std_error);
	if (training->old != NULL)
		tell_number(training, "previous score", training->old_score.value);
	tell_number(training, "baseline",
				cknn_objective_baseline(model, &training->targets));
	if (model->task == CKNN_TASK_REGRESSION)
		tell_number(training, "rmse", sqrt(cknn_moments_mean(&scorer->errors.squared)));
	tell_count(training, "scored rows", scorer->nrows);
	tell_count(training, "calibration rows",
			   model->calibration != NULL ? model->calibration->remoteness.nrows : 0);
	foreach(cell, training->warnings)
	{
		const CknnWarning *warning = lfirst(cell);

		ereport(WARNING, errmsg("%s", warning->message),
				errdetail("%s", warning->detail), errhint("%s", warning->hint));
		tell(training, "warning", warning->message);
	}
}

void
cknn_training_run(const char *name, const CknnOptions *arguments, Jsonb *json,
				  CknnReceiveFact receive, void *arg)
{
	Training training = {.receive = receive, .arg = arg};
	bool replaces = cknn_options_take_flag(&json, "replace", false);
	Oid relid = InvalidOid;

	training.wants_index = cknn_options_take_flag(&json, "index", false);
	read_options(json, arguments, &training.given);
	if (training.wants_index)
		cknn_require_ownership(source_of(&training.given));
	if (replaces)
		relid = RangeVarGetRelid(cknn_parse_relation_name(name, "name"), NoLock, true);
	if (OidIsValid(relid))
		cknn_edit_alter(relid, fit, &training);
	else
		relid = cknn_edit_create(
			name, source_of(&training.given),
			"cknn_drop_model(), or train it again with the option replace", fit,
			&training);
	report(&training, relid);
}

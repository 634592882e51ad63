/*
 * train.c
 *		Making a model in one call: choosing, learning, scoring and calibrating.
 *
 * The score is of the held-out rows.  If those are too few to say much, the whole
 * training is repeated with other rows held out, and the score is of them all.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "fit/calibrate.h"
#include "fit/choose.h"
#include "fit/objective.h"
#include "fit/pitfalls.h"
#include "fit/train.h"
#include "fit/trial.h"
#include "pg/notice.h"

#define ENOUGH_SCORED_ROWS 100
#define ENOUGH_RARE_ROWS 40
#define MAX_SCORED_ROWS 5000

typedef struct Training
{
	CknnOptions given;
	const CknnModel *model;
	CknnTrainingResult outcome;
} Training;

/*
 * A model that is trained again loses these options, unless they are given again.
 * max_distance is among them because it is in the units of the old distance.
 */
static const char *const chosen_options[] = {
	"scale", "metric",	"projection", "dims",		  "method", "seed",
	"k",	 "weights", "candidates", "max_distance", NULL};

static const char *const argument_options[] = {"task", "source", "features", "target",
											   NULL};

/* Takes the key "replace" out of the options, and returns its value. */
static bool
take_replace(Jsonb **json)
{
	const JsonbValue *value = getKeyJsonValueFromContainer(&(*json)->root, "replace",
														   strlen("replace"), NULL);

	if (value == NULL)
		return false;
	if (value->type != jbvBool)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option replace must be true or false, without quotes"));
	*json = DatumGetJsonbP(DirectFunctionCall2(jsonb_delete, JsonbPGetDatum(*json),
											   CStringGetTextDatum("replace")));
	return value->val.boolean;
}

/* Returns whether to replace. */
static bool
read_options(Jsonb *json, const CknnOptions *arguments, CknnOptions *given)
{
	bool replaces = false;

	if (json != NULL && !JB_ROOT_IS_OBJECT(json))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("options must be a JSON object"),
				errhint("Write options by name, as in '{\"k\": 9}'."));
	if (json != NULL)
	{
		replaces = take_replace(&json);
		cknn_options_read_object(given, json);
	}
	for (const char *const *name = argument_options; *name != NULL; name++)
	{
		if (cknn_options_give(given, *name))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("%s is an argument of cknn_train(), not an option", *name));
		cknn_options_copy(given, arguments, *name);
	}
	return replaces;
}

/*
 * Gives the model every option but those that make a projection, which the chooser
 * applies.
 */
static void
configure_base(CknnEdit *edit, const CknnOptions *given)
{
	CknnOptions options =
		edit->old == NULL ? cknn_options_defaults() : (CknnOptions){0};

	for (const char *const *name = chosen_options; *name != NULL; name++)
		cknn_options_add(&options, *name, NULL);
	cknn_options_add(&options, "missing", "mean");
	for (const CknnOption *option = cknn_option_table; option->name != NULL; option++)
		cknn_options_copy(&options, given, option->name);
	for (const char *const *name = cknn_projection_options; *name != NULL; name++)
		cknn_options_add(&options, *name, NULL);

	edit->model->holdout =
		(CknnHoldout){cknn_options_give_value(given, "seed")
						  ? DatumGetInt64(cknn_options_value(given, "seed"))
						  : 0};
	cknn_edit_configure(edit, &options);
}

static void
score_on(CknnGridPoint *tally, const CknnModel *model, const Bitmapset *held_out)
{
	CknnQueries sample = cknn_split_sample(model, held_out, MAX_SCORED_ROWS);

	tally->k = model->k;
	tally->weights = cknn_model_weights(model);
	cknn_sample_stratify(model, &sample);
	cknn_grid_add(list_make1(tally), &sample, cknn_predictor_make(model));
}

/* Chooses a model without the held-out buckets, scores it on them, and returns it. */
static CknnModel *
train_without(CknnChooser *chooser, const CknnBuckets *buckets, Bitmapset *held_out,
			  CknnGridPoint *tally)
{
	CknnSplit split = cknn_split_make(buckets, held_out);
	CknnModel *model = cknn_chooser_run(chooser, &split);

	score_on(tally, model, held_out);
	return model;
}

/*
 * If the objective weighs classes equally, enough rows must also lie outside the
 * commonest class.
 */
static bool
is_scored_enough(const CknnModel *model, const CknnTargets *targets, int64 nrows)
{
	return nrows >= ENOUGH_SCORED_ROWS &&
		   (cknn_objective_of(model)->max_balanced_classes == 0 ||
			(double) nrows * (1 - targets->commonest_share) >= ENOUGH_RARE_ROWS);
}

static CknnTrainingResult
train(CknnEdit *edit, const CknnOptions *given)
{
	const CknnBuckets *buckets = cknn_buckets_count(edit->model);
	List *parts = cknn_hold_out(edit->model, buckets, "a model");
	CknnTrainingResult outcome = {cknn_buckets_nrows(buckets, cknn_buckets_all())};
	CknnChooser chooser = {edit->model, given, outcome.nrows};
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "cknn training",
												  ALLOCSET_DEFAULT_SIZES);
	Bitmapset *scored = NULL;
	CknnGridPoint tally = {0};
	ListCell *cell;

	cknn_grid_begin(list_make1(&tally), cknn_predictor_make(edit->model));
	foreach(cell, parts)
	{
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
		outcome.targets = cknn_targets_summarize(edit->model, buckets, scored);
		if (is_scored_enough(edit->model, &outcome.targets,
							 cknn_buckets_nrows(buckets, scored)))
			break;
	}
	outcome.scorer = tally.scorer;
	cknn_grid_end(list_make1(&tally), edit->model);
	outcome.score = tally.score;
	return outcome;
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

	cknn_progress_begin(&progress,
						DatumGetObjectId(cknn_options_value(given, "source")),
						"spaces tried", 0);
	configure_base(edit, given);
	training->outcome = train(edit, given);
	cknn_model_calibrate(edit->model,
						 (CknnQueries){.sample = CKNN_CALIBRATION_ROWS,
									   .seed = edit->model->holdout.seed},
						 WARNING);
	cknn_progress_end(&progress);
	training->outcome.nskipped = cknn_count_skipped(edit->model, &(CknnQueries){0});
	training->model = edit->model;
}

void
cknn_training_run(const char *name, const CknnOptions *arguments, Jsonb *json,
				  CknnReceiveFact receive, void *arg)
{
	Training training = {0};
	Oid relid = InvalidOid;

	if (read_options(json, arguments, &training.given))
		relid = RangeVarGetRelid(cknn_parse_relation_name(name, "name"), NoLock, true);
	if (OidIsValid(relid))
		cknn_edit_alter(relid, fit, &training);
	else
		relid = cknn_edit_create(
			name, DatumGetObjectId(cknn_options_value(&training.given, "source")),
			"DROP VIEW, or train it again with the option replace", fit, &training);
	cknn_training_report(training.model, relid, &training.outcome, receive, arg);
}

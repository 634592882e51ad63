/*
 * learn.c
 *		Learning the options that a model was given and that need its targets.
 */
#include "postgres.h"

#include "fit/distance.h"
#include "fit/fit.h"
#include "fit/learn.h"
#include "fit/trial.h"
#include "model/options.h"
#include "pg/progress.h"

#define HELD_OUT_ONE_IN 5

List *
cknn_hold_out(CknnModel *model, const CknnBuckets *buckets, const char *what)
{
	Bitmapset *all = cknn_buckets_all();
	List *parts = cknn_buckets_cut(buckets, all, HELD_OUT_ONE_IN);

	if (parts == NIL)
		cknn_fit_reject_empty(what);
	if (model->holdout.nbuckets == 0 && list_length(parts) > 1)
	{
		model->holdout.nbuckets = bms_num_members(linitial(parts));
		model->holdout.digest = cknn_buckets_digest(model);
	}
	if (model->holdout.nbuckets == 0 ||
		cknn_buckets_nrows(buckets, cknn_buckets_held_out(model)) ==
			cknn_buckets_nrows(buckets, all))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				model->groups != NULL ? errmsg("cannot fit %s to so few groups", what)
									  : errmsg("cannot fit %s to so few rows", what),
				errdetail("Some are held out, to be predicted from the others."));
	return parts;
}

/* The model as it was before it learned its variant */
static const CknnModel *
unlearned(const CknnModel *model, int redo)
{
	CknnModel *variant = cknn_model_copy(model);

	if (variant->learns_scale && !(redo & CKNN_REDO_SCALE))
		cknn_fit_scale(variant);
	return variant;
}

static const char *
describe(const CknnModel *model, int redo)
{
	if (model->learns_scale && (redo & CKNN_REDO_SCALE))
		return "a learned scale";
	if (model->is_supervised && (redo & CKNN_REDO_PROJECTION))
		return "a projection";
	return redo & CKNN_REDO_TEMPERATURE ? "a temperature" : NULL;
}

void
cknn_learn(CknnModel *model, int redo)
{
	const char *what = describe(model, redo);
	const CknnTrial *trial = NULL;
	CknnProgress progress;
	const CknnBuckets *buckets;
	CknnSplit split;

	if (what == NULL)
		return;
	cknn_progress_begin(&progress, model->source, "spaces tried", 0);
	buckets = cknn_buckets_count(model);
	cknn_hold_out(model, buckets, what);
	split = cknn_split_make(buckets, cknn_buckets_held_out(model));
	if (redo & CKNN_REDO_TEMPERATURE)
		trial = cknn_trial_run(unlearned(model, redo), &split, (CknnFreedom){0});
	cknn_distance_learn(model, redo, buckets, split.visible);
	if (trial != NULL)
		cknn_trial_apply(trial, &split, model);
	cknn_progress_end(&progress);
}

/*
 * learn.c
 *		Learning the options that a model was given and that need its targets.
 */
#include "postgres.h"

#include "fit/fit.h"
#include "fit/learn.h"
#include "fit/space.h"
#include "fit/trial.h"
#include "model/options.h"
#include "pg/progress.h"

#define HELD_OUT_ONE_IN 5

List *
cknn_hold_out(CknnModel *model, const CknnLots *lots, const char *what)
{
	Bitmapset *all = cknn_lots_all();
	List *parts = cknn_lots_cut(lots, all, HELD_OUT_ONE_IN);

	if (parts == NIL)
		cknn_fit_reject_empty(what);
	if (model->holdout.nlots == 0 && list_length(parts) > 1)
	{
		model->holdout.nlots = bms_num_members(linitial(parts));
		model->holdout.digest = cknn_lots_digest(model);
	}
	if (model->holdout.nlots == 0 ||
		cknn_lots_nrows(lots, cknn_lots_held_out(model)) == cknn_lots_nrows(lots, all))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				model->groups != NULL ? errmsg("cannot fit %s to so few groups", what)
									  : errmsg("cannot fit %s to so few rows", what),
				errdetail("Some are held out, to be predicted from the others."));
	return parts;
}

/* The model as it was before it learned its space */
static const CknnModel *
unlearned(const CknnModel *model, int redo)
{
	CknnModel *space = cknn_model_copy(model);

	if (space->learns_scale && !(redo & CKNN_REDO_SCALE))
		cknn_fit_scale(space);
	return space;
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
	const CknnLots *lots;
	CknnSplit split;

	if (what == NULL)
		return;
	cknn_progress_begin(&progress, model->source, "spaces tried", 0);
	lots = cknn_lots_count(model);
	cknn_hold_out(model, lots, what);
	split = cknn_split_make(lots, cknn_lots_held_out(model));
	if (redo & CKNN_REDO_TEMPERATURE)
		trial = cknn_trial_run(unlearned(model, redo), &split, (CknnFreedom){0});
	cknn_space_learn(model, redo, lots, split.visible);
	if (trial != NULL)
		cknn_trial_apply(trial, &split, model);
	cknn_progress_end(&progress);
}

/*
 * warnings.c
 *		What training can see is wrong with a model that it has made.
 */
#include "postgres.h"

#include <math.h>

#include "parser/parse_coerce.h"
#include "utils/lsyscache.h"

#include "fit/profile.h"
#include "fit/split.h"
#include "fit/warnings.h"
#include "search/search.h"

/* The commonest so many labels are compared, and so many of them are shown. */
#define MAX_LABELS 1000
#define MAX_SHOWN 6

/* Labels of one row matter from this number, and this share of the rows. */
#define FEWEST_LONE_LABELS 10
#define LONE_SHARE 0.03

/* A model is perfect if its squared error is at most this share of a guess's. */
#define PERFECT_SHARE 0.08
#define PERFECT_VALUE_SHARE 0.001

/* It has skill if that is less than a guess's by this share, however unsure. */
#define CLEAR_SHARE 0.25

/* A column is tried alone on so many rows, if there are at least the fewest. */
#define ALONE_ROWS 500
#define FEWEST_ALONE_ROWS 50
#define MAX_ALONE_COLUMNS 100

typedef struct Tally
{
	CknnPredictor *predictor;
	CknnScorer *scorer;
} Tally;

static List *
add(List *warnings, const char *message, const char *detail, const char *hint)
{
	CknnWarning *warning = palloc(sizeof(CknnWarning));

	*warning = (CknnWarning){message, detail, hint};
	return lappend(warnings, warning);
}

/* Warns of labels that are blank, or that differ from another only in spelling. */
static List *
check_spellings(List *warnings, const CknnModel *model, CknnValueCounts labels)
{
	CknnFolding folding = cknn_folding_choose();
	char **strings = palloc(sizeof(char *) * labels.nvalues);
	uint64 *keys = palloc(sizeof(uint64) * labels.nvalues);
	StringInfoData shown;
	int nshown = 0;

	labels.nvalues = Min(labels.nvalues, MAX_LABELS);
	initStringInfo(&shown);
	for (int i = 0; i < labels.nvalues; i++)
	{
		CknnCharacters folded;

		strings[i] =
			cknn_string_read(getBaseType(model->target->type), labels.values[i]);
		folded = cknn_characters_folded(folding, strings[i]);
		keys[i] =
			folded.count > 0 ? cknn_characters_hash(0, folded.each, folded.count) : 0;
	}
	for (int i = 0; i < labels.nvalues && nshown < MAX_SHOWN; i++)
	{
		bool is_doubtful = keys[i] == 0;

		for (int j = 0; j < labels.nvalues; j++)
			is_doubtful |= j != i && keys[j] == keys[i];
		if (is_doubtful)
			appendStringInfo(&shown, "%s\"%s\"", nshown++ > 0 ? ", " : "", strings[i]);
	}
	if (nshown == 0)
		return warnings;
	return add(
		warnings,
		psprintf(
			"target \"%s\" has labels that are blank or differ only in spelling: %s",
			model->target->name, shown.data),
		"Each is a class of its own.",
		"Unless that is meant, train on a view that has nullif(lower(trim(...)), '') as its target.");
}

/* The share of rows alone in their class estimates that of new labels (Good, 1953). */
static List *
check_lone_labels(List *warnings, const CknnModel *model, CknnValueCounts labels)
{
	int64 nalone = 0;

	for (int i = 0; i < labels.nvalues; i++)
		nalone += labels.counts[i] == 1;
	if (nalone < FEWEST_LONE_LABELS ||
		(double) nalone < LONE_SHARE * (double) labels.nrows)
		return warnings;
	return add(
		warnings,
		psprintf("%lld labels of target \"%s\" have one row each", (long long) nalone,
				 model->target->name),
		psprintf(
			"So about %.0f%% of new rows will have a new label, which no label_set can hold.",
			100 * (double) nalone / (double) labels.nrows),
		"Train on a view that merges the rare labels, or add rows.");
}

/* The squared errors of the model, and of giving every row the same prediction */
static CknnScore
squared_error(const CknnScorer *scorer)
{
	return cknn_moments_score(scorer->task == CKNN_TASK_REGRESSION
								  ? &scorer->errors.squared
								  : &scorer->brier_scores);
}

static double
guess_error(const CknnScorer *scorer, const CknnTargets *targets)
{
	return scorer->task == CKNN_TASK_REGRESSION
			   ? cknn_moments_variance(&scorer->targets)
			   : targets->impurity;
}

static bool
is_perfect(const CknnScorer *scorer, const CknnTargets *targets)
{
	return scorer->nunpredicted == 0 && scorer->nrows >= FEWEST_ALONE_ROWS &&
		   squared_error(scorer).value <
			   guess_error(scorer, targets) * (scorer->task == CKNN_TASK_REGRESSION
												   ? PERFECT_VALUE_SHARE
												   : PERFECT_SHARE);
}

static void
count_query(const CknnQuery *query, void *arg)
{
	Tally *tally = arg;
	CknnBallot ballot =
		cknn_ballot_cast(tally->predictor, query->neighbors, query->neighbors.count);

	cknn_scorer_add(tally->scorer, query->target, &ballot);
}

/* Predicts each held-out row by its one nearest row in this column. */
static const CknnScorer *
score_alone(const CknnModel *model, CknnFeature *feature)
{
	CknnModel *alone = cknn_model_copy(model);
	CknnQueries rows =
		cknn_split_sample(model, cknn_buckets_held_out(model), ALONE_ROWS);
	Tally tally;

	alone->features = list_make1(feature);
	alone->transform = (CknnTransform){.input_dims = cknn_feature_width(feature)};
	alone->fit = (CknnFit){0};
	alone->stored = NULL;
	alone->held = NULL;
	alone->metric = CKNN_METRIC_EUCLIDEAN;
	alone->candidates = 0;
	alone->max_distance = INFINITY;
	alone->part_sql =
		cknn_buckets_voters(model, cknn_buckets_held_out(model))->part_sql;
	tally.predictor = cknn_predictor_make(alone);
	tally.scorer = cknn_scorer_create(tally.predictor, 0, 1);
	cknn_search_batch(tally.predictor, &rows, 1, count_query, &tally);
	return tally.scorer;
}

static List *
check_leaks(List *warnings, const CknnModel *model, const CknnTargets *targets)
{
	ListCell *cell;

	foreach(cell, list_truncate(list_copy(model->features), MAX_ALONE_COLUMNS))
	{
		CknnFeature *feature = lfirst(cell);

		if (cknn_feature_has_domain(feature) &&
			is_perfect(score_alone(model, feature), targets))
			warnings = add(
				warnings,
				psprintf("column \"%s\" alone gives a perfect score",
						 feature->column.name),
				"It may be filled in after the target is known, or number rows that were sorted by it.",
				"If new rows will not have it so, say ignore in the option columns, or leave it out of the features.");
	}
	return warnings;
}

/* A score that is barely above the baseline counts only if the squared error agrees. */
static List *
check_score(List *warnings, const CknnModel *model, const CknnScorer *scorer,
			CknnScore score, const CknnTargets *targets)
{
	const CknnObjective *objective = cknn_objective_of(model);
	double baseline = cknn_objective_baseline(model, targets);
	double gain = cknn_objective_merit(objective, score) -
				  cknn_objective_merit(objective, (CknnScore){baseline});
	CknnScore error = squared_error(scorer);
	bool has_skill = error.value + Min(2 * error.std_error,
									   CLEAR_SHARE * guess_error(scorer, targets)) <
					 guess_error(scorer, targets);
	const char *hint = "Add rows, or features that bear on the target.";

	if (!(guess_error(scorer, targets) > 0))
		return add(warnings,
				   psprintf("target \"%s\" has one value in the rows that were scored",
							model->target->name),
				   "There is nothing to learn, or too few rows have another value.",
				   "Check the target and the filter.");
	if (gain > 2 * score.std_error || (gain > 0 && has_skill))
		return warnings;
	if (cknn_objective_id(model) == CKNN_OBJECTIVE_ACCURACY)
		hint = psprintf(
			"%s If a class is rare, set the objective to average_precision, and rank rows by their probabilities.",
			hint);
	if (model->time != NULL)
		hint = psprintf(
			"%s The score is of later rows: if queries will be from the same times as the rows, set the option time to false.",
			hint);
	return add(
		warnings,
		psprintf("model \"%s\" does not predict \"%s\" clearly better than a guess",
				 model->name, model->target->name),
		psprintf("Its %s is %.3g, give or take %.2g, and the baseline is %.3g.",
				 cknn_objective_name(cknn_objective_id(model)), score.value,
				 score.std_error, baseline),
		hint);
}

List *
cknn_warnings_find(const CknnModel *model, const CknnScorer *scorer, CknnScore score,
				   const CknnTargets *targets)
{
	Oid type = getBaseType(model->target->type);
	List *warnings = NIL;

	if (OidIsValid(get_element_type(type)))
		warnings = add(
			warnings, psprintf("target \"%s\" is an array", model->target->name),
			"Each whole array is a class.",
			"To predict each element, train a model for each, on a view that has a boolean for it.");
	if (model->task == CKNN_TASK_CLASSIFICATION)
	{
		CknnValueCounts labels =
			cknn_count_values(model, model->target, CKNN_BY_COUNT, 0);

		if (TypeCategory(type) == TYPCATEGORY_STRING)
			warnings = check_spellings(warnings, model, labels);
		warnings = check_lone_labels(warnings, model, labels);
	}
	if (scorer->nunpredicted > scorer->nrows / 2)
		return add(
			warnings,
			psprintf(
				"model \"%s\" predicted only %lld of the %lld rows that it was scored on",
				model->name, (long long) (scorer->nrows - scorer->nunpredicted),
				(long long) scorer->nrows),
			"The others had no votes.",
			"Look for a max_distance, scopes, match or groups that leave no neighbors.");
	if (list_length(model->features) > 1 && is_perfect(scorer, targets))
		return check_leaks(warnings, model, targets);
	return check_score(warnings, model, scorer, score, targets);
}

/* A new column may hold the old model's predictions, which a query will not have. */
List *
cknn_warnings_find_new_features(List *warnings, const CknnModel *model,
								const CknnModel *old)
{
	List *added = NIL;
	ListCell *cell;

	if (old->fit.is_unread || old->source != model->source)
		return warnings;
	foreach(cell, model->features)
		if (!cknn_columns_include(old->features, lfirst(cell)))
			added = lappend(added, lfirst(cell));
	if (added == NIL)
		return warnings;
	return add(
		warnings, psprintf("model \"%s\" has new features", model->name),
		psprintf("The * now also stands for: %s.", cknn_columns_sql(added)),
		"If one holds predictions, or is filled in only later, set it to \"ignore\" in the option columns.");
}

List *
cknn_warnings_compare(List *warnings, const CknnModel *model, CknnScore score,
					  CknnScore old)
{
	const CknnObjective *objective = cknn_objective_of(model);

	if (!(cknn_objective_merit(objective, old) -
			  cknn_objective_merit(objective, score) >
		  2 * Max(score.std_error, old.std_error)))
		return warnings;
	return add(
		warnings, psprintf("model \"%s\" scores worse than it did", model->name),
		psprintf("Its %s is %.3g, and was %.3g.",
				 cknn_objective_name(cknn_objective_id(model)), score.value, old.value),
		"If this is in a transaction, roll back to keep the old one. Otherwise train under another name first, and use cknn_swap_models().");
}

/*
 * pitfalls.c
 *		Notices about an evaluation whose figures would mislead.
 *
 * These go by what the search found, and not by the names of relations alone.  So a
 * table that filters split into training and test rows draws no notice, while a view or
 * a copy of the training rows does.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_inherits.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "fit/pitfalls.h"
#include "fit/profile.h"
#include "model/match.h"
#include "model/rows.h"
#include "pg/statement.h"

/*
 * The test's columns that hold the model's id, or NULL if it has none or the role
 * cannot read them
 */
static const char *
model_id_sql(const CknnModel *model, Oid test)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, model->id)
	{
		const CknnColumn *own = lfirst(cell);
		CknnColumn *column = cknn_column_named(
			test, test == model->relid ? cknn_view_id_name(foreach_current_index(cell))
									   : own->name);

		if (column == NULL || column->type != own->type ||
			!cknn_column_is_readable(test, column->attnum))
			return NULL;
		columns = lappend(columns, column);
	}
	return cknn_columns_sql(columns);
}

CknnPitfalls
cknn_pitfalls_begin(CknnPredictor *predictor, CknnQueries *test)
{
	const CknnModel *model = predictor->model;
	CknnPitfalls pitfalls = {predictor, test};

	Assert(test->id == NULL);
	pitfalls.test_overlaps_source =
		OidIsValid(test->relid) &&
		(test->relid == model->relid ||
		 list_member_oid(find_all_inheritors(model->source, NoLock, NULL),
						 test->relid) ||
		 list_member_oid(find_all_inheritors(test->relid, NoLock, NULL),
						 model->source));
	if (pitfalls.test_overlaps_source)
		test->id = model_id_sql(model, test->relid);
	return pitfalls;
}

void
cknn_pitfalls_note(const CknnQuery *query, void *arg)
{
	CknnPitfalls *pitfalls = arg;
	const CknnNeighbors *neighbors = &query->neighbors;
	CknnRowType *type = &pitfalls->predictor->row_type;
	bool is_twinned = false;
	bool is_found = false;

	pitfalls->nrows++;
	pitfalls->nincomplete += query->vector == NULL;
	pitfalls->nisolated += query->vector != NULL && neighbors->count == 0;
	if (!OidIsValid(pitfalls->test->relid))
		return;
	for (int i = 0;
		 i < neighbors->count && neighbors->hits[i].distance == 0 && !is_found; i++)
	{
		const CknnRow *row = neighbors->hits[i].row;
		Datum target = cknn_row_target(type, row);

		pitfalls->nduplicated += i == 0 && query->id_text != NULL;
		if (pitfalls->predictor->model->task == CKNN_TASK_CLASSIFICATION
				? cknn_field_compare(type->target, target, query->target) != 0
				: cknn_number_to_double(type->target->type, target) !=
					  DatumGetFloat8(query->target))
			continue;
		is_twinned = true;

		/* Ids are compared as text, since the test's may have another type. */
		is_found = query->id_text != NULL &&
				   strcmp(text_to_cstring(
							  cknn_key_to_text(&type->id, cknn_row_values(row), NULL)),
						  text_to_cstring(query->id_text)) == 0;
	}
	pitfalls->ntwinned += is_twinned;
	pitfalls->nfound_self += is_found;
}

static CknnCause
no_training_rows(const CknnModel *model)
{
	return (CknnCause){
		psprintf("Model \"%s\" has no training rows.", model->name),
		psprintf("Load rows that have a target%s%s, and that pass the model's filter.",
				 model->row_weights != NULL ? " and a weight" : "",
				 model->fills_missing ? "" : " and every feature")};
}

static CknnCause
why_no_rows(const CknnModel *model, const CknnQueries *test)
{
	const char *target = model->target->name;
	const char *name;

	if (!OidIsValid(test->relid))
	{
		if (test->filter == NULL || !cknn_has_training_rows(model))
			return no_training_rows(model);
		return (CknnCause){
			"query_filter selects none of the model's training rows.",
			"Change query_filter.  To test rows that the model's filter leaves out, pass their table as test."};
	}
	name = get_rel_name(test->relid);
	if (!cknn_has_rows_where(test->relid, "true"))
		return (CknnCause){psprintf("Relation \"%s\" is empty.", name),
						   "Load the rows to test, or omit test to use leave-one-out."};
	if (!cknn_has_rows_where(test->relid, psprintf("%s IS DISTINCT FROM NULL",
												   cknn_column_sql(cknn_column_named(
													   test->relid, target)))))
		return (CknnCause){
			psprintf("Column \"%s\" is NULL in every row of \"%s\".", target, name),
			"Fill in the true targets.  Rows without one can be predicted, but not tested."};
	if (test->filter != NULL)
		return (CknnCause){
			psprintf("query_filter selects no row of \"%s\" that has a usable target.",
					 name),
			"Change query_filter, or fill in the targets of the rows that it selects."};
	return (CknnCause){
		psprintf("Column \"%s\" of \"%s\" holds no finite number.", target, name),
		"Replace the targets that are NaN or infinite."};
}

static CknnCause
why_no_query(const CknnModel *model, const char *rows)
{
	const char *values = model->scope != NULL ? "A feature or the scope" : "A feature";

	if (model->match != NIL)
		values = model->scope != NULL
					 ? "A feature, the scope or a field that match reads"
					 : "A feature or a field that match reads";
	return (CknnCause){
		psprintf("%s is NULL in %s.", values, rows),
		model->fills_missing
			? "Fill in the missing values."
			: "Fill in the missing values, or for features, set the option missing to mean."};
}

/* For rows that have neighbors, none of which has a vote */
static CknnCause
why_no_votes(const CknnModel *model, const char *rows)
{
	const char *too_far =
		psprintf("No neighbor that has a weight is within max_distance for %s.", rows);

	if (model->row_weights == NULL)
		return (CknnCause){too_far, "Raise max_distance with cknn_alter_model()."};
	if (isinf(model->max_distance))
		return (CknnCause){
			psprintf("Every neighbor has a weight of 0 for %s.", rows),
			psprintf("Leave out the rows where \"%s\" is 0 with the option filter.",
					 model->row_weights->name)};
	return (CknnCause){
		too_far,
		psprintf(
			"Raise max_distance, or leave out the rows where \"%s\" is 0 with the option filter.",
			model->row_weights->name)};
}

/* The search does not say which condition a row failed, so this names them all. */
static CknnCause
why_no_neighbors(const CknnModel *model, const CknnQueries *test, const char *rows)
{
	bool has_groups = model->groups != NULL && !OidIsValid(test->relid);
	const char *hint = "Load training rows for those scopes.";
	StringInfoData needs;

	if (!cknn_has_training_rows(model))
		return no_training_rows(model);
	initStringInfo(&needs);
	if (model->scope != NULL)
		appendStringInfo(&needs, "has the same \"%s\"", model->scope->name);
	if (has_groups)
		appendStringInfo(&needs, "%shas a different \"%s\"",
						 needs.len > 0 ? " and " : "", model->groups->name);
	if (model->match != NIL)
		appendStringInfo(&needs, "%smatches %s", needs.len > 0 ? " and " : "",
						 cknn_match_print(model->match));
	if (model->match != NIL)
		hint = "Loosen match, or load training rows that meet it.";
	else if (has_groups)
		hint = "Load training rows of other groups, or choose smaller groups.";
	if (needs.len == 0)
		return (CknnCause){"There is no other training row to predict from.",
						   "Load more training rows."};
	return (CknnCause){psprintf("No other training row %s for %s.", needs.data, rows),
					   hint};
}

static const char *
describe_rows(int64 count, int64 nrows)
{
	return psprintf("%lld of %lld %s", (long long) count, (long long) nrows,
					nrows == 1 ? "row" : "rows");
}

/* Of several causes, this names the one that affects the most rows. */
static CknnCause
why_no_predictions(const CknnPitfalls *pitfalls, int64 nunpredicted)
{
	int64 nrows = pitfalls->nrows;
	const CknnModel *model = pitfalls->predictor->model;
	int64 nvoteless = nunpredicted - pitfalls->nincomplete - pitfalls->nisolated;

	Assert(nvoteless >= 0);
	if (pitfalls->nincomplete >= Max(pitfalls->nisolated, nvoteless))
		return why_no_query(model, describe_rows(pitfalls->nincomplete, nrows));
	if (nvoteless > pitfalls->nisolated)
		return why_no_votes(model, describe_rows(nvoteless, nrows));
	return why_no_neighbors(model, pitfalls->test,
							describe_rows(pitfalls->nisolated, nrows));
}

/*
 * An unrelated table may number its rows as the source does.  If features also take few
 * values, about k of its rows then match a neighbor by chance, however many are tested,
 * while most duplicates match none.  So such a table needs far more matches than k, or
 * a match for nearly every duplicate.
 */
bool
cknn_pitfalls_found_training_rows(const CknnPitfalls *pitfalls, int k)
{
	int64 nfound = pitfalls->nfound_self;

	if (pitfalls->test_overlaps_source || nfound == 0)
		return nfound > 0;
	return nfound > 2 * k + 8 || (nfound >= Min(pitfalls->nrows, 2) &&
								  10 * nfound >= 9 * pitfalls->nduplicated);
}

CknnCause
cknn_pitfalls_explain(const CknnPitfalls *pitfalls, int64 nunpredicted)
{
	return pitfalls->nrows == 0
			   ? why_no_rows(pitfalls->predictor->model, pitfalls->test)
			   : why_no_predictions(pitfalls, nunpredicted);
}

static void
notify(const char *message, CknnCause cause)
{
	ereport(NOTICE, errmsg("%s", message), errdetail("%s", cause.detail),
			errhint("%s", cause.hint));
}

void
cknn_pitfalls_report(const CknnPitfalls *pitfalls, int64 nunpredicted, int k)
{
	const CknnModel *model = pitfalls->predictor->model;

	if (pitfalls->nrows == 0)
		notify("no rows were tested", why_no_rows(model, pitfalls->test));
	else if (nunpredicted == pitfalls->nrows)
		notify("no tested row got a prediction",
			   why_no_predictions(pitfalls, nunpredicted));
	else if (cknn_pitfalls_found_training_rows(pitfalls, k))
		ereport(
			NOTICE,
			errmsg("model \"%s\" is tested on its own training rows", model->name),
			errdetail(
				"%lld of %lld rows of \"%s\" found themselves as neighbors, so new rows are likely to score worse.",
				(long long) pitfalls->nfound_self, (long long) pitfalls->nrows,
				get_rel_name(pitfalls->test->relid)),
			errhint(
				"Omit test to use leave-one-out, or test rows that are not in the model."));
	else if (nunpredicted > pitfalls->nrows / 2)
		notify("most tested rows got no prediction",
			   why_no_predictions(pitfalls, nunpredicted));
	else if (!OidIsValid(pitfalls->test->relid) && cknn_model_learns_distance(model))
		ereport(
			NOTICE,
			errmsg("model \"%s\" learned its distance from the targets of these rows",
				   model->name),
			errdetail("New rows are likely to score worse than leave-one-out says."),
			errhint("Test other rows, or go by the score that cknn_train() reports."));
}

int64
cknn_count_skipped(const CknnModel *model, const CknnQueries *test)
{
	CknnStatement statement;
	const char *is_tested_sql;

	if (OidIsValid(test->relid))
	{
		cknn_statement_init(&statement, test->relid);
		is_tested_sql = cknn_target_condition_sql(
			model->task, cknn_column_named(test->relid, model->target->name));
	}
	else
	{
		cknn_rows_begin(&statement, model);
		is_tested_sql = cknn_model_condition_sql(model, false);
	}

	/* postgres_fdw would not send IS NOT TRUE to a shard. */
	cknn_statement_select(&statement, "true",
						  psprintf("(%s) IS DISTINCT FROM true", is_tested_sql));
	if (statement.filter != NULL)
		appendStringInfoString(&statement.sql, " AND " CKNN_FILTER_SQL);

	/* The line break ends a trailing comment. */
	if (test->filter != NULL)
		appendStringInfo(&statement.sql, " AND (%s\n)", test->filter);
	return cknn_statement_count(&statement);
}

void
cknn_pitfalls_report_skipped(const CknnModel *model, int64 ntested, int64 nskipped)
{
	if (ntested == 0 || nskipped <= ntested)
		return;
	notify("most rows were skipped",
		   (CknnCause){
			   psprintf("A value that the model needs is missing in %s.",
						describe_rows(nskipped, ntested + nskipped)),
			   model->fills_missing
				   ? "If those rows are yet to be labelled, nothing is wrong."
				   : "If those rows have a target, set the option missing to mean."});
}

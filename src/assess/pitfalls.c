/*
 * pitfalls.c
 *		Notices about an evaluation whose figures would mislead.
 *
 * These go by what the search found, and not by the names of relations alone.  So a
 * table that filters split into training and test rows draws no notice, while a view or
 * a copy of the training rows does.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "assess/pitfalls.h"
#include "model/rows.h"

static bool
is_part_of(Oid relid, Oid whole)
{
	return list_member_oid(find_all_inheritors(whole, NoLock, NULL), relid);
}

static bool
can_select(Oid relid, AttrNumber attnum)
{
	return pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK ||
		   pg_attribute_aclcheck(relid, attnum, GetUserId(), ACL_SELECT) == ACLCHECK_OK;
}

/* The test's columns that hold the model's id, or NULL if the role can read none such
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
			!can_select(test, column->attnum))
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
		(test->relid == model->relid || is_part_of(test->relid, model->source) ||
		 is_part_of(model->source, test->relid));
	if (pitfalls.test_overlaps_source)
		test->id = model_id_sql(model, test->relid);
	return pitfalls;
}

/* Ids are compared as text, since the test's may have another type. */
static bool
is_same_row(CknnPredictor *predictor, const CknnQuery *query, const CknnRow *row)
{
	CknnRowType *type = &predictor->row_type;
	Datum target = cknn_row_target(type, row);
	text *id;

	if (predictor->model->task == CKNN_TASK_CLASSIFICATION
			? cknn_field_compare(type->target, target, query->target) != 0
			: cknn_number_to_double(type->target->type, target) !=
				  DatumGetFloat8(query->target))
		return false;
	id = cknn_key_to_text(&type->id, cknn_row_values(row), NULL);
	return strcmp(text_to_cstring(id), text_to_cstring(query->id_text)) == 0;
}

void
cknn_pitfalls_note(CknnPitfalls *pitfalls, const CknnQuery *query)
{
	const CknnNeighbors *neighbors = &query->neighbors;

	pitfalls->nincomplete += query->vector == NULL;
	pitfalls->nisolated += query->vector != NULL && neighbors->count == 0;
	if (!OidIsValid(pitfalls->test->relid) || query->id_text == NULL)
		return;
	for (int i = 0; i < neighbors->count && neighbors->hits[i].distance == 0; i++)
	{
		pitfalls->nduplicated += i == 0;
		if (is_same_row(pitfalls->predictor, query, neighbors->hits[i].row))
		{
			pitfalls->nfound_self++;
			return;
		}
	}
}

static bool
note_row(TupleTableSlot *slot, void *found)
{
	*(bool *) found = true;
	return false;
}

static bool
returns_rows(CknnStatement *statement)
{
	bool found = false;

	appendStringInfoString(&statement->sql, " LIMIT 1");
	statement->is_serial = true;
	cknn_statement_run(statement, note_row, &found);
	return found;
}

static bool
has_training_rows(const CknnModel *model)
{
	CknnStatement statement;

	cknn_rows_begin(&statement, model);
	cknn_rows_select(&statement, model, "true");
	return returns_rows(&statement);
}

static bool
has_rows_where(Oid relid, const char *condition_sql)
{
	CknnStatement statement;

	cknn_statement_init(&statement, relid);
	appendStringInfo(&statement.sql, "SELECT true WHERE %s", condition_sql);
	return returns_rows(&statement);
}

typedef struct Cause
{
	const char *detail;
	const char *hint;
} Cause;

static Cause
no_training_rows(const CknnModel *model)
{
	return (Cause){
		psprintf("Model \"%s\" has no training rows.", model->name),
		"Load rows that have a target and every feature, and that pass the model's filter."};
}

static Cause
why_no_rows(const CknnModel *model, const CknnQueries *test)
{
	const char *target = model->target->name;
	const char *name;

	if (!OidIsValid(test->relid))
	{
		if (test->filter == NULL || !has_training_rows(model))
			return no_training_rows(model);
		return (Cause){
			"query_filter selects none of the model's training rows.",
			"Change query_filter.  To test rows that the model's filter leaves out, pass their table as test."};
	}
	name = get_rel_name(test->relid);
	if (!has_rows_where(test->relid, "true"))
		return (Cause){psprintf("Relation \"%s\" is empty.", name),
					   "Load the rows to test, or omit test to use leave-one-out."};
	if (!has_rows_where(test->relid, psprintf("%s IS DISTINCT FROM NULL",
											  cknn_column_sql(cknn_column_named(
												  test->relid, target)))))
		return (Cause){
			psprintf("Column \"%s\" is NULL in every row of \"%s\".", target, name),
			"Fill in the true targets.  Rows without one can be predicted, but not tested."};
	if (test->filter != NULL)
		return (Cause){
			psprintf("query_filter selects no row of \"%s\" that has a usable target.",
					 name),
			"Change query_filter, or fill in the targets of the rows that it selects."};
	return (Cause){
		psprintf("Column \"%s\" of \"%s\" holds no finite number.", target, name),
		"Replace the targets that are NaN or infinite."};
}

/* Of several causes, this names the one that affects the most rows. */
static Cause
why_no_predictions(const CknnPitfalls *pitfalls, int64 nrows)
{
	const CknnModel *model = pitfalls->predictor->model;
	int64 nvoteless = nrows - pitfalls->nincomplete - pitfalls->nisolated;

	Assert(nvoteless >= 0);
	if (pitfalls->nincomplete >= Max(pitfalls->nisolated, nvoteless))
		return (Cause){psprintf("A feature%s is NULL in %lld of %lld rows.",
								model->scope != NULL ? " or the scope" : "",
								(long long) pitfalls->nincomplete, (long long) nrows),
					   "Fill in the missing values."};
	if (nvoteless > pitfalls->nisolated)
		return (Cause){
			psprintf(
				"No neighbor that has a weight is within max_distance for %lld of %lld rows.",
				(long long) nvoteless, (long long) nrows),
			"Raise max_distance with cknn_alter_model()."};
	if (!has_training_rows(model))
		return no_training_rows(model);
	if (model->scope == NULL)
		return (Cause){"There is no other training row to predict from.",
					   "Load more training rows."};
	return (Cause){
		psprintf("No other training row has the same \"%s\" for %lld of %lld rows.",
				 model->scope->name, (long long) pitfalls->nisolated,
				 (long long) nrows),
		"Load training rows for those scopes."};
}

/*
 * An unrelated table may number its rows as the source does.  If features also take few
 * values, about k of its rows then match a neighbor by chance, however many are tested,
 * while most duplicates match none.  So such a table needs far more matches than k, or
 * a match for nearly every duplicate.
 */
static bool
tests_training_rows(const CknnPitfalls *pitfalls, int64 nrows, int k)
{
	int64 nfound = pitfalls->nfound_self;

	if (pitfalls->test_overlaps_source || nfound == 0)
		return nfound > 0;
	return nfound > 2 * k + 8 ||
		   (nfound >= Min(nrows, 2) && 10 * nfound >= 9 * pitfalls->nduplicated);
}

static void
notify(const char *message, Cause cause)
{
	ereport(NOTICE, errmsg("%s", message), errdetail("%s", cause.detail),
			errhint("%s", cause.hint));
}

void
cknn_pitfalls_report(const CknnPitfalls *pitfalls, const CknnScorer *scorer, int k)
{
	const CknnModel *model = pitfalls->predictor->model;

	if (scorer->nrows == 0)
		notify("no rows were tested", why_no_rows(model, pitfalls->test));
	else if (scorer->nunpredicted == scorer->nrows)
		notify("no tested row got a prediction",
			   why_no_predictions(pitfalls, scorer->nrows));
	else if (tests_training_rows(pitfalls, scorer->nrows, k))
		ereport(
			NOTICE,
			errmsg("model \"%s\" is tested on its own training rows", model->name),
			errdetail(
				"%lld of %lld rows of \"%s\" found themselves as neighbors, so new rows are likely to score worse.",
				(long long) pitfalls->nfound_self, (long long) scorer->nrows,
				get_rel_name(pitfalls->test->relid)),
			errhint(
				"Omit test to use leave-one-out, or test rows that are not in the model."));
}

/*
 * advice_rows.c
 *		Noticing that most of a model's rows are skipped, or most labels unique.
 */
#include "postgres.h"

#include "fit/advice.h"
#include "model/rows.h"
#include "pg/command.h"
#include "pg/map.h"

#define MAX_ROWS 10000

/* No advice is given on fewer labels than this, which may well all differ. */
#define MIN_LABELS 20
#define MOSTLY_UNIQUE 0.9

typedef struct Census
{
	const CknnModel *model;
	List *columns; /* the target, then the features */
	int *nmissing; /* of each */
	int nrows;
	int nusable;
	CknnFieldMap *labels;
} Census;

/* The slot tells whether each column is usable, and then holds the target. */
static bool
count_row(TupleTableSlot *slot, void *arg)
{
	Census *census = arg;
	int ncolumns = list_length(census->columns);
	bool is_usable = true;

	for (int i = 0; i < ncolumns; i++)
		if (slot->tts_isnull[i] || !DatumGetBool(slot->tts_values[i]))
		{
			census->nmissing[i]++;
			is_usable = false;
		}
	census->nrows++;
	census->nusable += is_usable;
	if (is_usable && !slot->tts_isnull[ncolumns] &&
		census->model->task == CKNN_TASK_CLASSIFICATION)
		cknn_map_enter(census->labels, slot->tts_values[ncolumns]);
	return true;
}

static void
count_rows(void *arg)
{
	Census *census = arg;
	const CknnModel *model = census->model;
	CknnStatement statement;
	ListCell *cell;

	cknn_rows_begin(&statement, model);
	statement.is_serial = true;
	appendStringInfo(&statement.sql, "SELECT %s",
					 cknn_target_condition_sql(model->task, model->target));
	foreach(cell, model->features)
		appendStringInfo(&statement.sql, ", %s",
						 cknn_feature_condition_sql(lfirst(cell), false));
	appendStringInfo(&statement.sql, ", %s WHERE %s LIMIT %d",
					 cknn_column_sql(model->target),
					 model->filter != NULL ? CKNN_FILTER_SQL : "true", MAX_ROWS);
	cknn_statement_run(&statement, count_row, census);
}

static void
report_skipped(const Census *census)
{
	int worst = 0;

	for (int i = 1; i < list_length(census->columns); i++)
		if (census->nmissing[i] > census->nmissing[worst])
			worst = i;
	ereport(
		NOTICE,
		census->nrows < MAX_ROWS
			? errmsg(
				  "model \"%s\" uses only %d of %d rows, since the others lack a value",
				  census->model->name, census->nusable, census->nrows)
			: errmsg(
				  "model \"%s\" uses only %d of the first %d rows, since the others lack a value",
				  census->model->name, census->nusable, census->nrows),
		errdetail("Column \"%s\" has no usable value in %d of them.",
				  ((CknnColumn *) list_nth(census->columns, worst))->name,
				  census->nmissing[worst]),
		worst == 0
			? errhint(
				  "If those rows are yet to be labelled, nothing is wrong, and the option filter can leave them out.")
			: errhint(
				  "Leave that column out of the features, or set the option missing to mean."));
}

void
cknn_advise_on_rows(const CknnModel *model)
{
	Census census = {model, lcons(model->target, list_copy(model->features))};
	CknnField target;
	int nlabels;

	cknn_field_init(&target, model->target);
	census.nmissing = palloc0(sizeof(int) * list_length(census.columns));
	census.labels =
		cknn_map_create(&target, sizeof(CknnMapEntry), CurrentMemoryContext);
	if (cknn_peek(count_rows, &census) != NULL)
		return;

	if (census.nusable < census.nrows - census.nusable)
		report_skipped(&census);
	nlabels = list_length(cknn_map_entries(census.labels));
	if (nlabels >= MIN_LABELS && nlabels > MOSTLY_UNIQUE * census.nusable)
		ereport(
			NOTICE,
			errmsg("target \"%s\" has %d different labels in %d rows",
				   model->target->name, nlabels, census.nusable),
			errdetail(
				"A class of one row cannot win a vote, or be predicted when that row is left out."),
			cknn_type_is_numeric(target.type)
				? errhint("To predict a quantity, use the task regression.")
				: errhint(
					  "Check that this column holds the classes, or group its values."));
}

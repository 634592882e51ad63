/*
 * labels.c
 *		Every label that a model's rows have now.
 *
 * They are read and not stored with the model, so that a new class counts at once, and
 * a role learns of no label that row security hides from it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "model/rows.h"
#include "pg/session.h"
#include "pg/statement.h"
#include "search/labels.h"

/* After so many scopes, one scan for all the others is likely to cost less. */
#define MAX_SCOPES_READ_ALONE 8

typedef struct Scope
{
	CknnMapEntry entry;
	List *labels;
	List *lone; /* those that just one row has */
} Scope;

struct CknnLabels
{
	CknnPredictor *predictor;
	MemoryContext context;
	CknnFieldMap *known; /* each label once, for the lists to point to */
	CknnFieldMap *scopes;
	int nread_alone;
	bool is_complete;
	List *all; /* once it is complete */

	/* What they were read under */
	uint64 predictor_serial;
	Oid user;
	bytea *settings; /* NULL until some are read */
};

static CknnFieldMap *
create_scopes(CknnLabels *labels)
{
	return cknn_map_create(&labels->predictor->scope, sizeof(Scope), labels->context);
}

CknnLabels *
cknn_labels_create(CknnPredictor *predictor)
{
	CknnLabels *labels = palloc(sizeof(CknnLabels));

	*labels = (CknnLabels){predictor, CurrentMemoryContext,
						   cknn_map_create(predictor->row_type.target,
										   sizeof(CknnMapEntry), CurrentMemoryContext)};
	labels->scopes = create_scopes(labels);
	labels->predictor_serial = predictor->serial;
	labels->user = GetUserId();
	return labels;
}

/* Labels are reused under the same conditions as cached rows: see route_cache.c. */
CknnLabels *
cknn_labels_resume(CknnLabels **kept, MemoryContext call_context,
				   CknnPredictor *predictor)
{
	CknnLabels *old = *kept;
	MemoryContext caller;

	if (cknn_running_statement(call_context) == NULL)
		return cknn_labels_create(predictor);
	if (old != NULL && old->predictor_serial == predictor->serial &&
		old->user == GetUserId() &&
		(old->settings == NULL ||
		 cknn_session_equal(old->settings, cknn_session_capture())))
		return old;
	caller = MemoryContextSwitchTo(
		AllocSetContextCreate(call_context, "cknn labels", ALLOCSET_SMALL_SIZES));
	*kept = cknn_labels_create(predictor);
	MemoryContextSwitchTo(caller);
	if (old != NULL)
		MemoryContextDelete(old->context);
	return *kept;
}

static bool
receive_label(TupleTableSlot *slot, void *arg)
{
	CknnLabels *labels = arg;
	CknnMapEntry *label = cknn_map_enter(labels->known, slot->tts_values[0]);
	Scope *scope;

	if (labels->predictor->model->scope == NULL || slot->tts_isnull[1])
		return true;
	scope = cknn_map_enter(labels->scopes, slot->tts_values[1]);
	MemoryContextSwitchTo(labels->context);
	scope->labels = lappend(scope->labels, label);
	if (DatumGetInt64(slot->tts_values[2]) == 1)
		scope->lone = lappend(scope->lone, label);
	return true;
}

/* Reads one scope's labels, or with NULL, those of all. */
static void
read_labels(CknnLabels *labels, const Datum *scope)
{
	const CknnModel *model = labels->predictor->model;
	const char *columns = cknn_column_sql(model->target);
	MemoryContext caller = MemoryContextSwitchTo(labels->context);
	CknnStatement statement;

	if (labels->settings == NULL)
		labels->settings = cknn_session_capture();
	MemoryContextSwitchTo(caller);
	if (model->scope != NULL)
		columns = psprintf("%s, %s", columns, cknn_column_sql(model->scope));
	cknn_rows_begin(&statement, model);
	cknn_rows_select(&statement, model, columns);
	if (scope != NULL)
		cknn_statement_equate(&statement, model->scope,
							  cknn_statement_bind_constant(
								  &statement, labels->predictor->scope.type, *scope));
	cknn_statement_count_each(&statement);
	appendStringInfoString(&statement.sql, " ORDER BY 1");
	statement.required = bms_make_singleton(0);
	cknn_statement_run(&statement, receive_label, labels);
}

const List *
cknn_labels_of_model(CknnLabels *labels)
{
	MemoryContext caller;

	if (labels->is_complete)
		return labels->all;
	labels->scopes = create_scopes(labels);
	read_labels(labels, NULL);
	caller = MemoryContextSwitchTo(labels->context);
	labels->all = cknn_map_entries(labels->known);
	MemoryContextSwitchTo(caller);
	labels->is_complete = true;
	return labels->all;
}

const List *
cknn_labels_of_scope(CknnLabels *labels, Datum scope)
{
	const Scope *found;

	if (labels->predictor->model->scope == NULL)
		return cknn_labels_of_model(labels);
	if (cknn_map_find(labels->scopes, scope) == NULL && !labels->is_complete)
	{
		if (labels->nread_alone++ < MAX_SCOPES_READ_ALONE)
			read_labels(labels, &scope);
		else
			cknn_labels_of_model(labels);
	}
	found = cknn_map_find(labels->scopes, scope);
	return found != NULL ? found->labels : cknn_labels_of_model(labels);
}

bool
cknn_labels_scope_has(CknnLabels *labels, Datum scope, Datum label, int nown)
{
	const Scope *found = cknn_map_find(labels->scopes, scope);
	const CknnMapEntry *known = cknn_map_find(labels->known, label);

	Assert(labels->is_complete && nown <= 1);
	return found != NULL && list_member_ptr(found->labels, known) &&
		   !(nown == 1 && list_member_ptr(found->lone, known));
}

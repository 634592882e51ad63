/*
 * usable.c
 *		Choosing the columns that features => '*' stands for.
 *
 * The model's options and the catalogs rule out some columns, and the rows the others.
 * Each function that judges a column returns its reason, or NULL if it has none.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_index.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "model/fit.h"
#include "model/rows.h"
#include "model/usable.h"
#include "model/usable_profile.h"
#include "server/catalog.h"
#include "statement/command.h"

/* Fewer values can all differ by chance. */
#define MIN_ID_VALUES 20

/* Shares of a column's values that are distinct.  The count is an estimate. */
#define NEARLY_ALL 0.9
#define ALL 0.97

/* Row numbers may have gaps, from deleted rows or a filter. */
#define MAX_RANGE_PER_ROW 1.5

#define MAX_CAUSES 20

static bool
is_column(const CknnColumn *column, const CknnColumn *other)
{
	return other != NULL && other->attnum == column->attnum;
}

/* Casts do not count. */
static bool
calls_others(Node *node, void *context)
{
	const FuncExpr *call = (const FuncExpr *) node;

	if (node == NULL)
		return false;
	if (IsA(node, OpExpr) ||
		(IsA(node, FuncExpr) && call->funcformat == COERCE_EXPLICIT_CALL &&
		 !cknn_is_our_function(call->funcid, NULL)))
		return true;
	return expression_tree_walker(node, calls_others, context);
}

/* A vector that the user's own function computes says something new. */
static bool
is_stored_vector(Oid source, const CknnColumn *column)
{
	Node *expression = cknn_column_generation(source, column->name);

	return column->type == cknn_vector_type() && expression != NULL &&
		   !calls_others(expression, NULL);
}

static const char *
judge_role(const CknnModel *model, const CknnColumn *column)
{
	if (is_column(column, model->target))
		return "the target";
	if (is_column(column, model->scope))
		return "the scope";
	if (is_column(column, model->groups))
		return "the groups";
	if (is_column(column, model->row_weights))
		return "the row weights";
	if (cknn_columns_include(model->id, column))
		return "the id";
	return is_stored_vector(model->source, column) ? "stored search vectors" : NULL;
}

static void
create_reader(void *type)
{
	cknn_reader_create(*(Oid *) type, CurrentMemoryContext);
}

static const char *
judge_definition(const CknnModel *model, const CknnColumn *column)
{
	Oid type = getBaseType(column->type);

	if (!cknn_column_is_readable(model->source, column->attnum))
		return "the current role may not read it";
	if (type == UUIDOID)
		return "an id, of type uuid";
	if (cknn_model_declares_category(model, column)
			? cknn_type_can_be_category(type)
			: cknn_peek(create_reader, &type) == NULL)
		return NULL;
	return psprintf("type %s cannot be a feature%s", format_type_be(column->type),
					cknn_type_can_be_category(type)
						? ", unless the option categorical names the column"
						: "");
}

static bool
is_unique(Relation source, AttrNumber attnum)
{
	bool found = false;
	ListCell *cell;

	foreach(cell, RelationGetIndexList(source))
	{
		HeapTuple tuple = SearchSysCache1(INDEXRELID, lfirst_oid(cell));
		Form_pg_index index;

		if (!HeapTupleIsValid(tuple))
			continue;
		index = (Form_pg_index) GETSTRUCT(tuple);
		found |= index->indisunique && index->indnkeyatts == 1 &&
				 index->indkey.values[0] == attnum;
		ReleaseSysCache(tuple);
	}
	return found;
}

static bool
calls_nextval(Node *node, void *context)
{
	if (node == NULL)
		return false;
	return (IsA(node, FuncExpr) && ((FuncExpr *) node)->funcid == F_NEXTVAL) ||
		   expression_tree_walker(node, calls_nextval, context);
}

static bool
is_from_sequence(Relation source, AttrNumber attnum)
{
	return TupleDescAttr(RelationGetDescr(source), attnum - 1)->attidentity != '\0' ||
		   calls_nextval(build_column_default(source, attnum), NULL);
}

static int64
count_rows(const CknnProfile *profile)
{
	return profile->nnull + profile->nblank + profile->nvalues;
}

static double
distinct_share(const CknnProfile *profile)
{
	return cknn_profile_ndistinct(profile) / (double) profile->nvalues;
}

/* A time or a float is a measurement, even if its values are whole. */
static const char *
judge_integers(Relation source, const CknnColumn *column, const CknnProfile *profile)
{
	Oid type = getBaseType(column->type);

	if (!(cknn_type_is_numeric(type) || cknn_type_is_text(type)) || type == FLOAT4OID ||
		type == FLOAT8OID || profile->nwhole < profile->nhashed ||
		distinct_share(profile) < ALL)
		return NULL;
	if (is_from_sequence(source, column->attnum))
		return "an id, from a sequence";
	if (is_unique(source, column->attnum))
		return "an id, with a unique index";
	if (profile->nvalues >= MIN_ID_VALUES &&
		profile->most - profile->least < MAX_RANGE_PER_ROW * (double) profile->nvalues)
		return "an id, since it numbers the rows";
	return NULL;
}

/* Numbers with a few words among them, such as N/A, are not ids. */
static const char *
judge_words(const CknnProfile *profile)
{
	if (profile->nwords * 2 > profile->nvalues &&
		profile->nvalues >= Min(MIN_ID_VALUES, count_rows(profile)) &&
		distinct_share(profile) >= NEARLY_ALL)
		return psprintf("%s, since nearly all its values differ",
						profile->nphrases * 2 > profile->nwords ? "free text"
																: "an id");
	if (cknn_texts_have(&profile->texts, CKNN_TEXT_NUMBERS))
		return psprintf(
			"it holds both numbers, such as \"%s\", and other text, such as \"%s\"; name it in the option categorical, or make the other text NULL",
			profile->texts.of[CKNN_TEXT_NUMBERS], profile->texts.of[CKNN_TEXT_WORDS]);
	return NULL;
}

static const char *
judge_numbers(const CknnProfile *profile)
{
	if (cknn_texts_have(&profile->texts, CKNN_TEXT_NOT_FINITE))
		return psprintf("it holds \"%s\", which is not finite; make such values NULL",
						profile->texts.of[CKNN_TEXT_NOT_FINITE]);
	if (profile->error[0] != '\0')
		return psprintf(
			"a value cannot be read as numbers (%s); make such values NULL, or extract numbers in a view",
			profile->error);
	if (profile->least_ndims != profile->most_ndims)
		return psprintf(
			"its vectors have from %d to %d dimensions; give them one length, or make the others NULL",
			profile->least_ndims, profile->most_ndims);
	return NULL;
}

/* A missing number becomes the mean, but a missing category can be one of its own. */
static const char *
judge_variety(const CknnModel *model, const CknnProfile *profile)
{
	if (cknn_profile_varies(profile))
		return NULL;
	if (profile->nnull + profile->nblank == 0)
		return "a constant";
	if (profile->nwords == 0)
		return "a constant where it is not NULL; if NULL has a meaning, name it in the option categorical";
	if (profile->nblank == 0 && !model->fills_missing)
		return "a constant where it is not NULL";
	return NULL;
}

static const char *
judge_values(const CknnModel *model, Relation source, const CknnColumn *column,
			 const CknnProfile *profile, int ncolumns)
{
	bool is_ordered = model->task == CKNN_TASK_REGRESSION && profile->nwords == 0;
	const char *reason;

	if (profile->nvalues == 0)
		return "a constant, NULL in every row";
	reason = profile->nwords > 0 ? NULL : judge_numbers(profile);
	if (reason == NULL && profile->error[0] == '\0')
		reason = judge_variety(model, profile);
	if (reason == NULL && cknn_copies_target(&profile->copies, ncolumns, is_ordered))
		reason = "a copy of the target";
	if (reason == NULL)
		reason = profile->nwords > 0 ? judge_words(profile)
									 : judge_integers(source, column, profile);
	return reason;
}

static CknnSubject *
make_subject(const CknnModel *model, const CknnColumn *column, int64 seed)
{
	CknnSubject *subject = palloc(sizeof(CknnSubject));

	*subject = (CknnSubject){CKNN_SUMMARY_PROFILE,
							 cknn_column_sql(column),
							 .allows_gaps = model->fills_missing,
							 .is_category = cknn_model_declares_category(model, column),
							 .is_regression = model->task == CKNN_TASK_REGRESSION,
							 .seed = seed};
	return subject;
}

/* Sets the reasons in a list of CknnLeftOut, which has every column. */
static void
judge_columns(const CknnModel *model, Relation source, List *verdicts, int64 seed)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "cknn usable columns", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	List *open = NIL;
	List *subjects = NIL;
	CknnModel without_view = *model;
	ListCell *cell;

	foreach(cell, verdicts)
	{
		CknnLeftOut *verdict = lfirst(cell);

		verdict->reason = judge_role(model, verdict->column);
		if (verdict->reason != NULL ||
			cknn_columns_include(model->categorical, verdict->column))
			continue;
		verdict->reason = judge_definition(model, verdict->column);
		if (verdict->reason != NULL)
			continue;
		open = lappend(open, verdict);
		subjects = lappend(subjects, make_subject(model, verdict->column, seed));
	}
	without_view.relid = InvalidOid;
	cknn_summarize(cknn_rows_labelled(&without_view), subjects);
	foreach(cell, open)
	{
		CknnLeftOut *verdict = lfirst(cell);
		const CknnProfile *profile =
			((CknnSubject *) list_nth(subjects, foreach_current_index(cell)))->summary;

		if (count_rows(profile) == 0)
			cknn_fit_reject_empty("the features");
		verdict->reason =
			judge_values(model, source, verdict->column, profile, list_length(open));
	}

	MemoryContextSwitchTo(caller);
	foreach(cell, verdicts)
	{
		CknnLeftOut *verdict = lfirst(cell);

		if (verdict->reason != NULL)
			verdict->reason = pstrdup(verdict->reason);
	}
	MemoryContextDelete(scratch);
}

static void
reject_source(Oid source, const List *left_out)
{
	StringInfoData causes;

	initStringInfo(&causes);
	for (int i = 0; i < Min(list_length(left_out), MAX_CAUSES); i++)
	{
		const CknnLeftOut *verdict = list_nth(left_out, i);

		appendStringInfo(&causes, "%s%s: %s", i == 0 ? "" : "\n",
						 cknn_column_sql(verdict->column), verdict->reason);
	}
	if (list_length(left_out) > MAX_CAUSES)
		appendStringInfo(&causes, "\nand %d more", list_length(left_out) - MAX_CAUSES);
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("no column of \"%s\" is usable as a feature", get_rel_name(source)),
			errdetail_internal("%s", causes.data),
			errhint("To use a column all the same, name it in features."));
}

List *
cknn_usable_columns(const CknnModel *model, int64 seed, List **left_out)
{
	Relation source = relation_open(model->source, AccessShareLock);
	List *verdicts = NIL;
	List *usable = NIL;
	ListCell *cell;

	for (AttrNumber attnum = 1; attnum <= RelationGetNumberOfAttributes(source);
		 attnum++)
		if (!TupleDescAttr(RelationGetDescr(source), attnum - 1)->attisdropped)
		{
			CknnLeftOut *verdict = palloc0(sizeof(CknnLeftOut));

			verdict->column = cknn_column(model->source, attnum);
			verdicts = lappend(verdicts, verdict);
		}
	judge_columns(model, source, verdicts, seed);
	relation_close(source, NoLock);

	*left_out = NIL;
	foreach(cell, verdicts)
	{
		CknnLeftOut *verdict = lfirst(cell);

		if (verdict->reason == NULL)
			usable = lappend(usable, unconstify(CknnColumn *, verdict->column));
		else
			*left_out = lappend(*left_out, verdict);
	}
	if (usable == NIL)
		reject_source(model->source, *left_out);
	return usable;
}

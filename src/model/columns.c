/*
 * columns.c
 *		The option columns, which says how each is to be read.
 */
#include "postgres.h"

#include "utils/json.h"

#include "model/options.h"
#include "model/source.h"

static CknnKind
parse_kind(const JsonbValue *value, const char *column)
{
	const char *name = value->type == jbvString
						   ? pnstrdup(value->val.string.val, value->val.string.len)
						   : "";

	for (CknnKind kind = CKNN_KIND_NUMBER; kind < CKNN_NKINDS; kind++)
		if (pg_strcasecmp(name, cknn_kind_names[kind]) == 0)
			return kind;
	ereport(
		ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		errmsg("unknown kind for column \"%s\"", column),
		errhint(
			"The valid choices are number, category, text, tags, time and ignore."));
}

List *
cknn_kinds_parse(const CknnModel *model, Jsonb *object)
{
	JsonbIterator *members = JsonbIteratorInit(&object->root);
	List *kinds = NIL;
	JsonbValue key;
	JsonbValue value;

	if (JsonbIteratorNext(&members, &key, true) != WJB_BEGIN_OBJECT)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("columns must be a JSON object"),
			errhint(
				"Give kinds by name, as in '{\"columns\": {\"zip\": \"category\"}}'."));
	while (JsonbIteratorNext(&members, &key, true) == WJB_KEY)
	{
		const char *name = pnstrdup(key.val.string.val, key.val.string.len);
		CknnGivenKind *given = palloc(sizeof(CknnGivenKind));
		const CknnColumn *column;

		JsonbIteratorNext(&members, &value, true);
		if (value.type == jbvNull)
			continue;
		given->kind = parse_kind(&value, name);

		/* A model does not depend on a column that it ignores, so that may be gone. */
		if (model->is_being_read && given->kind == CKNN_KIND_IGNORE)
			column = cknn_column_named(model->source, name);
		else
			column = cknn_source_require_column(model, name, "columns");
		if (column == NULL)
			continue;
		given->column = *column;
		kinds = lappend(kinds, given);
	}
	return kinds;
}

const char *
cknn_kinds_print(const CknnModel *model)
{
	StringInfoData object;
	ListCell *cell;

	if (model->columns == NIL)
		return NULL;
	initStringInfo(&object);
	foreach(cell, model->columns)
	{
		const CknnGivenKind *given = lfirst(cell);

		appendStringInfoString(&object, object.len == 0 ? "{" : ", ");
		escape_json(&object, given->column.name);
		appendStringInfo(&object, ": \"%s\"", cknn_kind_names[given->kind]);
	}
	appendStringInfoChar(&object, '}');
	return object.data;
}

CknnKind
cknn_model_given_kind(const CknnModel *model, const CknnColumn *column)
{
	ListCell *cell;

	foreach(cell, model->columns)
		if (((CknnColumn *) lfirst(cell))->attnum == column->attnum)
			return ((CknnGivenKind *) lfirst(cell))->kind;
	return cknn_columns_include(model->categorical, column) ? CKNN_KIND_CATEGORY
															: CKNN_KIND_OPEN;
}

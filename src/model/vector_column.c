/*
 * vector_column.c
 *		A model's search vector as an SQL expression: writing it, and recognizing it in
 *		a generated column.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#include "model/model.h"
#include "server/catalog.h"

char *
cknn_model_vector_sql(const CknnModel *model)
{
	const char *features = quote_identifier(model->features->name);

	if (model->transform.projection == NULL)
		return psprintf("%s(%s)", cknn_qualify("cknn_vector"), features);
	return psprintf(
		"%s(%s, %s::%s)", cknn_qualify("cknn_project"), features,
		quote_literal_cstr(cknn_projection_print(model->transform.projection)),
		cknn_qualify("cknn_projection"));
}

char *
cknn_model_checked_features_sql(const CknnModel *model, int ndims)
{
	return psprintf("%s(%s, %d, NULL, %s)", cknn_qualify("cknn_row_vector"),
					quote_identifier(model->features->name), ndims,
					cknn_columns_sql(model->id));
}

/* The arguments, if the expression calls our function of this name; otherwise NIL */
static List *
call_arguments(Node *expression, const char *function)
{
	if (IsA(expression, FuncExpr) &&
		cknn_is_our_function(castNode(FuncExpr, expression)->funcid, function))
		return castNode(FuncExpr, expression)->args;
	return NIL;
}

/* Looks through the check of a column's length, and any string read as text. */
static Node *
unwrap(Node *expression)
{
	List *arguments = call_arguments(expression, "cknn_vector_enforce_typmod");

	if (IsA(expression, FuncExpr) &&
		castNode(FuncExpr, expression)->funcid == F_TEXT_BPCHAR)
		arguments = castNode(FuncExpr, expression)->args;
	if (arguments != NIL)
		return unwrap(linitial(arguments));
	if (IsA(expression, RelabelType))
		return unwrap((Node *) castNode(RelabelType, expression)->arg);
	return expression;
}

static bool
is_projection(Node *expression, const CknnProjection *projection)
{
	Const *constant = (Const *) expression;

	return IsA(expression, Const) && !constant->constisnull &&
		   cknn_projection_equal(cknn_projection_from_datum(constant->constvalue),
								 projection);
}

static bool
is_search_vector(Node *expression, const CknnModel *model)
{
	const CknnProjection *projection = model->transform.projection;
	List *arguments =
		call_arguments(unwrap(expression), projection ? "cknn_project" : "cknn_vector");

	if (arguments == NIL ||
		(projection && !is_projection(lsecond(arguments), projection)))
		return false;
	expression = unwrap(linitial(arguments));
	return IsA(expression, Var) &&
		   castNode(Var, expression)->varattno == model->features->attnum;
}

bool
cknn_model_is_stored_in(const CknnModel *model, Relation source, AttrNumber attnum)
{
	Form_pg_attribute column;

	if (attnum < 1)
		return false;
	column = TupleDescAttr(RelationGetDescr(source), attnum - 1);
	if (column->attisdropped || column->attgenerated != ATTRIBUTE_GENERATED_STORED ||
		column->atttypid != cknn_vector_type())
		return false;
	if (attnum == model->features->attnum)
		return cknn_transform_is_identity(&model->transform);
	return is_search_vector(build_column_default(source, attnum), model);
}

CknnColumn *
cknn_model_find_stored(const CknnModel *model, Relation source)
{
	for (AttrNumber attnum = 1; attnum <= RelationGetNumberOfAttributes(source);
		 attnum++)
		if (cknn_model_is_stored_in(model, source, attnum))
			return cknn_column(model->source, attnum);
	return NULL;
}

/*
 * expression.c
 *		A search vector as an SQL expression: writing it, and recognizing it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"

#include "pg/catalog.h"
#include "pg/guc.h"
#include "pg/names.h"
#include "transform/expression.h"
#include "transform/holder.h"
#include "transform/transform.h"

/* Rough sizes in a catalog, which spells each byte of a constant in decimal */
#define COLUMN_NBYTES 20
#define CALL_NBYTES 120
#define NBYTES_PER_CONSTANT_BYTE 4

char *
cknn_array_sql(ArrayType *array)
{
	int nest_level = NewGUCNestLevel();
	char *elements;

	cknn_guc_override_printing();
	elements = OidOutputFunctionCall(F_ARRAY_OUT, PointerGetDatum(array));
	AtEOXact_GUC(true, nest_level);
	return psprintf("%s::%s[]", quote_literal_cstr(elements),
					cknn_type_sql(ARR_ELEMTYPE(array)));
}

const char *
cknn_feature_sql(const CknnFeature *feature)
{
	const CknnCategories *categories = feature->categories;
	const char *sql = feature->value_sql != NULL ? feature->value_sql
												 : cknn_column_sql(&feature->column);

	if (categories != NULL)
		return psprintf("%s(%s, %s, %d, %d, '%s'::pg_catalog.float8, %s)",
						cknn_qualify("cknn_category"), sql,
						cknn_array_sql(categories->listed), categories->nbuckets,
						categories->seed,
						double_to_shortest_decimal(categories->height),
						cknn_bool_sql(categories->counts_null));
	if (feature->fill.means.ndims > 0)
		return psprintf("%s(%s, '%s'::pg_catalog.float8[], %s)",
						cknn_qualify("cknn_fill"), sql,
						cknn_doubles_print(feature->fill.means, "{}"),
						cknn_bool_sql(feature->fill.fills_null));
	return sql;
}

static char *
list_sql(const List *features)
{
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	foreach(cell, features)
		appendStringInfo(&sql, "%s%s", sql.len > 0 ? ", " : "",
						 cknn_feature_sql(lfirst(cell)));
	return sql.data;
}

/* A call takes only so many arguments, so a long list is gathered in parts. */
static char *
gather_sql(const List *features)
{
	StringInfoData parts;

	if (list_length(features) <= FUNC_MAX_ARGS)
		return psprintf("%s(%s)", cknn_qualify("cknn_features"), list_sql(features));
	initStringInfo(&parts);
	for (int i = 0; i < list_length(features); i += FUNC_MAX_ARGS)
		appendStringInfo(
			&parts, "%s%s", i == 0 ? "" : ", ",
			gather_sql(list_truncate(list_copy_tail(features, i), FUNC_MAX_ARGS)));
	return psprintf("%s(%s)", cknn_qualify("cknn_features"), parts.data);
}

char *
cknn_features_sql(const List *features)
{
	return list_length(features) == 1 ? list_sql(features) : gather_sql(features);
}

/*
 * Whether some step already yields a cvector.  If none does, the expression ends by
 * narrowing the features with cknn_vector().
 */
static bool
ends_in_vector(const CknnTransform *transform)
{
	for (const CknnStep *step = cknn_steps; step < cknn_steps + CKNN_NSTEPS; step++)
		if (step->apply_to_vector != NULL && cknn_step_is_taken(step, transform))
			return true;
	return false;
}

char *
cknn_expression_sql(const CknnTransform *transform, const List *features)
{
	char *sql = cknn_features_sql(features);

	for (const CknnStep *step = cknn_steps; step < cknn_steps + CKNN_NSTEPS; step++)
	{
		if (!cknn_step_is_taken(step, transform))
			continue;
		for (int i = 0; i < step->nconstants; i++)
			sql = psprintf("%s, %s::%s", sql,
						   quote_literal_cstr(step->constants[i].print(
							   cknn_step_constant(step, i, transform))),
						   cknn_type_sql(step->constants[i].type()));
		sql = psprintf("%s(%s)", cknn_qualify(step->function), sql);
	}
	return ends_in_vector(transform)
			   ? sql
			   : psprintf("%s(%s)", cknn_qualify("cknn_vector"), sql);
}

char *
cknn_expression_held_sql(const CknnTransform *transform, const List *features,
						 Oid holder, bool by_name)
{
	pg_uuid_t digest;

	if (!OidIsValid(holder))
		return cknn_expression_sql(transform, features);
	digest = cknn_numbers_digest(cknn_numbers_pack(transform, features));
	return psprintf(
		"%s(%s::pg_catalog.regprocedure, '%s'::pg_catalog.uuid, ROW(%s))",
		cknn_qualify("cknn_held_vector"),
		quote_literal_cstr(by_name ? format_procedure_qualified(holder)
								   : psprintf("%u", holder)),
		DatumGetCString(DirectFunctionCall1(uuid_out, UUIDPGetDatum(&digest))),
		list_sql(cknn_numbers_left_out(features)));
}

Size
cknn_expression_nbytes(const CknnTransform *transform, const List *features,
					   bool is_held)
{
	Size ncalls = 0;
	Size constant_nbytes = 0;
	ListCell *cell;

	foreach(cell, is_held ? cknn_numbers_left_out(features) : features)
	{
		const CknnFeature *feature = lfirst(cell);

		ncalls += cknn_feature_is_encoded(feature);
		constant_nbytes += sizeof(double) * feature->fill.means.ndims;
		if (feature->categories != NULL)
			constant_nbytes += VARSIZE(feature->categories->listed);
	}
	for (const CknnStep *step = cknn_steps; step < cknn_steps + CKNN_NSTEPS; step++)
		if (!is_held && cknn_step_is_taken(step, transform))
			for (int i = 0; i < step->nconstants; i++)
				constant_nbytes += VARSIZE(cknn_step_constant(step, i, transform));
	return (Size) list_length(features) * COLUMN_NBYTES + ncalls * CALL_NBYTES +
		   constant_nbytes * NBYTES_PER_CONSTANT_BYTE;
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

/* Strips cvector's typmod check, and casts between string types, from an expression. */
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
has_value(const Node *expression)
{
	return IsA(expression, Const) && !((const Const *) expression)->constisnull;
}

/* NULL unless the expression is what cknn_feature_sql() writes */
static CknnFeature *
read_feature(Node *expression, Oid relid, int varno)
{
	List *category = call_arguments(expression, "cknn_category");
	List *arguments =
		category != NIL ? category : call_arguments(expression, "cknn_fill");
	const Var *var = (Var *) (arguments != NIL ? linitial(arguments) : expression);
	Datum *constants = palloc(sizeof(Datum) * list_length(arguments));
	CknnFeature *feature = palloc0(sizeof(CknnFeature));

	if (!IsA(var, Var) || var->varno != varno || var->varattno == InvalidAttrNumber)
		return NULL;
	for (int i = 1; i < list_length(arguments); i++)
	{
		if (!has_value(list_nth(arguments, i)))
			return NULL;
		constants[i - 1] = list_nth_node(Const, arguments, i)->constvalue;
	}
	feature->column = *cknn_column(relid, var->varattno);
	if (category != NIL)
	{
		feature->categories = palloc(sizeof(CknnCategories));
		*feature->categories =
			(CknnCategories){DatumGetArrayTypePCopy(constants[0]),
							 DatumGetInt32(constants[1]), DatumGetInt32(constants[2]),
							 DatumGetFloat8(constants[3]), DatumGetBool(constants[4])};
		if (ARR_ELEMTYPE(feature->categories->listed) !=
			getBaseType(feature->column.type))
			return NULL;
		cknn_categories_prepare(feature->categories, feature->column.collation);
	}
	else if (arguments != NIL)
		feature->fill =
			(CknnFill){cknn_doubles_in_array(DatumGetArrayTypePCopy(constants[0])),
					   DatumGetBool(constants[1])};
	return feature;
}

List *
cknn_features_read(Node *expression, Oid relid, int varno)
{
	List *features = NIL;
	CknnFeature *feature;
	ListCell *cell;

	check_stack_depth();
	expression = unwrap(expression);
	feature = read_feature(expression, relid, varno);
	if (feature != NULL)
		return list_make1(feature);
	foreach(cell, call_arguments(expression, "cknn_features"))
	{
		List *more = cknn_features_read(lfirst(cell), relid, varno);

		if (more == NIL)
			return NIL;
		features = list_concat(features, more);
	}
	return features;
}

/* What the step is applied to, or NULL if the expression is not that step */
static Node *
step_input(Node *expression, const CknnStep *step, const CknnTransform *transform)
{
	List *arguments = call_arguments(unwrap(expression), step->function);

	if (list_length(arguments) != 1 + step->nconstants)
		return NULL;
	for (int i = 0; i < step->nconstants; i++)
		if (!has_value(list_nth(arguments, 1 + i)) ||
			!datum_image_eq(list_nth_node(Const, arguments, 1 + i)->constvalue,
							PointerGetDatum(cknn_step_constant(step, i, transform)),
							false, -1))
			return NULL;
	return linitial(arguments);
}

static bool
features_equal(const List *found, const List *features)
{
	ListCell *a;
	ListCell *b;

	forboth(a, found, b, features)
		if (lfirst(a) == NULL || !cknn_feature_equal(lfirst(a), lfirst(b)))
			return false;
	return list_length(found) == list_length(features);
}

Oid
cknn_expression_holder(Node *expression)
{
	List *arguments = expression == NULL
						  ? NIL
						  : call_arguments(unwrap(expression), "cknn_held_vector");

	if (arguments == NIL || !has_value(linitial(arguments)))
		return InvalidOid;
	return DatumGetObjectId(linitial_node(Const, arguments)->constvalue);
}

static bool
matches_held(Node *expression, Oid relid, const CknnTransform *transform,
			 const List *features)
{
	List *arguments = castNode(FuncExpr, unwrap(expression))->args;
	List *found = NIL;
	const pg_uuid_t *digest;
	ListCell *cell;

	if (!has_value(lsecond(arguments)) || !IsA(lthird(arguments), RowExpr) ||
		lthird_node(RowExpr, arguments)->row_typeid != RECORDOID)
		return false;
	foreach(cell, lthird_node(RowExpr, arguments)->args)
		found = lappend(found, read_feature(lfirst(cell), relid, 1));
	digest = DatumGetUUIDP(lsecond_node(Const, arguments)->constvalue);
	return features_equal(found, cknn_numbers_left_out(features)) &&
		   memcmp(cknn_numbers_digest(cknn_numbers_pack(transform, features)).data,
				  digest->data, UUID_LEN) == 0 &&
		   cknn_holder_read(cknn_expression_holder(expression), digest) != NULL;
}

bool
cknn_expression_matches(Node *expression, Oid relid, const CknnTransform *transform,
						const List *features)
{
	if (OidIsValid(cknn_expression_holder(expression)))
		return matches_held(expression, relid, transform, features);
	if (!ends_in_vector(transform))
		expression = step_input(expression, &(CknnStep){"cknn_vector"}, transform);
	for (int i = CKNN_NSTEPS - 1; i >= 0 && expression != NULL; i--)
		if (cknn_step_is_taken(&cknn_steps[i], transform))
			expression = step_input(expression, &cknn_steps[i], transform);
	return expression != NULL &&
		   features_equal(cknn_features_read(expression, relid, 1), features);
}

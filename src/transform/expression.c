/*
 * expression.c
 *		A search vector as an SQL expression: writing it, and recognizing it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"

#include "pg/names.h"
#include "transform/expression.h"
#include "transform/holder.h"

/* Rough sizes in a catalog, which spells each byte of a constant in decimal */
#define COLUMN_NBYTES 20
#define CALL_NBYTES 120
#define NBYTES_PER_CONSTANT_BYTE 4

/* A call takes only so many arguments, so a long list is gathered in parts. */
static char *
gather_sql(const List *features)
{
	StringInfoData parts;

	if (list_length(features) <= FUNC_MAX_ARGS)
		return psprintf("%s(%s)", cknn_qualify("cknn_features"),
						cknn_features_list_sql(features));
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
	return list_length(features) == 1 ? cknn_features_list_sql(features)
									  : gather_sql(features);
}

/* If the last layer does not give a cvector, the expression ends in cknn_vector(). */
static bool
ends_in_vector(const CknnTransform *transform)
{
	return transform->nlayers > 0 &&
		   cknn_layer_kind(&transform->layers[transform->nlayers - 1])
				   ->apply_to_vector != NULL;
}

char *
cknn_expression_sql(const CknnPipeline *pipeline)
{
	const CknnTransform *transform = &pipeline->transform;
	char *sql = cknn_features_sql(pipeline->features);

	for (int i = 0; i < transform->nlayers; i++)
	{
		const CknnLayer *layer = &transform->layers[i];
		const CknnLayerKind *kind = cknn_layer_kind(layer);

		if (kind->function == NULL)
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg(
					"cannot store the vectors of a network that reads text or tags in a column of this source"),
				errhint("Call cknn_materialize() without public, for an index."));
		for (int j = 0; j < kind->nconstants; j++)
		{
			const void *constant = layer->constants[j];
			char *text = j < kind->narrays
							 ? cknn_doubles_print(
								   cknn_doubles_in_array((ArrayType *) constant), "{}")
							 : cknn_projection_print(constant);

			sql = psprintf("%s, %s::%s", sql, quote_literal_cstr(text),
						   cknn_type_sql(cknn_layer_constant_type(layer, j)));
		}
		sql = psprintf("%s(%s)", cknn_qualify(kind->function), sql);
	}
	return ends_in_vector(transform)
			   ? sql
			   : psprintf("%s(%s)", cknn_qualify("cknn_vector"), sql);
}

char *
cknn_held_sql(const CknnHeld *held, bool by_name)
{
	return psprintf(
		"%s(%s::pg_catalog.regprocedure, '%s'::pg_catalog.uuid, ROW(%s))",
		cknn_qualify("cknn_held_vector"),
		quote_literal_cstr(by_name ? format_procedure_qualified(held->holder)
								   : psprintf("%u", held->holder)),
		cknn_digest_print(&held->digest), cknn_features_list_sql(held->features));
}

Size
cknn_expression_nbytes(const CknnPipeline *pipeline)
{
	Size nbytes = cknn_pipeline_nbytes(pipeline) * NBYTES_PER_CONSTANT_BYTE;
	ListCell *cell;

	foreach(cell, pipeline->features)
		nbytes += COLUMN_NBYTES + cknn_feature_is_encoded(lfirst(cell)) * CALL_NBYTES;
	return nbytes;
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
	List *fill = call_arguments(expression, "cknn_fill");
	List *arguments = category != NIL ? category
					  : fill != NIL	  ? fill
									  : call_arguments(expression, "cknn_encode");
	const Var *var = (Var *) (arguments != NIL ? linitial(arguments) : expression);
	Datum *constants = palloc(sizeof(Datum) * list_length(arguments));
	CknnFeature *feature;

	if (!IsA(var, Var) || var->varno != varno || var->varattno == InvalidAttrNumber)
		return NULL;
	for (int i = 1; i < list_length(arguments); i++)
	{
		if (!has_value(list_nth(arguments, i)))
			return NULL;
		constants[i - 1] = list_nth_node(Const, arguments, i)->constvalue;
	}
	feature = cknn_feature_make(cknn_column(relid, var->varattno));
	if (category != NIL)
	{
		Oid element = cknn_enum_of_array(feature->base_type);

		feature->encoding = CKNN_ENCODING_CATEGORY;
		feature->categories = palloc(sizeof(CknnCategories));
		*feature->categories =
			(CknnCategories){DatumGetArrayTypePCopy(constants[0]),
							 DatumGetInt32(constants[1]),
							 DatumGetInt32(constants[2]),
							 DatumGetFloat8(constants[3]),
							 DatumGetBool(constants[4]),
							 list_length(arguments) > 6 && DatumGetBool(constants[5]),
							 OidIsValid(element)};
		if (ARR_ELEMTYPE(feature->categories->listed) !=
			(OidIsValid(element) ? element : feature->base_type))
			return NULL;
		cknn_categories_prepare(feature->categories, feature->column.collation);
	}
	else if (fill != NIL)
	{
		feature->encoding = CKNN_ENCODING_FILL;
		feature->fill =
			(CknnFill){cknn_doubles_in_array(DatumGetArrayTypePCopy(constants[0])),
					   DatumGetBool(constants[1])};
	}
	else if (arguments != NIL)
		cknn_encoding_read(feature, DatumGetByteaPCopy(constants[0]));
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

/* NIL unless each is a feature, or a call of cknn_pack() on more */
static List *
read_arguments(const List *arguments, Oid relid, int varno)
{
	List *features = NIL;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, arguments)
	{
		CknnFeature *feature = read_feature(lfirst(cell), relid, varno);
		List *more = feature != NULL
						 ? list_make1(feature)
						 : read_arguments(call_arguments(lfirst(cell), "cknn_pack"),
										  relid, varno);

		if (more == NIL)
			return NIL;
		features = list_concat(features, more);
	}
	return features;
}

List *
cknn_input_read(Node *expression, Oid relid, int varno, CknnFitName *fit)
{
	List *arguments = call_arguments(expression, "cknn_fit_features");

	arguments = call_arguments(arguments != NIL ? linitial(arguments) : expression,
							   "cknn_fit_input");
	if (arguments == NIL || !has_value(linitial(arguments)) ||
		!has_value(lsecond(arguments)))
		return NIL;
	*fit = (CknnFitName){DatumGetObjectId(linitial_node(Const, arguments)->constvalue),
						 *DatumGetUUIDP(lsecond_node(Const, arguments)->constvalue)};
	return read_arguments(list_copy_tail(arguments, 2), relid, varno);
}

CknnHeld *
cknn_held_read(Node *expression, Oid relid, int varno)
{
	List *arguments = call_arguments(unwrap(expression), "cknn_held_vector");
	CknnHeld *held;

	if (arguments == NIL || !has_value(linitial(arguments)) ||
		!has_value(lsecond(arguments)) || !IsA(lthird(arguments), RowExpr) ||
		lthird_node(RowExpr, arguments)->row_typeid != RECORDOID)
		return NULL;
	held = palloc(sizeof(CknnHeld));
	*held =
		(CknnHeld){DatumGetObjectId(linitial_node(Const, arguments)->constvalue),
				   *DatumGetUUIDP(lsecond_node(Const, arguments)->constvalue),
				   read_arguments(lthird_node(RowExpr, arguments)->args, relid, varno)};
	return held->features != NIL ? held : NULL;
}

bool
cknn_held_matches(const CknnHeld *held, const CknnPipeline *pipeline)
{
	bytea *bytes;
	CknnPipeline found;

	if (!cknn_features_equal(cknn_features_plain(held->features),
							 cknn_features_plain(pipeline->features)) ||
		(bytes = cknn_holder_read(held->holder, &held->digest)) == NULL)
		return false;
	found = cknn_pipeline_unpack(bytes, held->features, NULL);
	found.features = cknn_features_join(held->features, found.features);
	return cknn_pipeline_equal(&found, pipeline);
}

/* What the layer is applied to, or NULL if the expression is not that layer */
static Node *
layer_input(Node *expression, const CknnLayer *layer)
{
	const char *function = cknn_layer_kind(layer)->function;
	List *arguments =
		function != NULL ? call_arguments(unwrap(expression), function) : NIL;
	CknnLayer found = {layer->id};

	if (list_length(arguments) != 1 + cknn_layer_kind(layer)->nconstants)
		return NULL;
	for (int i = 1; i < list_length(arguments); i++)
	{
		if (!has_value(list_nth(arguments, i)))
			return NULL;
		found.constants[i - 1] =
			DatumGetPointer(list_nth_node(Const, arguments, i)->constvalue);
	}
	return cknn_layer_equal(&found, layer) ? linitial(arguments) : NULL;
}

bool
cknn_expression_matches(Node *expression, Oid relid, const CknnPipeline *pipeline)
{
	const CknnTransform *transform = &pipeline->transform;
	const CknnHeld *held = cknn_held_read(expression, relid, 1);

	if (held != NULL)
		return cknn_held_matches(held, pipeline);
	if (!ends_in_vector(transform))
	{
		List *arguments = call_arguments(unwrap(expression), "cknn_vector");

		expression = arguments != NIL ? linitial(arguments) : NULL;
	}
	for (int i = transform->nlayers - 1; i >= 0 && expression != NULL; i--)
		expression = layer_input(expression, &transform->layers[i]);
	return expression != NULL &&
		   cknn_features_equal(cknn_features_read(expression, relid, 1),
							   pipeline->features);
}

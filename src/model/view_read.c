/*
 * view_read.c
 *		From a view's query tree to its model.
 *
 * This checks no privileges and runs nothing: all it finds is in the catalogs, which
 * anyone may read.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "model/stored.h"
#include "pg/command.h"
#include "transform/fit_table.h"

typedef struct View
{
	Relation rel;
	Query *query;
	int source_index; /* in the query's range table */
	Oid source;
} View;

char *
cknn_view_id_name(int field)
{
	return field == 0 ? "id" : psprintf("id_%d", field + 1);
}

List *
cknn_view_tested_columns(const CknnModel *model)
{
	List *columns = list_make1(model->target);
	ListCell *cell;

	foreach(cell, model->features)
		if (cknn_model_lacks_pipeline(model) ? !model->fit.allows_nulls
											 : !cknn_feature_is_optional(lfirst(cell)))
			columns = lappend(columns, lfirst(cell));
	return columns;
}

static void
reject(const View *view, const char *reason)
{
	ereport(
		ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
		errmsg("\"%s\" is not a model", RelationGetRelationName(view->rel)),
		errdetail("%s", reason),
		errhint(
			"cknn_create_model() makes models, and the view cknn_models lists them."));
}

static const RangeTblEntry *
entry_of(const View *view, Node *item, RTEKind kind)
{
	const RangeTblEntry *entry =
		IsA(item, RangeTblRef)
			? rt_fetch(castNode(RangeTblRef, item)->rtindex, view->query->rtable)
			: NULL;

	return entry != NULL && entry->rtekind == kind ? entry : NULL;
}

static void
find_source(View *view)
{
	const Query *query = view->query;
	List *from = query->jointree->fromlist;
	const RangeTblEntry *source = NULL;
	const RangeTblEntry *empty = NULL;

	if (list_length(from) == 2)
	{
		source = entry_of(view, linitial(from), RTE_RELATION);
		empty = entry_of(view, lsecond(from), RTE_SUBQUERY);
	}
	if (source == NULL || !source->inh || source->tablesample != NULL ||
		empty == NULL || empty->subquery->rtable != NIL ||
		empty->subquery->jointree->quals != NULL)
		reject(view, "Its FROM clause is not that of a model.");

	/* Searches read the source directly, so they would ignore these clauses. */
	if (query->cteList || query->groupClause || query->groupingSets ||
		query->havingQual || query->distinctClause || query->limitOffset ||
		query->limitCount || query->hasAggs || query->hasTargetSRFs)
		reject(view, "It has a clause that no model has.");
	view->source_index = linitial_node(RangeTblRef, from)->rtindex;
	view->source = source->relid;
}

/* NULL if the view has no such column.  A cast that drops a length is left out. */
static Node *
find_expression(const View *view, const char *name)
{
	AttrNumber attnum = get_attnum(RelationGetRelid(view->rel), name);
	TargetEntry *entry = get_tle_by_resno(view->query->targetList, attnum);

	if (entry == NULL)
		return NULL;
	if (IsA(entry->expr, RelabelType) &&
		exprType((Node *) entry->expr) ==
			exprType((Node *) castNode(RelabelType, entry->expr)->arg))
		return (Node *) castNode(RelabelType, entry->expr)->arg;
	return (Node *) entry->expr;
}

/* A view cannot lose a column, so one that is no longer needed is left NULL. */
static bool
has_column(const View *view, const char *name)
{
	Node *expression = find_expression(view, name);

	return expression != NULL &&
		   !(IsA(expression, Const) && castNode(Const, expression)->constisnull);
}

/* NULL unless the expression is a column of the source */
static CknnColumn *
as_source_column(const View *view, const Node *expression)
{
	const Var *var = (const Var *) expression;

	if (expression == NULL || !IsA(expression, Var) ||
		var->varno != view->source_index || var->varattno == InvalidAttrNumber)
		return NULL;
	return cknn_column(view->source, var->varattno);
}

static CknnColumn *
require_column(const View *view, const char *name)
{
	CknnColumn *column = as_source_column(view, find_expression(view, name));

	if (column == NULL)
		reject(view,
			   psprintf("It has no column \"%s\" that comes from its source.", name));
	return column;
}

static List *
read_features(const View *view, const CknnModel *model)
{
	Node *expression = find_expression(view, "features");
	List *features = expression == NULL ? NIL
										: cknn_features_read(expression, view->source,
															 view->source_index);

	if (features == NIL && expression != NULL && model->fit.has_pipeline)
	{
		features = cknn_input_read(expression, view->source, view->source_index,
								   &(CknnFitName){0});
		if (features != NIL)
			return features;
	}
	if (features == NIL ||
		(list_length(features) == 1 && !cknn_feature_is_encoded(linitial(features)) &&
		 !IsA(expression, Var)))
		reject(view, "It has no column \"features\" that comes from its source.");
	return features;
}

static List *
read_named(const View *view)
{
	const CoerceViaIO *cast = (CoerceViaIO *) find_expression(view, "named");
	List *columns = NIL;
	ListCell *cell;

	if (cast == NULL || !IsA(cast, CoerceViaIO) || !IsA(cast->arg, RowExpr))
		return NIL;
	foreach(cell, castNode(RowExpr, cast->arg)->args)
		columns = lappend(columns, as_source_column(view, lfirst(cell)));
	if (list_member_ptr(columns, NULL))
		reject(view, "Its column \"named\" does not come from its source.");
	return columns;
}

/* Returns NULL if the view lacks the column, or has NULL there. */
static ArrayType *
read_labels(const View *view, const CknnModel *model, const char *name)
{
	Node *expression = find_expression(view, name);
	const Const *labels;

	if (expression == NULL || !IsA(expression, CoerceViaIO))
		return NULL;
	labels = (Const *) castNode(CoerceViaIO, expression)->arg;
	if (!IsA(labels, Const) || labels->constisnull ||
		get_element_type(labels->consttype) != getBaseType(model->target->type))
		reject(view, psprintf("Its %s are not a constant array of labels.", name));
	return DatumGetArrayTypePCopy(labels->constvalue);
}

/* Returns a copy of the value, or NULL. */
static struct varlena *
require_constant(const View *view, const char *name, Oid type)
{
	Const *constant = (Const *) find_expression(view, name);

	if (constant == NULL || !IsA(constant, Const) || constant->consttype != type)
		reject(view, psprintf("It has no constant column \"%s\".", name));
	return constant->constisnull ? NULL : PG_DETOAST_DATUM_COPY(constant->constvalue);
}

static void
read_constants(const View *view, CknnModel *model)
{
	Jsonb *settings = (Jsonb *) require_constant(view, "settings", JSONBOID);
	struct varlena *value;
	const char *mismatch;

	if (settings == NULL)
		reject(view, "Its settings are NULL.");
	value = require_constant(view, "projection", cknn_projection_type());
	if (value != NULL)
		cknn_transform_set_projection(
			&model->transform, cknn_projection_from_datum(PointerGetDatum(value)));
	model->classes = read_labels(view, model, "classes");
	model->two_labels = read_labels(view, model, "labels");
	model->fit.table = cknn_fit_table_of(view->query);
	model->fit.is_current = true;
	cknn_settings_read(model, settings, read_named(view));

	/* A fit's labels take the place of the view's when it is read. */
	if (model->format >= 3)
		model->two_labels = NULL;
	mismatch = model->fit.is_unread ? NULL : cknn_model_find_mismatch(model);
	if (mismatch != NULL)
		reject(view, mismatch);
}

static void
read_vector(const View *view, CknnModel *model)
{
	Node *expression = find_expression(view, "vector");

	if (expression == NULL || exprType(expression) != cknn_vector_type())
		reject(view, "It has no column \"vector\" of type cvector.");
	if (IsA(expression, RelabelType))
		expression = (Node *) castNode(RelabelType, expression)->arg;
	model->held = cknn_held_read(expression, view->source, view->source_index);
	model->stored = as_source_column(view, expression);

	/* Earlier formats do not say whether cknn_materialize() made the column. */
	if (model->stored != NULL && model->format < 3 &&
		cknn_name_is_chosen(model->stored->name, model->name, NULL, CKNN_COLUMN_SUFFIX))
		model->column_use = CKNN_COLUMN_OWN;
	cknn_model_confirm_stored(model);
}

/* The filter is whatever follows the model's own tests. */
static Node *
read_filter(const View *view, const CknnModel *model)
{
	List *conditions =
		copyObject(make_ands_implicit((Expr *) view->query->jointree->quals));
	Node *filter;
	ListCell *cell;

	foreach(cell, cknn_view_tested_columns(model))
	{
		const NullTest *test = conditions != NIL ? linitial(conditions) : NULL;
		const CknnColumn *tested = NULL;

		if (test != NULL && IsA(test, NullTest) && test->nulltesttype == IS_NOT_NULL)
			tested = as_source_column(view, (Node *) test->arg);
		if (tested == NULL || tested->attnum != ((CknnColumn *) lfirst(cell))->attnum)
			reject(view, "Its WHERE clause is not that of a model.");
		conditions = list_delete_first(conditions);
	}
	if (conditions == NIL)
		return NULL;
	filter = (Node *) make_ands_explicit(conditions);
	ChangeVarNodes(filter, view->source_index, 1, 0);
	return filter;
}

bool
cknn_view_is_meant_as_model(Oid relid)
{
	Relation rel = try_relation_open(relid, AccessShareLock);
	bool has_projection = false;
	bool has_settings = false;
	ListCell *cell;

	if (rel == NULL)
		return false;
	foreach(cell, rel->rd_rel->relkind == RELKIND_VIEW ? get_view_query(rel)->targetList
													   : NIL)
	{
		Node *expression = (Node *) lfirst_node(TargetEntry, cell)->expr;

		has_projection |=
			IsA(expression, Const) && exprType(expression) == cknn_projection_type();
		has_settings |= IsA(expression, Const) && exprType(expression) == JSONBOID;
	}
	relation_close(rel, AccessShareLock);
	return has_projection && has_settings;
}

static View
open_view(Oid relid)
{
	View view = {.rel = try_relation_open(relid, NoLock)};

	if (view.rel == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("model with OID %u does not exist", relid));
	if (view.rel->rd_rel->relkind != RELKIND_VIEW)
		reject(&view, "It is not a view.");
	view.query = get_view_query(view.rel);
	find_source(&view);
	return view;
}

Oid
cknn_view_source(Oid relid)
{
	View view = open_view(relid);

	relation_close(view.rel, NoLock);
	return view.source;
}

Query *
cknn_view_query(Oid relid)
{
	View view = open_view(relid);
	Query *query = copyObject(view.query);

	relation_close(view.rel, NoLock);
	return query;
}

CknnModel *
cknn_view_read(Oid relid)
{
	CknnModel *model = palloc0(sizeof(CknnModel));
	View view = open_view(relid);

	model->relid = relid;
	model->name = pstrdup(RelationGetRelationName(view.rel));
	model->source = view.source;
	do
		model->id =
			lappend(model->id,
					require_column(&view, cknn_view_id_name(list_length(model->id))));
	while (has_column(&view, cknn_view_id_name(list_length(model->id))));
	model->target = require_column(&view, "target");
	read_constants(&view, model);
	if (has_column(&view, "scope"))
		model->scope = require_column(&view, "scope");
	if (has_column(&view, "shard"))
		model->shard = require_column(&view, "shard");
	model->features = read_features(&view, model);
	model->filter = read_filter(&view, model);

	cknn_model_check_columns(model);
	if (!cknn_model_lacks_pipeline(model))
		cknn_model_check(model);

	if (!RelationHasSecurityInvoker(view.rel))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("model \"%s\" would run with its owner's privileges", model->name),
			errhint("Run ALTER VIEW %s SET (security_invoker = true).",
					cknn_relation_sql(relid)));
	read_vector(&view, model);
	relation_close(view.rel, NoLock);
	return model;
}

typedef struct Peek
{
	Oid relid;
	CknnModel *model;
} Peek;

static void
lock_and_read(void *arg)
{
	Peek *peek = arg;

	LockRelationOid(peek->relid, AccessShareLock);
	LockRelationOid(cknn_view_source(peek->relid), AccessShareLock);
	peek->model = cknn_view_read(peek->relid);
}

CknnModel *
cknn_view_peek(Oid relid)
{
	Peek peek = {relid};

	return cknn_peek(lock_and_read, &peek) == NULL ? peek.model : NULL;
}

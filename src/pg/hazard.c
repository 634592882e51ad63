/*
 * hazard.c
 *		Casts that our code calls, which the planner cannot see to be parallel-unsafe.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "pg/hazard.h"

static bool
has_unsafe_cast(Oid source, Oid target)
{
	Oid function;

	return find_coercion_pathway(target, source, COERCION_EXPLICIT, &function) ==
			   COERCION_PATH_FUNC &&
		   func_parallel(function) != PROPARALLEL_SAFE;
}

static bool
has_unsafe_field(Oid row_type)
{
	TupleDesc desc = lookup_rowtype_tupdesc(row_type, -1);
	bool found = false;

	for (int i = 0; !found && i < desc->natts; i++)
		found = !TupleDescAttr(desc, i)->attisdropped &&
				cknn_hazard_in_type(TupleDescAttr(desc, i)->atttypid);
	ReleaseTupleDesc(desc);
	return found;
}

bool
cknn_hazard_in_type(Oid type)
{
	Oid base = getBaseType(type);

	return has_unsafe_cast(base, FLOAT4ARRAYOID) || has_unsafe_cast(base, TEXTOID) ||
		   (get_typtype(base) == TYPTYPE_COMPOSITE && has_unsafe_field(base));
}

static bool
has_unsafe_column(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return cknn_hazard_in_type(castNode(Var, node)->vartype);
	return expression_tree_walker(node, has_unsafe_column, context);
}

bool
cknn_hazard_in_select_list(const Query *query)
{
	return has_unsafe_column((Node *) query->targetList, NULL);
}

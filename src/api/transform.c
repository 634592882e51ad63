/*
 * transform.c
 *		cknn_transform(), which gives a query's search vector.
 *
 * A sequential scan evaluates a STABLE function again for each row, even if its
 * arguments are constants.  So cknn_transform() remembers its last answer, but only
 * within a statement: PL/pgSQL keeps fn_extra for a whole transaction, in which the
 * model, the role or TimeZone may change.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "nodes/pathnodes.h"
#include "nodes/supportnodes.h"
#include "utils/acl.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "api/call.h"
#include "pg/session.h"
#include "search/predictor.h"

enum
{
	ARG_MODEL,
	ARG_QUERY,
};

typedef struct LastCall
{
	CknnNamedInput *input;
	int16 type_length;
	bool by_value;

	MemoryContext context; /* of the query and the vector */
	Oid model;			   /* InvalidOid if there is nothing to reuse */
	Datum query;
	CknnVector *vector; /* may be NULL */
} LastCall;

static LastCall *
get_last_call(FunctionCallInfo fcinfo)
{
	FmgrInfo *call = fcinfo->flinfo;
	LastCall *last = call->fn_extra;

	if (last != NULL)
		return last;
	last = MemoryContextAllocZero(call->fn_mcxt, sizeof(LastCall));
	last->input =
		cknn_named_input(cknn_argument_type(fcinfo, ARG_QUERY), call->fn_mcxt);
	get_typlenbyval(last->input->type, &last->type_length, &last->by_value);
	last->context =
		AllocSetContextCreate(call->fn_mcxt, "cknn last query", ALLOCSET_SMALL_SIZES);
	call->fn_extra = last;
	return last;
}

/*
 * Returns the query in a form that datumIsEqual() can compare.  Equal TOAST pointers to
 * disk mean equal values, but pointers to memory do not, so those are flattened.
 */
static Datum
comparable(const LastCall *last, Datum query)
{
	if (last->type_length == -1 && VARATT_IS_EXTERNAL(DatumGetPointer(query)) &&
		!VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(query)))
		return PointerGetDatum(PG_DETOAST_DATUM(query));
	return query;
}

static CknnVector *
copy_vector(const CknnVector *vector)
{
	return vector == NULL ? NULL
						  : memcpy(palloc(VARSIZE(vector)), vector, VARSIZE(vector));
}

PG_FUNCTION_INFO_V1(cknn_transform);
Datum
cknn_transform(PG_FUNCTION_ARGS)
{
	Oid relid = cknn_required_model(fcinfo);
	LastCall *last = get_last_call(fcinfo);
	NullableDatum query = fcinfo->args[ARG_QUERY];
	bool may_reuse =
		!query.isnull && cknn_running_statement(fcinfo->flinfo->fn_mcxt) != NULL;
	const CknnModel *model;
	CknnVector *vector;

	if (may_reuse)
		query.value = comparable(last, query.value);
	if (may_reuse && OidIsValid(relid) && last->model == relid &&
		datumIsEqual(query.value, last->query, last->by_value, last->type_length))
		vector = copy_vector(last->vector);
	else
	{
		/*
		 * This takes a search's privilege on the view, but none on the source, which is
		 * not read.
		 */
		model = cknn_predictor_open(relid)->model;
		if (!cknn_column_is_readable(relid, get_attnum(relid, "target")))
			aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_VIEW, model->name);
		vector = cknn_transform_query(model, &model->transform, last->input, query);
		if (may_reuse)
		{
			MemoryContext caller = MemoryContextSwitchTo(last->context);

			last->model = InvalidOid;
			MemoryContextReset(last->context);
			last->query = datumCopy(query.value, last->by_value, last->type_length);
			last->vector = copy_vector(vector);
			last->model = relid;
			MemoryContextSwitchTo(caller);
		}
	}
	if (vector == NULL)
		PG_RETURN_NULL();
	PG_RETURN_POINTER(vector);
}

/*
 * A planner support function.  A parallel worker cannot read a temporary model's fit,
 * so a query that may name such a model gets no workers.
 */
PG_FUNCTION_INFO_V1(cknn_transform_support);
Datum
cknn_transform_support(PG_FUNCTION_ARGS)
{
	const SupportRequestSimplify *request =
		(SupportRequestSimplify *) PG_GETARG_POINTER(0);
	const Const *model;
	Oid schema;

	if (!IsA(request, SupportRequestSimplify) || request->root == NULL ||
		request->root->glob == NULL)
		PG_RETURN_POINTER(NULL);
	model = list_nth(request->fcall->args, ARG_MODEL);
	GetTempNamespaceState(&schema, &(Oid){InvalidOid});
	if (OidIsValid(schema) && (!IsA(model, Const) || get_rel_namespace(DatumGetObjectId(
														 model->constvalue)) == schema))
		request->root->glob->parallelModeOK = false;
	PG_RETURN_POINTER(NULL);
}

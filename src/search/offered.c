/*
 * offered.c
 *		cknn_search_offered(cknn_offer_row(request, vector, fields...)).
 *
 * This gives what cknn_search() does.  Citus runs an aggregate on its workers only if
 * it has one argument, of a fixed type, and a state that can be sent as it is.
 *
 * Packing a row into one value would copy the request for every row.  So the inner
 * function just points to its arguments, and the aggregate takes them from there.  The
 * state is an expanded bytea, which ends the search when it is flattened.  States are
 * combined by concatenating them.
 */
#include "postgres.h"

#include "utils/expandeddatum.h"
#include "utils/memutils.h"

#include "search/offered.h"
#include "search/searcher.h"
#include "server/catalog.h"
#include "server/compat.h"

typedef struct State
{
	ExpandedObjectHeader header;
	const FuncExpr *call;
	CknnSearcher *search;
	StringInfoData result; /* its data is NULL until the search ends */
} State;

typedef struct Offer
{
	const Node *call;
	const NullableDatum *args;
} Offer;

/* From the call of cknn_offer_row() that has just run, until a step takes it */
static Offer last_offer;

PG_FUNCTION_INFO_V1(cknn_offer_row);
Datum
cknn_offer_row(PG_FUNCTION_ARGS)
{
	last_offer = (Offer){fcinfo->flinfo->fn_expr, fcinfo->args};
	PG_RETURN_BOOL(true);
}

/* With ORDER BY or DISTINCT, the step would not follow each call at once. */
const FuncExpr *
cknn_offering_call(const Aggref *aggregate)
{
	const FuncExpr *call;

	if (aggregate->args == NIL || aggregate->aggorder != NIL ||
		aggregate->aggdistinct != NIL)
		return NULL;
	call = (FuncExpr *) llast_node(TargetEntry, aggregate->args)->expr;
	return IsA(call, FuncExpr) && cknn_is_our_function(call->funcid, "cknn_offer_row")
			   ? call
			   : NULL;
}

static Size
end_search(ExpandedObjectHeader *header)
{
	State *state = (State *) header;
	MemoryContext caller = MemoryContextSwitchTo(header->eoh_context);

	if (state->result.data == NULL)
	{
		initStringInfo(&state->result);
		cknn_searcher_end(state->search, &state->result);
	}
	MemoryContextSwitchTo(caller);
	return VARHDRSZ + state->result.len;
}

static void
flatten(ExpandedObjectHeader *header, void *bytes, Size nbytes)
{
	SET_VARSIZE(bytes, nbytes);
	memcpy(VARDATA(bytes), ((State *) header)->result.data, nbytes - VARHDRSZ);
}

static const ExpandedObjectMethods methods = {end_search, flatten};

static void
reject_call(void)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cknn_search_offered can only be called on cknn_offer_row"));
}

static State *
begin(FunctionCallInfo fcinfo, Offer offer)
{
	MemoryContext context = AllocSetContextCreate(
		cknn_aggregate_context(fcinfo), "cknn offered rows", ALLOCSET_DEFAULT_SIZES);
	State *state = MemoryContextAllocZero(context, sizeof(State));

	EOH_init_header(&state->header, &methods, context);
	state->call = cknn_offering_call(AggGetAggref(fcinfo));
	if (state->call == NULL || (const Node *) state->call != offer.call)
		reject_call();
	state->search = cknn_searcher_begin(fcinfo, state->call->args, offer.args);
	return state;
}

/* Anyone can call the transition function, with any bytea for a state. */
static State *
resume(Datum value, Offer offer)
{
	State *state;

	if (!VARATT_IS_EXTERNAL_EXPANDED_RW(DatumGetPointer(value)))
		reject_call();
	state = (State *) DatumGetEOHP(value);
	if (state->header.eoh_methods != &methods || state->result.data != NULL ||
		(const Node *) state->call != offer.call)
		reject_call();
	return state;
}

/* The offer is taken first: the search can run users' code, as in a domain's check. */
PG_FUNCTION_INFO_V1(cknn_search_offered_step);
Datum
cknn_search_offered_step(PG_FUNCTION_ARGS)
{
	Offer offer = last_offer;
	State *state;

	last_offer = (Offer){0};
	state = PG_ARGISNULL(0) ? begin(fcinfo, offer) : resume(PG_GETARG_DATUM(0), offer);
	cknn_searcher_add(state->search, offer.args);
	return EOHPGetRWDatum(&state->header);
}

/*
 * collect.c
 *		The aggregate cknn_collect().
 *
 * Citus runs an aggregate on its workers only if it has one argument, of a fixed type,
 * and a state that can be sent as it is.
 *
 * Packing a row into one value would copy a search's request each time.  So the inner
 * function just points to its arguments, and the aggregate takes them from there.  The
 * state is an expanded bytea, which has the collector write when it is flattened.
 * States are combined by concatenating them.
 */
#include "postgres.h"

#include "utils/expandeddatum.h"
#include "utils/memutils.h"

#include "pg/compat.h"
#include "shard/shard.h"

typedef struct State
{
	ExpandedObjectHeader header;
	const FuncExpr *call;
	const CknnCollector *collector;
	void *collected;
	StringInfoData result; /* its data is NULL until the state is flattened */
} State;

typedef struct Offer
{
	const Node *call;
	const NullableDatum *args;
	const CknnCollector *collector;
} Offer;

/* The arguments of the last cknn_offer(), until cknn_collect_step() takes them */
static Offer last_offer;

Datum
cknn_offer(FunctionCallInfo fcinfo, const CknnCollector *collector)
{
	last_offer = (Offer){fcinfo->flinfo->fn_expr, fcinfo->args, collector};
	PG_RETURN_BOOL(true);
}

/*
 * ORDER BY and DISTINCT are refused, because the executor would then evaluate every
 * row's offer before it ran the first transition step.
 */
const FuncExpr *
cknn_offering_call(const Aggref *aggregate)
{
	const FuncExpr *call;

	if (aggregate->args == NIL || aggregate->aggorder != NIL ||
		aggregate->aggdistinct != NIL)
		return NULL;
	call = (FuncExpr *) llast_node(TargetEntry, aggregate->args)->expr;
	return IsA(call, FuncExpr) &&
				   (cknn_is_our_function(call->funcid, "cknn_offer_row") ||
					cknn_is_our_function(call->funcid, "cknn_offer_value"))
			   ? call
			   : NULL;
}

MemoryContext
cknn_aggregate_context(FunctionCallInfo fcinfo)
{
	MemoryContext context;

	if (AggCheckCallContext(fcinfo, &context) != AGG_CONTEXT_AGGREGATE)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"cknn_search and cknn_collect can only be called as plain aggregates"));
	return context;
}

static Size
end_collecting(ExpandedObjectHeader *header)
{
	State *state = (State *) header;
	MemoryContext caller = MemoryContextSwitchTo(header->eoh_context);

	if (state->result.data == NULL)
	{
		initStringInfo(&state->result);
		state->collector->end(state->collected, &state->result);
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

static const ExpandedObjectMethods methods = {end_collecting, flatten};

static void
reject_call(void)
{
	ereport(
		ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg(
			"cknn_collect can only be called on cknn_offer_row or cknn_offer_value"));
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
	state->collector = offer.collector;
	state->collected = offer.collector->begin(fcinfo, state->call->args, offer.args);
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

/*
 * last_offer is copied and cleared first, since a collector can run users' code, such
 * as a domain's check, which might make another offer.
 */
PG_FUNCTION_INFO_V1(cknn_collect_step);
Datum
cknn_collect_step(PG_FUNCTION_ARGS)
{
	Offer offer = last_offer;
	State *state;

	last_offer = (Offer){0};
	state = PG_ARGISNULL(0) ? begin(fcinfo, offer) : resume(PG_GETARG_DATUM(0), offer);
	state->collector->add(state->collected, offer.args);
	return EOHPGetRWDatum(&state->header);
}

/*
 * postgres_fdw sends cknn_search() to a shard, but not cknn_offer_row(), which is not
 * immutable.  Citus can send only the latter.
 */
char *
cknn_shard_search_sql(CknnShards shards, bool on_shards, const char *arguments_sql)
{
	if (shards.count == 0 || (on_shards && !shards.are_managed))
		return psprintf("%s(%s)", cknn_qualify("cknn_search"), arguments_sql);
	return psprintf("%s(%s(%s))", cknn_qualify("cknn_collect"),
					cknn_qualify("cknn_offer_row"), arguments_sql);
}

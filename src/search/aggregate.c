/*
 * aggregate.c
 *		cknn_search(request, vector, fields...), which finds neighbors: see searcher.c.
 *
 * As an aggregate, the search gets its workers, snapshot, privileges, row security and
 * partitions from the executor.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "optimizer/tlist.h"

#include "pg/compat.h"
#include "search/searcher.h"
#include "shard/collect.h"

typedef struct State
{
	CknnSearcher *search; /* if this state has seen rows */
	List *partials;		  /* of bytea, from other states */
} State;

static State *
begin(FunctionCallInfo fcinfo)
{
	State *state =
		MemoryContextAllocZero(cknn_aggregate_context(fcinfo), sizeof(State));

	state->search = cknn_searcher_begin(
		fcinfo, get_tlist_exprs(AggGetAggref(fcinfo)->args, false), fcinfo->args + 1);
	return state;
}

PG_FUNCTION_INFO_V1(cknn_search_step);
Datum
cknn_search_step(PG_FUNCTION_ARGS)
{
	State *state = PG_ARGISNULL(0) ? begin(fcinfo) : (State *) PG_GETARG_POINTER(0);

	cknn_searcher_add(state->search, fcinfo->args + 1);
	PG_RETURN_POINTER(state);
}

/* Both the serial and the final function */
PG_FUNCTION_INFO_V1(cknn_search_result);
Datum
cknn_search_result(PG_FUNCTION_ARGS)
{
	State *state = (State *) PG_GETARG_POINTER(0);
	StringInfoData out;
	ListCell *cell;

	pq_begintypsend(&out);
	if (state->search != NULL)
		cknn_searcher_end(state->search, &out);
	foreach(cell, state->partials)
		pq_sendbytes(&out, VARDATA(lfirst(cell)),
					 (int) (VARSIZE(lfirst(cell)) - VARHDRSZ));
	PG_RETURN_BYTEA_P(pq_endtypsend(&out));
}

PG_FUNCTION_INFO_V1(cknn_search_deserialize);
Datum
cknn_search_deserialize(PG_FUNCTION_ARGS)
{
	State *state = palloc0(sizeof(State));

	state->partials = list_make1(PG_GETARG_BYTEA_P(0));
	PG_RETURN_POINTER(state);
}

PG_FUNCTION_INFO_V1(cknn_search_combine);
Datum
cknn_search_combine(PG_FUNCTION_ARGS)
{
	MemoryContext caller = MemoryContextSwitchTo(cknn_aggregate_context(fcinfo));
	State *state =
		PG_ARGISNULL(0) ? palloc0(sizeof(State)) : (State *) PG_GETARG_POINTER(0);
	List *more = PG_ARGISNULL(1) ? NIL : ((State *) PG_GETARG_POINTER(1))->partials;
	ListCell *cell;

	foreach(cell, more)
		state->partials =
			lappend(state->partials, DatumGetByteaPCopy(PointerGetDatum(lfirst(cell))));
	MemoryContextSwitchTo(caller);
	PG_RETURN_POINTER(state);
}

static void *
begin_collecting(FunctionCallInfo fcinfo, const List *expressions,
				 const NullableDatum *args)
{
	return cknn_searcher_begin(fcinfo, expressions, args);
}

static void
collect(void *search, const NullableDatum *args)
{
	cknn_searcher_add(search, args);
}

static void
end_collecting(void *search, StringInfo out)
{
	cknn_searcher_end(search, out);
}

/* cknn_collect() of this gives what cknn_search() does, and Citus can distribute it. */
PG_FUNCTION_INFO_V1(cknn_offer_row);
Datum
cknn_offer_row(PG_FUNCTION_ARGS)
{
	static const CknnCollector collector = {begin_collecting, collect, end_collecting};

	return cknn_offer(fcinfo, &collector);
}

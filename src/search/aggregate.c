/*
 * aggregate.c
 *		cknn_search(request, vector, [scope,] compared..., id..., [weight,] target).
 *
 * As an aggregate, the search gets its workers, snapshot, privileges, row security and
 * partitions from the executor.  There is a compared value for each of the request's
 * conditions.  Users can call the aggregate too, so it trusts no argument.
 */
#include "postgres.h"

#include "access/xact.h"
#include "libpq/pqformat.h"
#include "nodes/execnodes.h"
#include "optimizer/tlist.h"

#include "knn/flat.h"
#include "pg/catalog.h"
#include "pg/compat.h"
#include "pg/guc.h"
#include "search/intake.h"
#include "search/partial.h"
#include "shard/shard.h"

enum
{
	ARG_REQUEST,
	ARG_VECTOR,
	ARG_COLUMNS,
};

typedef struct Searcher
{
	MemoryContext context;
	CknnIntake *intake; /* NULL if it objects to the columns */
	CknnFlatScan *scan;

	Size lone_limit_nbytes; /* for the rows, if there is one query */
	bool shares_limit;
	bool needs_vectors;
	bool gave_up;
	CknnObjection objection; /* if that is why it gave up */
} Searcher;

typedef struct State
{
	Searcher *search; /* if this state has seen rows */
	List *partials;	  /* of bytea, from other states */
} State;

static void
close_toast(Datum reader)
{
	cknn_toast_reader_close((CknnToastReader *) DatumGetPointer(reader));
}

static void
check_signatures(Searcher *search, const CknnExpectations *expected,
				 const List *columns)
{
	List *actual;

	if (list_length(expected->signatures) != list_length(columns))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("search request is for %d columns, but cknn_search was given %d",
					   list_length(expected->signatures), list_length(columns)));
	search->needs_vectors = expected->needs_vectors;
	actual = cknn_signatures(columns);
	for (int i = 0; !search->gave_up && i < list_length(actual); i++)
		if (!cknn_signature_accepts(list_nth(expected->signatures, i),
									list_nth(actual, i)))
		{
			search->objection = (CknnObjection){i, list_nth(actual, i)};
			search->gave_up = true;
		}
}

/* For an aggregate's first row, which has these values of these expressions */
static void *
begin_search(FunctionCallInfo fcinfo, const List *expressions,
			 const NullableDatum *args)
{
	MemoryContext caller = MemoryContextSwitchTo(cknn_aggregate_context(fcinfo));
	const AggState *aggregate = castNode(AggState, fcinfo->context);
	const Aggref *call = AggGetAggref(fcinfo);
	const Param *param = linitial(expressions);
	List *columns = cknn_expression_columns(list_copy_tail(expressions, ARG_COLUMNS));
	Searcher *search = palloc0(sizeof(Searcher));
	const CknnRequest *request = NULL;
	CknnExpectations expected = {0};
	bool has_scope;

	cknn_require_update();
	if (!args[ARG_REQUEST].isnull)
	{
		/*
		 * A request is large, so it is copied only if it might not outlive the
		 * aggregate.  A statement's parameter does, unless ORDER BY or DISTINCT passes
		 * it through a sort.
		 */
		bool is_lasting = IsA(param, Param) && param->paramkind == PARAM_EXTERN &&
						  call->aggorder == NIL && call->aggdistinct == NIL;

		request = cknn_request_check(is_lasting
										 ? DatumGetByteaP(args[ARG_REQUEST].value)
										 : DatumGetByteaPCopy(args[ARG_REQUEST].value));
		expected = cknn_request_expectations(request);
	}
	has_scope = request != NULL && request->nscopes > 0;
	if (request == NULL || list_length(columns) < has_scope + expected.nconditions +
													  expected.has_weight + 2)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("cknn_search needs a request, a vector, an id and a target"));

	search->context = CurrentMemoryContext;

	/*
	 * Parallel processes divide a lone query's memory limit among them.  If one exceeds
	 * its part, it gives up, and the query is run again without workers.
	 */
	search->lone_limit_nbytes = cknn_row_limit_nbytes(request->k, 1);
	search->shares_limit = request->row_budget_kb > 0 && IsInParallelMode();
	if (search->shares_limit)
		search->lone_limit_nbytes =
			Min(search->lone_limit_nbytes, (Size) request->row_budget_kb * 1024);

	if (expected.signatures != NIL)
		check_signatures(search, &expected, columns);
	if (!search->gave_up)
	{
		search->intake = cknn_intake_create(request, request->ndims, columns);
		search->scan =
			cknn_flat_begin(&search->intake->queries, cknn_work_mem_nbytes() / 4);
	}

	/* Under GROUP BY, each group would hold its own buffer pins. */
	if (!search->gave_up && aggregate->aggstrategy == AGG_PLAIN)
	{
		search->intake->toast = cknn_toast_reader_create();
		AggRegisterCallback(fcinfo, close_toast,
							PointerGetDatum(search->intake->toast));
	}
	MemoryContextSwitchTo(caller);
	return search;
}

static CknnRow *
make_current_row(void *arg, int number)
{
	Searcher *search = arg;

	return cknn_row_make(&search->intake->row_type, search->intake->fields,
						 search->context);
}

static void
flush_scan(Searcher *search)
{
	MemoryContext caller = MemoryContextSwitchTo(search->context);

	cknn_flat_flush(search->scan);
	MemoryContextSwitchTo(caller);
}

/*
 * The sender sized the block by a guess at the width of ids and targets.  If they prove
 * much wider, give up, and it will try again with fewer queries.
 */
static void
check_memory(Searcher *search)
{
	const CknnRequest *request = search->intake->request;
	const CknnRowType *type = &search->intake->row_type;

	search->gave_up = search->intake->topk.room->ran_out;
	if (request->nqueries > 1)
	{
		Size budget = Min((Size) request->row_budget_kb * 1024, cknn_work_mem_nbytes());

		/* live_nbytes counts buffered rows too.  Allow double, to flush seldom. */
		if (type->live_nbytes <= 2 * budget)
			return;
		flush_scan(search);
		search->gave_up |= type->live_nbytes > budget;
	}
	else if (type->live_nbytes > search->lone_limit_nbytes)
	{
		if (!search->shares_limit)
			ereport(
				ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg(
					"the ids and targets of %d neighbors do not fit in cknn.work_mem",
					request->k),
				errdetail("One query's neighbors may take %zu kB.",
						  search->lone_limit_nbytes / 1024),
				errhint(
					"Ask for fewer neighbors, use shorter ids and labels, or raise cknn.work_mem."));
		search->gave_up = true;
	}
}

static void
add_row(void *state, const NullableDatum *args)
{
	Searcher *search = state;
	CknnIntake *intake = search->intake;
	MemoryContext caller;

	if (search->needs_vectors && !search->gave_up && args[ARG_VECTOR].isnull)
	{
		search->objection = (CknnObjection){CKNN_NULL_VECTOR, "NULL"};
		search->gave_up = true;
	}
	if (search->gave_up || !cknn_intake_read(intake, args + ARG_VECTOR))
		return;
	caller = MemoryContextSwitchTo(search->context);
	cknn_flat_add(search->scan, intake->part, intake->vector, intake->ranks,
				  make_current_row, search);
	MemoryContextSwitchTo(caller);
	check_memory(search);
}

/* Writes the partial result. */
static void
end_search(void *state, StringInfo out)
{
	Searcher *search = state;
	CknnIntake *intake = search->intake;

	if (search->objection.signature != NULL)
	{
		cknn_partial_object(out, search->objection);
		return;
	}
	flush_scan(search);
	if (intake->toast != NULL)
		cknn_toast_reader_close(intake->toast);
	cknn_partial_write(
		out, intake->nrows, cknn_flat_nexact(search->scan), &intake->row_type,
		search->gave_up || intake->topk.room->ran_out ? NULL : &intake->topk);
}

PG_FUNCTION_INFO_V1(cknn_search_step);
Datum
cknn_search_step(PG_FUNCTION_ARGS)
{
	State *state = PG_ARGISNULL(0) ? NULL : (State *) PG_GETARG_POINTER(0);

	if (state == NULL)
	{
		state = MemoryContextAllocZero(cknn_aggregate_context(fcinfo), sizeof(State));
		state->search =
			begin_search(fcinfo, get_tlist_exprs(AggGetAggref(fcinfo)->args, false),
						 fcinfo->args + 1);
	}
	add_row(state->search, fcinfo->args + 1);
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
		end_search(state->search, &out);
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

/* cknn_collect() of this gives what cknn_search() does, and Citus can distribute it. */
PG_FUNCTION_INFO_V1(cknn_offer_row);
Datum
cknn_offer_row(PG_FUNCTION_ARGS)
{
	static const CknnCollector collector = {begin_search, add_row, end_search};

	return cknn_offer(fcinfo, &collector);
}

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
#include "storage/bufmgr.h"

#include "kernel/host.h"
#include "knn/flat.h"
#include "pg/catalog.h"
#include "pg/compat.h"
#include "pg/guc.h"
#include "pg/notice.h"
#include "search/aggregate.h"
#include "search/partial.h"
#include "search/ranks.h"
#include "search/request.h"
#include "shard/shard.h"
#include "type/toast_reader.h"
#include "type/vector.h"

/*
 * Rows between reports of progress.  Each report reads the clock, which takes as long
 * as searching a short row.
 */
#define PROGRESS_ROWS 256
#define BATCH_PROGRESS_ROWS 16

#define PREFETCH_ROWS 4
#define PREFETCH_LINES 8

enum
{
	ARG_REQUEST,
	ARG_VECTOR,
	ARG_SCOPE, /* if the request has scopes */
};

/* The queries of one scope.  A row is only ever compared with those of its own. */
typedef struct Part
{
	CknnTopK topk;
	int first;			/* among the request's queries */
	CknnFlatScan *scan; /* NULL until its first row */
} Part;

typedef struct Prefetcher
{
	uintptr_t last_address;
	uintptr_t last_page;
	uintptr_t row_step;
	uintptr_t page_step;
	bool is_regular;
} Prefetcher;

typedef struct Searcher
{
	MemoryContext context;
	CknnInbox box; /* the caller's, or else the search's own */
	bool is_delivered;
	int compared_argno;
	int id_argno;
	CknnRanks *ranks; /* NULL if there are no conditions */

	CknnField scope;
	CknnScopes scopes; /* with no scopes, one that has no value */
	Part *parts;
	double share; /* of the rows, as for cknn_flat_share() */

	/* NULL under GROUP BY, where each group would hold its own buffer pins */
	CknnToastReader *toast;

	int64 nrows;
	int progress_rows;
	Size lone_limit_nbytes; /* for the rows, if there is one query */
	bool shares_limit;
	bool needs_vectors;
	bool gave_up;
	CknnObjection objection; /* if that is why it gave up */
	Prefetcher prefetcher;
	Datum current[FUNC_MAX_ARGS]; /* the fields of the row being added */
} Searcher;

typedef struct State
{
	Searcher *search; /* if this state has seen rows */
	List *partials;	  /* of bytea, from other states */
} State;

const CknnInbox *cknn_search_inbox = NULL;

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

/* Reads the request's conditions and scopes, and gives each scope its queries. */
static void
divide_queries(Searcher *search, const List *columns)
{
	const CknnRequest *request = search->box.request;
	int nscopes = search->compared_argno - ARG_SCOPE;
	List *compared = list_truncate(list_copy_tail(columns, nscopes),
								   search->id_argno - search->compared_argno);
	CknnScopes *scopes = &search->scopes;
	int first = 0;

	if (compared != NIL)
		search->ranks = cknn_ranks_create(request, compared);
	*scopes = (CknnScopes){1, NULL, unconstify(int32 *, &request->nqueries)};
	if (nscopes > 0)
	{
		cknn_field_init(&search->scope, linitial(columns));
		*scopes = cknn_request_scopes(request, &search->scope);
	}
	search->parts = palloc(sizeof(Part) * scopes->count);
	for (int i = 0; i < scopes->count; first += scopes->nqueries[i++])
		search->parts[i] = (Part){
			cknn_topk_slice(search->box.topk, first, scopes->nqueries[i]), first};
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
	List *columns = cknn_expression_columns(list_copy_tail(expressions, ARG_SCOPE));
	Searcher *search = palloc0(sizeof(Searcher));
	CknnInbox *box = &search->box;
	const CknnRequest *request = NULL;
	CknnExpectations expected = {0};
	bool has_scope;

	cknn_require_update();
	if (!args[ARG_REQUEST].isnull)
	{
		/*
		 * A request is large, so it is copied only if it might not outlive the
		 * aggregate. A statement's parameter does, unless ORDER BY or DISTINCT passes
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
	search->progress_rows = request->nqueries > 1 ? BATCH_PROGRESS_ROWS : PROGRESS_ROWS;
	search->compared_argno = ARG_SCOPE + has_scope;
	search->id_argno = search->compared_argno + expected.nconditions;

	/*
	 * Parallel processes divide a lone query's memory limit among them.  If one exceeds
	 * its part, it gives up, and the query is run again without workers.
	 */
	search->lone_limit_nbytes = cknn_row_limit_nbytes(request->k, 1);
	search->shares_limit = request->row_budget_kb > 0 && IsInParallelMode();
	if (search->shares_limit)
		search->lone_limit_nbytes =
			Min(search->lone_limit_nbytes, (Size) request->row_budget_kb * 1024);

	/* In a parallel plan, a node's estimate is for one process. */
	search->share =
		IsInParallelMode() ? outerPlan(aggregate->ss.ps.plan)->plan_rows : INFINITY;

	search->is_delivered =
		cknn_search_inbox != NULL && cknn_search_inbox->request == request;
	if (search->is_delivered)
		*box = *cknn_search_inbox;
	else
	{
		*box = (CknnInbox){request, palloc(sizeof(CknnRowType)),
						   palloc(sizeof(CknnTopK)), search->context};
		cknn_row_type_init(box->row_type,
						   list_copy_tail(columns, search->id_argno - ARG_SCOPE),
						   expected.has_weight);
		cknn_topk_init(box->topk, &box->row_type->methods, request->nqueries,
					   request->k, expected.max_distance);
		box->topk->room->nspare = cknn_request_spare_hits(request);
	}
	Assert(search->id_argno + box->row_type->nfields == list_length(expressions));

	if (aggregate->aggstrategy == AGG_PLAIN)
	{
		search->toast = cknn_toast_reader_create();
		AggRegisterCallback(fcinfo, close_toast, PointerGetDatum(search->toast));
	}
	if (expected.signatures != NIL)
		check_signatures(search, &expected, columns);
	if (!search->gave_up)
		divide_queries(search, columns);
	MemoryContextSwitchTo(caller);
	return search;
}

static CknnRow *
make_current_row(void *arg)
{
	Searcher *search = arg;

	return cknn_row_make(search->box.row_type, search->current, search->box.context);
}

/*
 * The scan for a row of this scope, or NULL if no query wants it.  Each buffers its own
 * rows, so those may arrive in any order.
 */
static CknnFlatScan *
find_scan(Searcher *search, Datum scope)
{
	const CknnRequest *request = search->box.request;
	const CknnScopes *scopes = &search->scopes;
	int position =
		scopes->values == NULL
			? 0
			: cknn_field_search(&search->scope, scopes->values, scopes->count, scope);
	Part *part;

	if (position < 0)
		return NULL;
	part = &search->parts[position];
	if (part->scan == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(search->context);
		CknnSpace *space = palloc(sizeof(CknnSpace));
		int count = part->topk.nqueries;

		*space =
			(CknnSpace){cknn_kernel, request->metric, request->power, request->ndims};
		part->scan = cknn_flat_begin(
			space, request->queries + (Size) part->first * request->ndims, &part->topk,
			search->ranks != NULL ? cknn_ranks_mask(search->ranks, part->first, count)
								  : NULL,
			cknn_work_mem_nbytes() / 4 / request->nqueries * count);
		cknn_flat_share(part->scan, search->share / request->nqueries * count);
		MemoryContextSwitchTo(caller);
	}
	return part->scan;
}

/* Brings the top k up to date, and returns how many exact distances there have been. */
static int64
flush_scans(Searcher *search)
{
	MemoryContext caller = MemoryContextSwitchTo(search->context);
	int64 nexact = 0;

	for (int i = 0; i < search->scopes.count; i++)
		if (search->parts[i].scan != NULL)
		{
			cknn_flat_flush(search->parts[i].scan);
			nexact += cknn_flat_nexact(search->parts[i].scan);
		}
	MemoryContextSwitchTo(caller);
	return nexact;
}

static void
prefetch_row(uintptr_t address)
{
	for (int line = -1; line < PREFETCH_LINES; line++)
		__builtin_prefetch((const void *) (address + line * CKNN_CACHE_LINE));
}

/*
 * A scan of inline vectors mostly waits for memory, as the hardware does not see its
 * rows coming.  So guess that rows and pages go on being spaced like the last ones, and
 * ask for the next rows' headers and first dimensions.  A wrong guess is harmless.
 */
static void
prefetch_rows(Prefetcher *prefetcher, const void *vector)
{
	uintptr_t address = (uintptr_t) vector;
	uintptr_t page = address - (address - (uintptr_t) BufferBlocks) % BLCKSZ;

	if (page == prefetcher->last_page)
		prefetcher->row_step = address - prefetcher->last_address;
	else
	{
		prefetcher->is_regular = prefetcher->page_step == page - prefetcher->last_page;
		prefetcher->page_step = page - prefetcher->last_page;
		__builtin_prefetch((const void *) (page + prefetcher->page_step));
		__builtin_prefetch(
			(const void *) (page + prefetcher->page_step + CKNN_CACHE_LINE));
		for (int row = 1; !prefetcher->is_regular && row < PREFETCH_ROWS; row++)
			prefetch_row(address + row * prefetcher->row_step);
	}
	prefetch_row(address + prefetcher->page_step);
	if (!prefetcher->is_regular)
		prefetch_row(address + PREFETCH_ROWS * prefetcher->row_step);
	prefetcher->last_page = page;
	prefetcher->last_address = address;
}

/*
 * The sender sized the block by a guess at the width of ids and targets.  If they prove
 * much wider, give up, and it will try again with fewer queries.
 */
static void
check_memory(Searcher *search)
{
	const CknnRequest *request = search->box.request;
	const CknnRowType *type = search->box.row_type;

	search->gave_up = search->box.topk->room->ran_out;
	if (request->nqueries > 1)
	{
		Size budget = Min((Size) request->row_budget_kb * 1024, cknn_work_mem_nbytes());

		/* live_nbytes includes buffered rows.  Allow double, so that flushes are rare.
		 */
		if (type->live_nbytes <= 2 * budget)
			return;
		flush_scans(search);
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
				errdetail("Those of one query may take %zu kB.",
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
	const CknnRowType *type = search->box.row_type;
	CknnFlatScan *scan;
	const CknnVector *vector;
	bool nulls[FUNC_MAX_ARGS];
	int32 ranks[CKNN_MAX_CONDITIONS];
	MemoryContext caller;

	if (search->needs_vectors && !search->gave_up && args[ARG_VECTOR].isnull)
	{
		search->objection = (CknnObjection){CKNN_NULL_VECTOR, "NULL"};
		search->gave_up = true;
	}
	if (search->gave_up || args[ARG_VECTOR].isnull ||
		(search->compared_argno > ARG_SCOPE && args[ARG_SCOPE].isnull))
		return;
	scan = find_scan(search, args[ARG_SCOPE].value);
	if (scan == NULL ||
		(search->ranks != NULL &&
		 !cknn_ranks_find(search->ranks, args + search->compared_argno, ranks)))
		return;
	for (int i = 0; i < type->nfields; i++)
	{
		search->current[i] = args[search->id_argno + i].value;
		nulls[i] = args[search->id_argno + i].isnull;
	}
	if (!cknn_row_is_complete(type, nulls))
		return;

	vector = cknn_vector_from_datum(
		search->toast != NULL ? cknn_toast_read(search->toast, args[ARG_VECTOR].value)
							  : args[ARG_VECTOR].value);
	cknn_row_check(type, search->current, nulls, vector, search->box.request->ndims);
	prefetch_rows(&search->prefetcher, vector);
	caller = MemoryContextSwitchTo(search->context);
	cknn_flat_add(scan, vector->values, ranks, make_current_row, search);
	MemoryContextSwitchTo(caller);

	check_memory(search);
	if (++search->nrows % search->progress_rows == 0)
		cknn_progress_advance(search->progress_rows);
}

/* Writes the partial result. */
static void
end_search(void *state, StringInfo out)
{
	Searcher *search = state;
	CknnEnding ending = search->is_delivered ? CKNN_HITS_DELIVERED : CKNN_HITS_FOLLOW;
	int64 nexact;

	if (search->objection.signature != NULL)
	{
		cknn_partial_object(out, search->objection);
		return;
	}
	nexact = flush_scans(search);
	if (search->toast != NULL)
		cknn_toast_reader_close(search->toast);
	if (search->gave_up || search->box.topk->room->ran_out)
		ending = CKNN_GAVE_UP;
	cknn_partial_write(out, search->nrows, nexact, ending);
	if (ending == CKNN_HITS_FOLLOW)
		cknn_partial_write_hits(out, search->box.row_type, search->box.topk);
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

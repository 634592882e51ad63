/*
 * searcher.c
 *		The search that an aggregate runs, on rows of
 *		(request, vector, [scope,] compared..., id..., [weight,] target).
 *
 * There is a compared value for each of the request's conditions.  Users can call the
 * aggregates too, so this trusts no argument.
 */
#include "postgres.h"

#include "access/xact.h"
#include "nodes/execnodes.h"

#include "pg/catalog.h"
#include "pg/guc.h"
#include "pg/progress.h"
#include "search/partial.h"
#include "search/prefetch.h"
#include "search/scope_scans.h"
#include "search/searcher.h"
#include "shard/collect.h"
#include "shard/signature.h"
#include "type/toast_reader.h"
#include "type/vector.h"

/*
 * Rows between reports of progress.  Each report reads the clock, which takes as long
 * as searching a short row.
 */
#define PROGRESS_ROWS 256
#define BATCH_PROGRESS_ROWS 16

enum
{
	ARG_REQUEST,
	ARG_VECTOR,
	ARG_SCOPE, /* if the request has scopes */
};

struct CknnSearcher
{
	MemoryContext context;
	CknnInbox box; /* the caller's, or else the search's own */
	bool is_delivered;
	int compared_argno;
	int id_argno;
	CknnRanks *ranks; /* NULL if there are no conditions */
	CknnScopeScans *scans;

	/* NULL under GROUP BY, where each group would hold its own buffer pins */
	CknnToastReader *toast;

	int64 nrows;
	int progress_rows;
	Size lone_limit_nbytes; /* for the rows, if there is one query */
	bool needs_vectors;
	bool gave_up;
	CknnObjection objection; /* if that is why it gave up */
	CknnPrefetcher prefetcher;
	Datum current[FUNC_MAX_ARGS]; /* the fields of the row being added */
};

const CknnInbox *cknn_search_inbox = NULL;

/*
 * A request is large, so it is copied only if it might not outlive the aggregate.  A
 * statement's parameter does, unless ORDER BY or DISTINCT passes it through a sort.
 */
static const CknnRequest *
keep_request(Datum value, const Param *param, const Aggref *call)
{
	bool is_lasting = IsA(param, Param) && param->paramkind == PARAM_EXTERN &&
					  call->aggorder == NIL && call->aggdistinct == NIL;

	return cknn_request_check(is_lasting ? DatumGetByteaP(value)
										 : DatumGetByteaPCopy(value));
}

static void
object(CknnSearcher *search, int column, const char *signature)
{
	search->objection = (CknnObjection){column, signature};
	search->gave_up = true;
}

static void
check_expectations(CknnSearcher *search, CknnExpectations expected, const List *columns)
{
	List *actual;

	if (expected.signatures == NIL)
		return;
	if (list_length(expected.signatures) != list_length(columns))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("search request is for %d columns, but cknn_search was given %d",
					   list_length(expected.signatures), list_length(columns)));
	search->needs_vectors = expected.needs_vectors;
	actual = cknn_signatures(columns);
	for (int i = 0; !search->gave_up && i < list_length(actual); i++)
		if (!cknn_signature_accepts(list_nth(expected.signatures, i),
									list_nth(actual, i)))
			object(search, i, list_nth(actual, i));
}

/*
 * Whether parallel processes divide a lone query's memory limit among them.  If one
 * exceeds its part, it gives up, and the query is run again without workers.
 */
static bool
shares_limit(const CknnRequest *request)
{
	return request->row_budget_kb > 0 && IsInParallelMode();
}

static Size
lone_limit_nbytes(const CknnRequest *request)
{
	Size limit = cknn_row_limit_nbytes(request->k, 1);

	return shares_limit(request) ? Min(limit, (Size) request->row_budget_kb * 1024)
								 : limit;
}

/* In a parallel plan, a node's estimate is for one process. */
static double
share_of_rows(FunctionCallInfo fcinfo)
{
	const Plan *plan = castNode(AggState, fcinfo->context)->ss.ps.plan;

	return IsInParallelMode() ? outerPlan(plan)->plan_rows : INFINITY;
}

static void
begin_scans(CknnSearcher *search, const List *columns, double share)
{
	int nscopes = search->compared_argno - ARG_SCOPE;
	List *compared = list_truncate(list_copy_tail(columns, nscopes),
								   search->id_argno - search->compared_argno);

	if (compared != NIL)
		search->ranks = cknn_ranks_create(search->box.request, compared);
	search->scans = cknn_scope_scans_begin(search->box.request,
										   nscopes > 0 ? linitial(columns) : NULL,
										   search->ranks, search->box.topk, share);
}

static void
make_own_box(CknnSearcher *search, const List *columns,
			 const CknnExpectations *expected)
{
	CknnInbox *box = &search->box;
	const CknnRequest *request = box->request;

	*box = (CknnInbox){request, palloc(sizeof(CknnRowType)), palloc(sizeof(CknnTopK)),
					   search->context};
	cknn_row_type_init(box->row_type,
					   list_copy_tail(columns, search->id_argno - ARG_SCOPE),
					   expected->has_weight);
	cknn_topk_init(box->topk, &box->row_type->methods, request->nqueries, request->k,
				   expected->max_distance);
	box->topk->room->nspare = cknn_request_spare_hits(request);
}

static void
close_toast(Datum reader)
{
	cknn_toast_reader_close((CknnToastReader *) DatumGetPointer(reader));
}

static void
begin_toast(CknnSearcher *search, FunctionCallInfo fcinfo)
{
	if (castNode(AggState, fcinfo->context)->aggstrategy != AGG_PLAIN)
		return;
	search->toast = cknn_toast_reader_create();
	AggRegisterCallback(fcinfo, close_toast, PointerGetDatum(search->toast));
}

CknnSearcher *
cknn_searcher_begin(FunctionCallInfo fcinfo, const List *expressions,
					const NullableDatum *args)
{
	MemoryContext caller = MemoryContextSwitchTo(cknn_aggregate_context(fcinfo));
	List *columns = cknn_expression_columns(list_copy_tail(expressions, ARG_SCOPE));
	CknnSearcher *search = palloc0(sizeof(CknnSearcher));
	const CknnRequest *request = NULL;
	CknnExpectations expected = {0};
	bool has_scope;

	cknn_require_update();
	if (!args[ARG_REQUEST].isnull)
	{
		request = keep_request(args[ARG_REQUEST].value, linitial(expressions),
							   AggGetAggref(fcinfo));
		expected = cknn_request_expectations(request);
	}
	has_scope = request != NULL && request->nscopes > 0;
	if (request == NULL || list_length(columns) < has_scope + expected.nconditions +
													  expected.has_weight + 2)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("cknn_search needs a request, a vector, an id and a target"));
	search->context = CurrentMemoryContext;
	search->lone_limit_nbytes = lone_limit_nbytes(request);
	search->progress_rows = request->nqueries > 1 ? BATCH_PROGRESS_ROWS : PROGRESS_ROWS;
	search->compared_argno = ARG_SCOPE + has_scope;
	search->id_argno = search->compared_argno + expected.nconditions;
	search->is_delivered =
		cknn_search_inbox != NULL && cknn_search_inbox->request == request;
	search->box.request = request;
	if (search->is_delivered)
		search->box = *cknn_search_inbox;
	else
		make_own_box(search, columns, &expected);
	Assert(search->id_argno + search->box.row_type->nfields ==
		   list_length(expressions));
	begin_toast(search, fcinfo);
	check_expectations(search, expected, columns);
	if (!search->gave_up)
		begin_scans(search, columns, share_of_rows(fcinfo));
	MemoryContextSwitchTo(caller);
	return search;
}

static CknnRow *
make_current_row(void *arg)
{
	CknnSearcher *search = arg;

	return cknn_row_make(search->box.row_type, search->current, search->box.context);
}

/*
 * The sender sized the block by a guess at the width of ids and targets.  If they prove
 * much wider, give up, and it will try again with fewer queries.
 */
static void
enforce_row_budget(CknnSearcher *search)
{
	Size budget =
		Min((Size) search->box.request->row_budget_kb * 1024, cknn_work_mem_nbytes());

	/* live_nbytes includes buffered rows.  Allow double, so that flushes are rare. */
	if (search->box.row_type->live_nbytes <= 2 * budget)
		return;
	cknn_scope_scans_flush(search->scans);
	search->gave_up |= search->box.row_type->live_nbytes > budget;
}

static void
refuse_long_rows(CknnSearcher *search)
{
	if (!shares_limit(search->box.request))
		ereport(
			ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("the ids and targets of %d neighbors do not fit in cknn.work_mem",
				   search->box.request->k),
			errdetail("Those of one query may take %zu kB.",
					  search->lone_limit_nbytes / 1024),
			errhint(
				"Ask for fewer neighbors, use shorter ids and labels, or raise cknn.work_mem."));
	search->gave_up = true;
}

static void
add_row(CknnSearcher *search, CknnFlatScan *scan, const NullableDatum *args)
{
	const CknnVector *vector;
	bool nulls[FUNC_MAX_ARGS];
	int32 ranks[CKNN_MAX_CONDITIONS];
	MemoryContext caller;

	if (search->ranks != NULL &&
		!cknn_ranks_find(search->ranks, args + search->compared_argno, ranks))
		return;
	for (int i = 0; i < search->box.row_type->nfields; i++)
	{
		search->current[i] = args[search->id_argno + i].value;
		nulls[i] = args[search->id_argno + i].isnull;
	}
	if (!cknn_row_is_complete(search->box.row_type, nulls))
		return;
	vector = cknn_vector_from_datum(
		search->toast != NULL ? cknn_toast_read(search->toast, args[ARG_VECTOR].value)
							  : args[ARG_VECTOR].value);
	cknn_row_check(search->box.row_type, search->current, nulls, vector,
				   search->box.request->ndims);

	cknn_prefetch_rows(&search->prefetcher, vector);
	search->nrows++;
	caller = MemoryContextSwitchTo(search->context);
	cknn_flat_add(scan, vector->values, ranks, make_current_row, search);
	MemoryContextSwitchTo(caller);
	search->gave_up = search->box.topk->room->ran_out;
	if (search->box.request->nqueries > 1)
		enforce_row_budget(search);
	else if (search->box.row_type->live_nbytes > search->lone_limit_nbytes)
		refuse_long_rows(search);
	if (search->nrows % search->progress_rows == 0)
		cknn_progress_advance(search->progress_rows);
}

void
cknn_searcher_add(CknnSearcher *search, const NullableDatum *args)
{
	CknnFlatScan *scan = NULL;

	if (search->needs_vectors && !search->gave_up && args[ARG_VECTOR].isnull)
		object(search, CKNN_NULL_VECTOR, "NULL");
	if (!search->gave_up && !args[ARG_VECTOR].isnull &&
		!(search->compared_argno > ARG_SCOPE && args[ARG_SCOPE].isnull))
		scan = cknn_scope_scans_find(search->scans, args[ARG_SCOPE].value);
	if (scan != NULL)
		add_row(search, scan, args);
}

static void
write_hits(CknnSearcher *search, StringInfo out)
{
	int64 nexact = cknn_scope_scans_flush(search->scans);
	CknnEnding ending = search->is_delivered ? CKNN_HITS_DELIVERED : CKNN_HITS_FOLLOW;

	if (search->toast != NULL)
		cknn_toast_reader_close(search->toast);
	if (search->gave_up || search->box.topk->room->ran_out)
		ending = CKNN_GAVE_UP;
	cknn_partial_write(out, search->nrows, nexact, ending);
	if (ending == CKNN_HITS_FOLLOW)
		cknn_partial_write_hits(out, search->box.row_type, search->box.topk);
}

void
cknn_searcher_end(CknnSearcher *search, StringInfo out)
{
	if (search->objection.signature != NULL)
		cknn_partial_object(out, search->objection);
	else
		write_hits(search, out);
}

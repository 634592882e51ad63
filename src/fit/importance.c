/*
 * importance.c
 *		Each feature column's share of a model's distance.
 *
 * Euclidean and cosine distances are sums of squares, and the mean squared distance
 * between two rows is twice their variance.  So a column gets the variance, within
 * scopes, of its part of the search vector.  Under a projection the parts overlap, and
 * their covariances are left out, since they could make a share negative.
 *
 * A network has no parts.  There a column gets the mean square of how far a row's
 * vector moves if it takes another row's value, which for a projection is twice that
 * variance.
 *
 * Other distances have no such shortcut.  They are measured between pairs of rows, and
 * each is divided among the columns as its terms are.
 */
#include "postgres.h"

#include <math.h>

#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "fit/importance.h"
#include "fit/profile.h"
#include "model/rows.h"
#include "pg/field.h"
#include "pg/guc.h"
#include "transform/named.h"

#define MAX_ROWS 5000

/* A network is applied for each column of a row, so it reads fewer. */
#define MAX_NETWORK_ROWS 1000
#define MAX_MOVES 20000

/* A row is paired with so many before it, or fewer if they hold too many numbers. */
#define MAX_PARTNERS 64
#define MAX_PARTNER_NUMBERS 16384

typedef struct Tally
{
	const CknnModel *model;
	const CknnProjection *projection; /* or NULL */
	CknnSpace space;				  /* before any projection */
	int *widths;					  /* of each column */
	double *totals;					  /* of each column */

	/* Of the scope that is being read */
	CknnField scope_field;
	MemoryContext scope_context;
	Datum scope;
	int nrows;
	double *mean;
	int max_partners;
	float *partners; /* its latest rows, as a ring */

	/* For a network */
	CknnCells cells;
	TupleTableSlot *last;
} Tally;

static double
sum_of_squares(const float *values, int count)
{
	return cknn_kernel.routines->products(values, values, count).aa;
}

/* The squared length of what these features add to the search vector */
static double
part_length_sq(const Tally *tally, const float *features, int first, int count)
{
	CknnVector *part;
	double length_sq;

	if (tally->projection == NULL)
		return sum_of_squares(features + first, count);
	part = cknn_projection_apply_part(tally->projection, features, first, count);
	length_sq = sum_of_squares(part->values, cknn_vector_ndims(part));
	pfree(part);
	return length_sq;
}

/* Welford's update.  Deviations are halved, so that they fit in float4. */
static void
add_to_variances(Tally *tally, const float *row)
{
	int ndims = tally->space.ndims;
	float *deviation = palloc(sizeof(float) * ndims);
	double length = 1;
	int first = 0;

	if (tally->space.metric == CKNN_METRIC_COSINE)
		length = sqrt(part_length_sq(tally, row, 0, ndims));
	for (int i = 0; i < ndims; i++)
	{
		double difference = (length > 0 ? row[i] / length : 0) - tally->mean[i];

		tally->mean[i] += difference / (tally->nrows + 1);
		deviation[i] = (float) (difference / 2);
	}
	for (int c = 0; tally->nrows > 0 && c < list_length(tally->model->features); c++)
	{
		tally->totals[c] += part_length_sq(tally, deviation, first, tally->widths[c]) *
							tally->nrows / (tally->nrows + 1);
		first += tally->widths[c];
	}
}

/* The other row is the one before.  The slot has the scope, and then the columns. */
static void
add_moves(Tally *tally, const TupleTableSlot *slot)
{
	CknnPipeline pipeline = cknn_model_pipeline(tally->model);
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "cknn move",
												  ALLOCSET_DEFAULT_SIZES);
	CknnCells *cells = &tally->cells;
	const CknnVector *own;
	MemoryContext caller;

	for (int c = 0; c < cells->count; c++)
		cknn_named_set_cell(
			&cells->each[c], list_nth(pipeline.features, c),
			(CknnValue){((CknnFeature *) list_nth(pipeline.features, c))->base_type,
						slot->tts_values[1 + c], slot->tts_isnull[1 + c]});
	own = cknn_pipeline_require(&pipeline, cells);
	if (own == NULL)
		return;
	caller = MemoryContextSwitchTo(context);
	for (int c = 0; tally->nrows > 0 && c < cells->count; c++)
	{
		NullableDatum value = cells->each[c].value;
		const CknnVector *moved;

		CHECK_FOR_INTERRUPTS();
		cells->each[c].value.value =
			slot_getattr(tally->last, 2 + c, &cells->each[c].value.isnull);
		moved = cknn_pipeline_require(&pipeline, cells);
		cells->each[c].value = value;
		tally->totals[c] += cknn_kernel.routines->l2sq(own->values, moved->values,
													   cknn_vector_ndims(own));
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(cells->context);
	if (tally->last == NULL)
		tally->last = MakeSingleTupleTableSlot(
			CreateTupleDescCopy(slot->tts_tupleDescriptor), &TTSOpsMinimalTuple);
	ExecCopySlot(tally->last, unconstify(TupleTableSlot *, slot));
	MemoryContextSwitchTo(caller);
	tally->nrows++;
}

/* terms has room for each column's. */
static void
divide_distance(Tally *tally, const float *a, const float *b, double *terms)
{
	const CknnSpace *space = &tally->space;
	int ncolumns = list_length(tally->model->features);
	double largest = space->kernel.routines->linf(a, b, space->ndims);
	double distance = cknn_distance(space, a, b);
	double sum = 0;

	if (largest == 0)
		return;
	for (int c = 0, i = 0; c < ncolumns; c++)
	{
		terms[c] = 0;
		for (int end = i + tally->widths[c]; i < end; i++)
		{
			/* One dimension's term of the distance, in proportion to the others */
			double difference = fabs((double) a[i] - b[i]);

			if (space->metric == CKNN_METRIC_CHEBYSHEV)
				terms[c] += difference == largest;
			else if (space->metric == CKNN_METRIC_MANHATTAN || difference == 0)
				terms[c] += difference / largest;
			else
				terms[c] += pow(difference / largest, space->power);
		}
		sum += terms[c];
	}
	for (int c = 0; c < ncolumns; c++)
		tally->totals[c] += distance * terms[c] / sum;
}

/* The slot holds any scope, and then the vector before any projection. */
static bool
add_row(TupleTableSlot *slot, void *arg)
{
	Tally *tally = arg;
	const CknnVector *row;

	if (tally->model->scope != NULL &&
		(tally->nrows == 0 ||
		 cknn_field_compare(&tally->scope_field, slot->tts_values[0], tally->scope) !=
			 0))
	{
		MemoryContext caller;

		MemoryContextReset(tally->scope_context);
		caller = MemoryContextSwitchTo(tally->scope_context);
		tally->scope = cknn_field_copy(&tally->scope_field, slot->tts_values[0]);
		MemoryContextSwitchTo(caller);
		tally->nrows = 0;
		memset(tally->mean, 0, sizeof(double) * tally->space.ndims);
	}
	if (tally->model->is_network)
	{
		add_moves(tally, slot);
		return true;
	}

	row = cknn_vector_from_datum(slot->tts_values[1]);
	if (cknn_vector_ndims(row) != tally->space.ndims)
		ereport(
			ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg_plural(
				"a row of model \"%s\" has %d dimension, but an earlier one has %d",
				"a row of model \"%s\" has %d dimensions, but an earlier one has %d",
				cknn_vector_ndims(row), tally->model->name, cknn_vector_ndims(row),
				tally->space.ndims),
			errhint("Give the values of each feature column one length."));
	if (cknn_metric_uses_dots(tally->space.metric))
		add_to_variances(tally, row->values);
	else
	{
		Size ndims = tally->space.ndims;
		double *terms = palloc(sizeof(double) * list_length(tally->model->features));

		for (int i = 0; i < Min(tally->nrows, tally->max_partners); i++)
			divide_distance(tally, row->values, tally->partners + ndims * i, terms);
		memcpy(tally->partners + ndims * (tally->nrows % tally->max_partners),
			   row->values, sizeof(float) * ndims);
	}
	tally->nrows++;
	return true;
}

static bool
keep_hash(TupleTableSlot *slot, void *hash)
{
	*(int64 *) hash = DatumGetInt64(slot->tts_values[0]);
	return true;
}

/* A row with no scope is nobody's neighbor. */
static void
require_scope(CknnStatement *statement, const CknnModel *model)
{
	if (model->scope != NULL)
		appendStringInfo(&statement->sql, " AND %s IS DISTINCT FROM NULL",
						 cknn_column_sql(model->scope));
}

/*
 * The sample is picked by hash, but must be read in order of scope, and our statements
 * cannot select FROM a subquery.  So a first statement finds the sample's largest hash,
 * and a second reads the rows up to it.
 */
static void
read_sample(Tally *tally)
{
	const CknnModel *model = tally->model;
	const char *hash_sql = cknn_sampling_hash_sql(model, 0);
	const char *scope_sql = model->scope != NULL ? cknn_column_sql(model->scope) : "0";
	int nrows = model->is_network ? Min(MAX_NETWORK_ROWS,
										MAX_MOVES / list_length(model->features) + 1)
								  : MAX_ROWS;
	int64 last_hash = 0;
	CknnStatement statement;

	cknn_rows_begin(&statement, model);
	cknn_rows_select(&statement, model, hash_sql);
	require_scope(&statement, model);
	cknn_sampling_pick(&statement, model, 0, nrows);
	cknn_statement_run(&statement, keep_hash, &last_hash);

	cknn_rows_begin(&statement, model);
	statement.is_serial = true;
	cknn_rows_select(&statement, model,
					 psprintf("%s, %s", scope_sql,
							  model->is_network
								  ? cknn_columns_sql(model->features)
								  : cknn_rows_unprojected_sql(&statement, model)));
	require_scope(&statement, model);
	appendStringInfo(
		&statement.sql,
		" AND %s OPERATOR(pg_catalog.<=) '%lld'::pg_catalog.int8 ORDER BY 1, %s LIMIT %d",
		hash_sql, (long long) last_hash, hash_sql, nrows);
	statement.required = bms_add_range(NULL, 0, !model->is_network);
	cknn_statement_run(&statement, add_row, tally);
}

List *
cknn_importance_measure(const CknnModel *model)
{
	/* With candidates, the distance that decides is the one without the projection. */
	Tally tally = {model, model->candidates > 0 ? NULL : cknn_model_projection(model),
				   (CknnSpace){cknn_kernel, model->metric, model->power},
				   cknn_profile_widths(model),
				   palloc0(sizeof(double) * list_length(model->features))};
	List *shares = NIL;
	int64 ndims = 0;
	double sum = 0;

	for (int c = 0; c < list_length(model->features); c++)
		ndims += tally.widths[c];
	cknn_check_ndims(Max(ndims, 1));
	tally.space.ndims = (int) ndims;
	tally.mean = palloc0(sizeof(double) * ndims);
	tally.max_partners =
		Max(Min(MAX_PARTNER_NUMBERS / Max(tally.space.ndims, 1), MAX_PARTNERS), 1);
	tally.partners = palloc(sizeof(float) * ndims * tally.max_partners);
	tally.cells = cknn_cells_make(list_length(model->features));
	if (model->scope != NULL)
	{
		cknn_field_init(&tally.scope_field, model->scope);
		tally.scope_context = AllocSetContextCreate(CurrentMemoryContext, "cknn scope",
													ALLOCSET_SMALL_SIZES);
	}

	read_sample(&tally);
	for (int c = 0; c < list_length(model->features); c++)
		sum += tally.totals[c];
	for (int c = 0; c < list_length(model->features); c++)
	{
		CknnShare *share = palloc(sizeof(CknnShare));
		int position = c;

		*share = (CknnShare){list_nth(model->features, c),
							 sum > 0 ? tally.totals[c] / sum : NAN};
		while (position > 0 &&
			   ((CknnShare *) list_nth(shares, position - 1))->share < share->share)
			position--;
		shares = list_insert_nth(shares, position, share);
	}
	return shares;
}

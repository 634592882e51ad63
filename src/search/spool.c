/*
 * spool.c
 *		A batch's queries, read once and kept in order of scope and id.
 *
 * Workers can read and project the queries only if their statement runs to its end in
 * one go, so they are all read before the first is searched.  Sorting them costs little
 * more than storing them, and makes the order of results independent of the workers.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "pg/catalog.h"
#include "pg/compat.h"
#include "search/operand.h"
#include "search/select.h"
#include "search/spool.h"
#include "transform/error_context.h"
#include "transform/row_vector.h"

/* The headers of a vector and of its allocation */
#define VECTOR_OVERHEAD_NBYTES 32

typedef struct NamedQuery
{
	const CknnSpool *spool;
	CknnTransform transform;
	CknnVector *vector;
	int ndims;
} NamedQuery;

static const CknnField float8_field = {FLOAT8OID, sizeof(float8), FLOAT8PASSBYVAL};

static int
vector_column(const CknnSpool *spool)
{
	return spool->first_id + spool->id.nfields;
}

static int
first_operand(const CknnSpool *spool)
{
	return vector_column(spool) + 1 + (spool->target != NULL);
}

static int
address_column(const CknnSpool *spool)
{
	return first_operand(spool) + spool->noperands;
}

static void
begin_sort(CknnSpool *spool, Size budget_nbytes)
{
	int nkeys = vector_column(spool);
	TupleDesc desc = CreateTemplateTupleDesc(address_column(spool) + 3);
	AttrNumber *attnums = palloc(sizeof(AttrNumber) * nkeys);
	Oid *operators = palloc(sizeof(Oid) * nkeys);
	Oid *collations = palloc(sizeof(Oid) * nkeys);

	for (int i = 0; i < nkeys; i++)
	{
		const CknnField *field = i < spool->first_id
									 ? &spool->predictor->scope
									 : &spool->id.fields[i - spool->first_id];

		attnums[i] = (AttrNumber) (i + 1);
		operators[i] = field->less_than;
		collations[i] = field->order.ssup_collation;
		TupleDescInitEntry(desc, attnums[i], NULL, field->type, -1, 0);
	}
	TupleDescInitEntry(desc, (AttrNumber) (nkeys + 1), NULL, cknn_vector_type(), -1, 0);
	if (spool->target != NULL)
		TupleDescInitEntry(desc, (AttrNumber) (nkeys + 2), NULL, spool->target->type,
						   -1, 0);
	for (int i = 0; i < spool->noperands; i++)
		TupleDescInitEntry(desc, (AttrNumber) (first_operand(spool) + i + 1), NULL,
						   cknn_operand_type(&spool->predictor->conditions.items[i]),
						   -1, 0);
	TupleDescInitEntry(desc, (AttrNumber) (desc->natts - 2), NULL, INT8OID, -1, 0);
	TupleDescInitEntry(desc, (AttrNumber) (desc->natts - 1), NULL, TEXTARRAYOID, -1, 0);
	TupleDescInitEntry(desc, (AttrNumber) desc->natts, NULL, BOOLOID, -1, 0);
	spool->slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	spool->transformed = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	spool->sort = tuplesort_begin_heap(
		desc, nkeys, attnums, operators, collations, palloc0(sizeof(bool) * nkeys),
		(int) Max((budget_nbytes - spool->room_nbytes) / 1024, 64), NULL,
		TUPLESORT_NONE);
}

static char *
describe_query(void *arg)
{
	const CknnSpool *spool = ((NamedQuery *) arg)->spool;
	TupleTableSlot *slot = spool->transformed;

	return cknn_key_describe(&spool->id, slot->tts_values + spool->first_id,
							 slot->tts_isnull + spool->first_id);
}

static void
transform_query(void *arg)
{
	NamedQuery *query = arg;
	const CknnSpool *spool = query->spool;
	Datum *values = spool->transformed->tts_values + first_operand(spool);
	bool *nulls = spool->transformed->tts_isnull + first_operand(spool);

	if (spool->named != NULL)
		query->vector = cknn_named_transform(
			&query->transform, spool->predictor->model->features, spool->named,
			(NullableDatum){spool->transformed->tts_values[vector_column(spool)]},
			&query->ndims);

	/* A group comes from the source's own column, so it needs no converting. */
	for (int i = 0; i < spool->predictor->conditions.nmatched; i++)
	{
		CknnValue column = {spool->operand_types[i], values[i], nulls[i]};
		NullableDatum read =
			cknn_operand_read(&spool->predictor->conditions.items[i],
							  spool->named != NULL ? spool->named->record : NULL,
							  OidIsValid(column.type) ? &column : NULL);

		values[i] = read.value;
		nulls[i] = read.isnull;
	}
}

/* Returns a copy of the row, with named features and operands converted. */
static TupleTableSlot *
transform_row(const CknnSpool *spool, const TupleTableSlot *row)
{
	NamedQuery query = {spool, cknn_query_transform(spool->predictor->model)};
	TupleTableSlot *slot = ExecClearTuple(spool->transformed);
	int vector = vector_column(spool);

	memcpy(slot->tts_values, row->tts_values, sizeof(Datum) * address_column(spool));
	memcpy(slot->tts_isnull, row->tts_isnull, sizeof(bool) * address_column(spool));
	if (spool->named == NULL && spool->noperands == 0)
		return ExecStoreVirtualTuple(slot);
	if (spool->named != NULL)
		spool->named->cells.count = 0;
	if (!slot->tts_isnull[vector])
		cknn_with_error_context(&(CknnErrorContext){describe_query, &query},
								transform_query);
	else
		memset(slot->tts_isnull + first_operand(spool), true, spool->noperands);
	if (spool->named == NULL)
		return ExecStoreVirtualTuple(slot);
	if (query.vector == NULL && query.ndims != 0)
		cknn_reject_length(describe_query(&query), query.ndims,
						   query.transform.input_dims);
	slot->tts_values[vector] = PointerGetDatum(query.vector);
	slot->tts_isnull[vector] = query.vector == NULL;
	return ExecStoreVirtualTuple(slot);
}

/* The statement's row has the checked columns where the slot has the address. */
static void
check_domains(CknnSpool *spool, const TupleTableSlot *row, TupleTableSlot *slot)
{
	const CknnModel *model = spool->predictor->model;
	int first = address_column(spool);
	CknnQuery query = {0};

	for (int i = 0; i < spool->cells.count; i++)
		cknn_named_set_cell(&spool->cells.each[i], list_nth(model->features, i),
							(CknnValue){spool->cell_types[i],
										row->tts_values[first + i],
										row->tts_isnull[first + i]});
	if (spool->checks_domains)
		cknn_query_check(&query, model,
						 spool->named != NULL ? &spool->named->cells : &spool->cells);
	slot->tts_values[first + 1] = PointerGetDatum(query.unknown);
	slot->tts_values[first + 2] = BoolGetDatum(query.rests_on_unknown);
	slot->tts_isnull[first + 1] = slot->tts_isnull[first + 2] = query.unknown == NULL;
}

static bool
add_query(TupleTableSlot *row, void *arg)
{
	CknnSpool *spool = arg;
	int vector = vector_column(spool);
	int address = address_column(spool);
	TupleTableSlot *slot = transform_row(spool, row);

	check_domains(spool, row, slot);
	slot->tts_isnull[address] = true;
	if (!slot->tts_isnull[vector])
	{
		int ndims = cknn_vector_datum_ndims(slot->tts_values[vector]);
		Size nbytes = sizeof(float) * ndims + VECTOR_OVERHEAD_NBYTES;

		if (spool->ndims == 0)
			spool->ndims = ndims;
		if (spool->ndims != ndims)
			ereport(
				ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg_plural(
					"row with id %s has %d dimension, but other rows have %d",
					"row with id %s has %d dimensions, but other rows have %d", ndims,
					cknn_key_describe(&spool->id, slot->tts_values + spool->first_id,
									  slot->tts_isnull + spool->first_id),
					ndims, spool->ndims));

		/* Keeping the vector here spares it two copies, into the sort and out again. */
		if (nbytes <= spool->room_nbytes)
		{
			const CknnVector *kept = cknn_vector_from_datum(slot->tts_values[vector]);

			spool->room_nbytes -= nbytes;
			slot->tts_values[address] = Int64GetDatum(
				(intptr_t) memcpy(MemoryContextAlloc(spool->vectors, VARSIZE(kept)),
								  kept, VARSIZE(kept)));
			slot->tts_isnull[address] = false;
			slot->tts_isnull[vector] = true;
		}
	}
	tuplesort_puttupleslot(spool->sort, slot);
	spool->count++;
	return true;
}

static void
spool_error_callback(void *relation_name)
{
	errcontext("reading queries from \"%s\"", (char *) relation_name);
}

CknnSpool *
cknn_spool_fill(CknnPredictor *predictor, const CknnQueries *queries,
				Size budget_nbytes, CknnStats *stats)
{
	const CknnModel *model = predictor->model;
	CknnTransform transform = cknn_query_transform(model);
	CknnSpool *spool = palloc0(sizeof(CknnSpool));
	ErrorContextCallback callback = {error_context_stack, spool_error_callback};
	CknnStatement statement;
	CknnSelection selection = cknn_select_queries(&statement, predictor, queries);

	cknn_key_init(&spool->id, selection.id);
	if (selection.named != NULL)
		spool->named = cknn_named_input(selection.named->type, CurrentMemoryContext);
	spool->noperands = selection.noperands;
	for (int i = 0; i < spool->noperands; i++)
		if (selection.operands[i] != NULL)
			spool->operand_types[i] = getBaseType(selection.operands[i]->type);
	spool->checks_domains = queries->checks_domains;
	spool->cells = cknn_cells_make(list_length(selection.checked));
	spool->cell_types = palloc(sizeof(Oid) * spool->cells.count);
	for (int i = 0; i < spool->cells.count; i++)
		spool->cell_types[i] =
			getBaseType(((CknnColumn *) list_nth(selection.checked, i))->type);
	spool->predictor = predictor;
	spool->leave_one_out = !OidIsValid(queries->relid);
	spool->first_id = model->scope != NULL;
	if (queries->with_targets)
		spool->target = model->task == CKNN_TASK_REGRESSION
							? &float8_field
							: predictor->row_type.target;
	spool->ndims = cknn_transform_output_dims(&transform);
	spool->scratch = AllocSetContextCreate(CurrentMemoryContext, "cknn spool",
										   ALLOCSET_DEFAULT_SIZES);
	spool->vectors = GenerationContextCreate(CurrentMemoryContext, "cknn queries",
											 ALLOCSET_DEFAULT_SIZES);
	spool->room_nbytes = budget_nbytes / 4 * 3;
	begin_sort(spool, budget_nbytes);

	callback.arg = get_rel_name(spool->leave_one_out ? model->source : queries->relid);
	error_context_stack = &callback;
	stats->query_workers = cknn_statement_run(&statement, add_query, spool);
	error_context_stack = callback.previous;

	tuplesort_performsort(spool->sort);
	return spool;
}

bool
cknn_spool_next(CknnSpool *spool, CknnQuery *query)
{
	CknnPredictor *predictor = spool->predictor;
	Datum *values = spool->slot->tts_values;
	bool *nulls = spool->slot->tts_isnull;
	int vector = vector_column(spool);
	int address = address_column(spool);
	MemoryContext caller;
	text *id_text;

	if (!tuplesort_gettupleslot(spool->sort, true, false, spool->slot, NULL))
		return false;
	slot_getallattrs(spool->slot);
	*query = (CknnQuery){0};

	caller = MemoryContextSwitchTo(spool->scratch);
	id_text =
		cknn_key_to_text(&spool->id, values + spool->first_id, nulls + spool->first_id);
	MemoryContextSwitchTo(caller);
	if (id_text != NULL)
		query->id_text = DatumGetTextPCopy(PointerGetDatum(id_text));
	MemoryContextReset(spool->scratch);
	if (spool->leave_one_out)
	{
		cknn_row_check_id(&spool->id, nulls + spool->first_id);
		query->id = palloc(sizeof(Datum) * spool->id.nfields);
		for (int i = 0; i < spool->id.nfields; i++)
			query->id[i] =
				cknn_field_copy(&spool->id.fields[i], values[spool->first_id + i]);
	}

	if (!nulls[address + 1])
	{
		query->unknown = DatumGetArrayTypePCopy(values[address + 1]);
		query->rests_on_unknown = DatumGetBool(values[address + 2]);
	}

	if (spool->target != NULL && nulls[vector + 1])
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("a row's target became NULL as it was read"));
	if (spool->target != NULL)
		query->target = cknn_field_copy(spool->target, values[vector + 1]);
	if ((nulls[vector] && nulls[address]) || (spool->first_id > 0 && nulls[0]) ||
		!cknn_operands_unpack(&predictor->conditions, spool->noperands,
							  values + first_operand(spool),
							  nulls + first_operand(spool), &query->operands))
		return true;
	if (spool->first_id > 0)
		query->scope = cknn_field_copy(&predictor->scope, values[0]);
	cknn_query_set_vector(
		query, predictor->model,
		nulls[address] ? cknn_vector_from_datum(
							 PointerGetDatum(PG_DETOAST_DATUM_COPY(values[vector])))
					   : (CknnVector *) (intptr_t) DatumGetInt64(values[address]));
	return true;
}

void
cknn_spool_end(CknnSpool *spool)
{
	ExecDropSingleTupleTableSlot(spool->slot);
	ExecDropSingleTupleTableSlot(spool->transformed);
	tuplesort_end(spool->sort);
}

/*
 * held_vector.c
 *		cknn_held_vector(): a row's search vector, by the numbers in a holder.
 *
 * It gives the same bits as the expression that spells the numbers out.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "lib/ilist.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/regproc.h"

#include "transform/feature.h"
#include "transform/holder.h"

/*
 * The most that the cache keeps between transactions.  The entry that was used last is
 * kept whatever its size.
 */
#define IDLE_NBYTES ((Size) 64 * 1024 * 1024)

enum
{
	ARG_HOLDER,
	ARG_DIGEST,
	ARG_COLUMNS,
};

/* An entry is found by its digest alone, so it can never be out of date. */
typedef struct Entry
{
	dlist_node node;
	MemoryContext context;
	pg_uuid_t digest;
	CknnNumbers numbers;
} Entry;

/* Most recently used first */
static dlist_head cache = DLIST_STATIC_INIT(cache);
static Size cache_nbytes = 0;

/* What a call keeps about its row's type */
typedef struct Columns
{
	TupleDesc desc;
	Oid *base_types;
	CknnReader **readers; /* each is made when it is first needed */
	MemoryContext context;
} Columns;

/*
 * Evicts only at the end of a transaction.  A column's cast could call
 * cknn_held_vector() again while an outer call is still using an entry.
 */
static void
trim_cache(XactEvent event, void *arg)
{
	if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT)
		return;
	while (cache_nbytes > IDLE_NBYTES &&
		   dlist_has_next(&cache, dlist_head_node(&cache)))
	{
		Entry *entry = dlist_tail_element(Entry, node, &cache);

		cache_nbytes -= MemoryContextMemAllocated(entry->context, true);
		dlist_delete(&entry->node);
		MemoryContextDelete(entry->context);
	}
}

/*
 * The new context is a child of the caller's until the entry is complete, so that an
 * error frees it.
 */
static Entry *
load(Oid holder, const pg_uuid_t *digest)
{
	static bool is_registered = false;
	bytea *bytes = cknn_holder_read(holder, digest);
	MemoryContext caller;
	Entry *entry;

	if (bytes == NULL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("function %s does not hold the numbers that these vectors need",
				   format_procedure(holder)),
			errhint("Restore its body, or drop the columns and indexes that use it."));
	if (!is_registered)
		RegisterXactCallback(trim_cache, NULL);
	is_registered = true;

	caller = MemoryContextSwitchTo(AllocSetContextCreate(
		CurrentMemoryContext, "cknn numbers", ALLOCSET_SMALL_SIZES));
	entry = palloc(sizeof(Entry));
	entry->digest = *digest;
	entry->numbers = cknn_numbers_unpack(bytes);
	entry->context = MemoryContextSwitchTo(caller);
	pfree(bytes);

	MemoryContextSetParent(entry->context, TopMemoryContext);
	cache_nbytes += MemoryContextMemAllocated(entry->context, true);
	dlist_push_head(&cache, &entry->node);
	return entry;
}

static const CknnNumbers *
get_numbers(Oid holder, const pg_uuid_t *digest)
{
	dlist_iter iter;

	dlist_foreach(iter, &cache)
	{
		Entry *entry = dlist_container(Entry, node, iter.cur);

		if (memcmp(entry->digest.data, digest->data, UUID_LEN) == 0)
		{
			dlist_move_head(&cache, &entry->node);
			return &entry->numbers;
		}
	}
	return &load(holder, digest)->numbers;
}

static Columns *
get_columns(FmgrInfo *flinfo, HeapTupleHeader row)
{
	Columns *columns = flinfo->fn_extra;
	Oid type = HeapTupleHeaderGetTypeId(row);
	int32 typmod = HeapTupleHeaderGetTypMod(row);
	MemoryContext caller;

	if (columns != NULL && columns->desc->tdtypeid == type &&
		columns->desc->tdtypmod == typmod)
		return columns;
	caller = MemoryContextSwitchTo(flinfo->fn_mcxt);
	columns = palloc(sizeof(Columns));
	columns->desc = lookup_rowtype_tupdesc_copy(type, typmod);
	columns->base_types = palloc(sizeof(Oid) * columns->desc->natts);
	columns->readers = palloc0(sizeof(CknnReader *) * columns->desc->natts);
	columns->context = MemoryContextSwitchTo(caller);
	for (int i = 0; i < columns->desc->natts; i++)
		columns->base_types[i] =
			TupleDescAttr(columns->desc, i)->attisdropped
				? InvalidOid
				: getBaseType(TupleDescAttr(columns->desc, i)->atttypid);

	/* A named type can change between calls. */
	if (type == RECORDOID)
		flinfo->fn_extra = columns;
	return columns;
}

static CknnReader *
get_reader(Columns *columns, int i)
{
	if (columns->readers[i] == NULL)
		columns->readers[i] =
			cknn_reader_create(columns->base_types[i], columns->context);
	return columns->readers[i];
}

/* Returns no dimensions if the value leaves the row without features. */
static CknnDoubles
read_column(Columns *columns, int i, const CknnFeature *feature, NullableDatum value)
{
	const CknnCategories *categories = feature->categories;

	if (categories == NULL)
		return cknn_fill_read(&feature->fill, get_reader(columns, i), value);
	if (columns->base_types[i] != ARR_ELEMTYPE(categories->listed))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("value has type %s, but the categories have type %s",
					   format_type_be(columns->base_types[i]),
					   format_type_be(ARR_ELEMTYPE(categories->listed))));
	if (value.isnull && !categories->counts_null)
		return (CknnDoubles){0};
	return cknn_categories_encode(categories, value);
}

/* NULL if the row has no features */
static CknnVector *
make_vector(const CknnNumbers *numbers, Columns *columns, const Datum *values,
			const bool *nulls)
{
	const CknnTransform *transform = &numbers->transform;
	CknnVector *vector;
	int ndims;

	if (columns->desc->natts == 1 && !cknn_features_are_encoded(numbers->features))
	{
		if (nulls[0] || cknn_is_blank(get_reader(columns, 0), values[0]))
			return NULL;
		vector =
			cknn_transform_apply(transform, get_reader(columns, 0), values[0], &ndims);
	}
	else
	{
		StringInfoData doubles;

		initStringInfo(&doubles);
		for (int i = 0; i < columns->desc->natts; i++)
		{
			CknnDoubles more = read_column(columns, i, list_nth(numbers->features, i),
										   (NullableDatum){values[i], nulls[i]});

			if (more.ndims == 0)
				return NULL;
			cknn_gather(&doubles, more);
		}
		ndims = cknn_gathered(&doubles).ndims;
		vector = cknn_transform_doubles(transform, cknn_gathered(&doubles));
	}
	if (vector == NULL)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("vector has %d dimensions, but the model expects %d", ndims,
					   transform->input_dims));
	return vector;
}

PG_FUNCTION_INFO_V1(cknn_held_vector);
Datum
cknn_held_vector(PG_FUNCTION_ARGS)
{
	const CknnNumbers *numbers =
		get_numbers(PG_GETARG_OID(ARG_HOLDER), PG_GETARG_UUID_P(ARG_DIGEST));
	HeapTupleHeader row = PG_GETARG_HEAPTUPLEHEADER(ARG_COLUMNS);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(row), .t_data = row};
	Columns *columns = get_columns(fcinfo->flinfo, row);
	int ncolumns = columns->desc->natts;
	Datum *values = palloc(sizeof(Datum) * ncolumns);
	bool *nulls = palloc(sizeof(bool) * ncolumns);
	CknnVector *vector;

	if (ncolumns != list_length(numbers->features))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("row has %d columns, but the model expects %d", ncolumns,
					   list_length(numbers->features)));
	heap_deform_tuple(&tuple, columns->desc, values, nulls);
	vector = make_vector(numbers, columns, values, nulls);
	if (vector == NULL)
		PG_RETURN_NULL();
	PG_RETURN_POINTER(vector);
}

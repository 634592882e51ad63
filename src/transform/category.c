/*
 * category.c
 *		Categories whose values are listed in an array.
 *
 * Stored vectors depend on the bucket that a value gets, so that may never change.
 * It rests on the type's extended hash function, as hash partitioning does.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "mb/pg_wchar.h"
#include "nodes/primnodes.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/formatting.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "kernel/elementary.h"
#include "pg/field.h"
#include "pg/portable.h"
#include "transform/bytes.h"
#include "transform/category.h"
#include "type/reader.h"

#define TYPE_PARTS (TYPECACHE_EQ_OPR_FINFO | TYPECACHE_HASH_EXTENDED_PROC_FINFO)

typedef struct CknnListed
{
	uint64 hash; /* first, for cknn_keys_compare() */
	Datum value;
	int position;
} CknnListed;

enum
{
	ARG_VALUE,
	ARG_LISTED,
	ARG_NBUCKETS,
	ARG_SEED,
	ARG_HEIGHT,
	ARG_COUNTS_NULL,
	ARG_HASHES_UTF8, /* may be left out */
};

bool
cknn_type_can_be_category(Oid type)
{
	const TypeCacheEntry *entry = lookup_type_cache(type, TYPE_PARTS);

	return OidIsValid(entry->eq_opr) && OidIsValid(entry->hash_extended_proc) &&
		   OidIsValid(get_array_type(type)) && entry->typtype != TYPTYPE_COMPOSITE;
}

uint64
cknn_category_hash(Oid base_type, Oid collation, Datum value)
{
	TypeCacheEntry *type = lookup_type_cache(base_type, TYPE_PARTS);

	return DatumGetUInt64(FunctionCall2Coll(&type->hash_extended_proc_finfo, collation,
											value, Int64GetDatum(0)));
}

/*
 * The hash that the value would have in a database of UTF-8.  A nondeterministic
 * collation hashes a sort key, which is the same in any encoding.
 */
static uint64
hash_utf8(Oid base_type, Oid collation, Datum value)
{
	bool ignores_case = base_type >= FirstGenbkiObjectId; /* as citext does */
	const char *utf8;
	text *string;

	if (GetDatabaseEncoding() == PG_UTF8 || GetDatabaseEncoding() == PG_SQL_ASCII ||
		TypeCategory(base_type) != TYPCATEGORY_STRING ||
		(!ignores_case && !get_collation_isdeterministic(collation)))
		return cknn_category_hash(base_type, collation, value);

	string = cknn_type_to_text(base_type, value);
	utf8 = cknn_to_utf8(ignores_case ? str_tolower(VARDATA_ANY(string),
												   VARSIZE_ANY_EXHDR(string),
												   DEFAULT_COLLATION_OID)
									 : text_to_cstring(string));
	return hash_bytes_extended((const unsigned char *) utf8, (int) strlen(utf8), 0);
}

Oid
cknn_enum_of_array(Oid base_type)
{
	Oid element = get_element_type(base_type);

	return type_is_enum(element) ? element : InvalidOid;
}

int
cknn_keys_compare(const void *a, const void *b)
{
	uint64 left = *(const uint64 *) a;
	uint64 right = *(const uint64 *) b;

	return (left > right) - (left < right);
}

void
cknn_categories_prepare(CknnCategories *categories, Oid collation)
{
	ArrayType *listed = categories->listed;
	TypeCacheEntry *type = lookup_type_cache(ARR_ELEMTYPE(listed), TYPE_PARTS);
	Datum *values;

	if (!cknn_type_can_be_category(type->type_id) || array_contains_nulls(listed) ||
		categories->nbuckets < 1 || categories->nbuckets > CKNN_MAX_BUCKETS ||
		!isfinite(categories->height))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid description of categories"),
			errdetail(
				"They need a hashable type, no NULL in their list, 1 to %d buckets and a finite height.",
				CKNN_MAX_BUCKETS));
	deconstruct_array(listed, type->type_id, type->typlen, type->typbyval,
					  type->typalign, &values, NULL, &categories->nlisted);
	cknn_check_ndims(cknn_categories_width(categories));
	categories->type = type;
	categories->collation = collation;
	categories->by_hash = palloc(sizeof(CknnListed) * categories->nlisted);
	for (int i = 0; i < categories->nlisted; i++)
		categories->by_hash[i] = (CknnListed){
			cknn_category_hash(type->type_id, collation, values[i]), values[i], i};
	qsort(categories->by_hash, categories->nlisted, sizeof(CknnListed),
		  cknn_keys_compare);
}

/* -1 if the value is not listed */
static int
find_listed(const CknnCategories *categories, Datum value, uint64 hash)
{
	const CknnListed *listed = categories->by_hash;
	int low = 0;

	for (int high = categories->nlisted; low < high;)
	{
		int middle = low + (high - low) / 2;

		if (listed[middle].hash < hash)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < categories->nlisted && listed[low].hash == hash; low++)
		if (DatumGetBool(FunctionCall2Coll(&categories->type->eq_opr_finfo,
										   categories->collation, listed[low].value,
										   value)))
			return listed[low].position;
	return -1;
}

/*
 * An enum's label cannot be hashed to a bucket, because it can be renamed and its OID
 * changes in a dump.  So the labels that are not listed take the buckets in turn, in
 * the order in which they were added.
 */
static int
enum_bucket(const CknnCategories *categories, Oid label)
{
	CatCList *labels = SearchSysCacheList1(ENUMTYPOIDNAME,
										   ObjectIdGetDatum(categories->type->type_id));
	int nolder = 0;

	for (int i = 0; i < labels->n_members; i++)
	{
		Oid other = ((Form_pg_enum) GETSTRUCT(&labels->members[i]->tuple))->oid;
		Datum datum = ObjectIdGetDatum(other);

		nolder +=
			other < label && find_listed(categories, datum,
										 cknn_category_hash(categories->type->type_id,
															InvalidOid, datum)) < 0;
	}
	ReleaseSysCacheList(labels);
	return nolder % categories->nbuckets;
}

static int
find_dimension(const CknnCategories *categories, Datum value)
{
	Oid type = categories->type->type_id;
	uint64 hash = cknn_category_hash(type, categories->collation, value);
	int position = find_listed(categories, value, hash);

	if (position >= 0)
		return position;
	if (categories->type->typtype == TYPTYPE_ENUM)
		return categories->nlisted + 1 +
			   enum_bucket(categories, DatumGetObjectId(value));
	if (categories->hashes_utf8)
		hash = hash_utf8(type, categories->collation, value);
	hash += ((uint64) categories->seed - 1) * UINT64CONST(0x9E3779B97F4A7C15);
	return categories->nlisted + 1 + (int) (cknn_mix(hash) % categories->nbuckets);
}

CknnDoubles
cknn_categories_encode(const CknnCategories *categories, NullableDatum value)
{
	int ndims = cknn_categories_width(categories);
	CknnDoubles features = {ndims, palloc0(sizeof(double) * ndims)};
	ArrayIterator labels;

	Assert(!value.isnull || categories->counts_null);
	if (value.isnull || !categories->is_set)
	{
		features.values[value.isnull ? categories->nlisted
									 : find_dimension(categories, value.value)] =
			categories->height;
		return features;
	}
	labels = array_create_iterator(DatumGetArrayTypeP(value.value), 0, NULL);
	while (array_iterate(labels, &value.value, &value.isnull))
		if (!value.isnull)
			features.values[find_dimension(categories, value.value)] =
				categories->height;
	return features;
}

static bool
is_plain_text(Oid type)
{
	return type == TEXTOID || type == VARCHAROID;
}

/* A shard may have text where its foreign table declares varchar, or the reverse. */
static void
check_type(Oid type, Oid listed_type)
{
	if (type != listed_type && !(is_plain_text(type) && is_plain_text(listed_type)))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("value has type %s, but the categories have type %s",
					   format_type_be(type), format_type_be(listed_type)));
}

void
cknn_categories_check_packed_type(Oid type, Oid packed_type)
{
	if (OidIsValid(packed_type))
	{
		cknn_bytes_require(get_typtype(packed_type) != '\0');
		check_type(type, packed_type);
	}
	cknn_bytes_require(cknn_type_can_be_category(type) &&
					   (OidIsValid(packed_type) || type >= FirstGenbkiObjectId));
}

/* The description is nearly always constant, and is then prepared only once. */
static const CknnCategories *
get_categories(FunctionCallInfo fcinfo)
{
	CknnCategories *last = fcinfo->flinfo->fn_extra;
	Node *call = fcinfo->flinfo->fn_expr;
	bool is_constant = true;
	MemoryContext caller;
	Oid type;
	Oid element;

	if (last != NULL)
		return last;
	type = getBaseType(cknn_argument_type(fcinfo, ARG_VALUE));
	element = cknn_enum_of_array(type);
	check_type(OidIsValid(element) ? element : type,
			   ARR_ELEMTYPE(PG_GETARG_ARRAYTYPE_P(ARG_LISTED)));
	for (int i = ARG_LISTED; i < PG_NARGS(); i++)
		is_constant &= IsA(call, FuncExpr) &&
					   IsA(list_nth(castNode(FuncExpr, call)->args, i), Const);

	caller = MemoryContextSwitchTo(is_constant ? fcinfo->flinfo->fn_mcxt
											   : CurrentMemoryContext);
	last = palloc(sizeof(CknnCategories));
	*last = (CknnCategories){PG_GETARG_ARRAYTYPE_P_COPY(ARG_LISTED),
							 PG_GETARG_INT32(ARG_NBUCKETS),
							 PG_GETARG_INT32(ARG_SEED),
							 PG_GETARG_FLOAT8(ARG_HEIGHT),
							 PG_GETARG_BOOL(ARG_COUNTS_NULL),
							 PG_NARGS() > ARG_HASHES_UTF8 &&
								 PG_GETARG_BOOL(ARG_HASHES_UTF8),
							 OidIsValid(element)};
	cknn_categories_prepare(last, PG_GET_COLLATION());
	MemoryContextSwitchTo(caller);
	if (is_constant)
		fcinfo->flinfo->fn_extra = last;
	return last;
}

PG_FUNCTION_INFO_V1(cknn_category);
Datum
cknn_category(PG_FUNCTION_ARGS)
{
	for (int i = ARG_LISTED; i < PG_NARGS(); i++)
		if (PG_ARGISNULL(i))
			PG_RETURN_NULL();
	if (PG_ARGISNULL(ARG_VALUE) && !PG_GETARG_BOOL(ARG_COUNTS_NULL))
		PG_RETURN_NULL();
	PG_RETURN_ARRAYTYPE_P(cknn_doubles_to_array(
		cknn_categories_encode(get_categories(fcinfo), fcinfo->args[ARG_VALUE])));
}

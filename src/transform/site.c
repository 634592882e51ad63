/*
 * site.c
 *		Finding the pipeline for a site, in the cache or where it is kept, and the SQL
 *		functions that apply one which a holder or a fit's table keeps.
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "miscadmin.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/regproc.h"

#include "transform/fit_table.h"
#include "transform/holder.h"
#include "transform/site.h"

/* Limits on the entries that no site is using.  Most that are sent are variants. */
#define IDLE_NBYTES ((Size) 64 * 1024 * 1024)
#define MAX_IDLE 256
#define MAX_IDLE_SENT 8

typedef enum Origin
{
	FROM_TABLE,
	FROM_HOLDER,
	FROM_CALL,
} Origin;

typedef struct Key
{
	Origin origin;
	Oid source;	   /* the table or holder */
	CknnHash hash; /* of which a table or holder needs only the digest */
} Key;

typedef struct CknnUnpacked
{
	dlist_node node;
	MemoryContext context;
	int npins;
	bool is_valid;
	Key key;
	CknnPipeline pipeline;
} CknnUnpacked;

/* Most recently used first */
static dlist_head cache = DLIST_STATIC_INIT(cache);

/* A table that is truncated has lost its fits, for this backend as for others. */
static void
invalidate(Datum arg, Oid relid)
{
	dlist_iter iter;

	dlist_foreach(iter, &cache)
	{
		CknnUnpacked *entry = dlist_container(CknnUnpacked, node, iter.cur);

		if (entry->key.origin == FROM_TABLE &&
			(relid == InvalidOid || relid == entry->key.source))
			entry->is_valid = false;
	}
}

void
cknn_site_cache_init(void)
{
	CacheRegisterRelcacheCallback(invalidate, (Datum) 0);
}

static void
make_room(void)
{
	dlist_mutable_iter iter;
	Size nbytes = 0;
	int count = 0;
	int nsent = 0;

	dlist_foreach_modify(iter, &cache)
	{
		CknnUnpacked *entry = dlist_container(CknnUnpacked, node, iter.cur);

		if (entry->npins > 0)
			continue;
		nbytes += MemoryContextMemAllocated(entry->context, true);
		if (entry->is_valid && nbytes <= IDLE_NBYTES && ++count <= MAX_IDLE &&
			(entry->key.origin != FROM_CALL || ++nsent <= MAX_IDLE_SENT))
			continue;
		dlist_delete(&entry->node);
		MemoryContextDelete(entry->context);
	}
}

/* The cells must match: categories depend on a column's type and collation. */
static bool
suits(const CknnUnpacked *entry, const Key *key, const CknnCells *cells)
{
	bool is_same = entry->is_valid && entry->key.origin == key->origin &&
				   entry->key.source == key->source &&
				   cknn_digest_equal(&entry->key.hash.digest, &key->hash.digest) &&
				   list_length(entry->pipeline.features) == cells->count;

	for (int i = 0; is_same && i < cells->count; i++)
	{
		const CknnColumn *column = list_nth(entry->pipeline.features, i);

		is_same = column->type == cells->each[i].type &&
				  column->collation == cells->each[i].collation;
	}
	return is_same;
}

static void
release(void *arg)
{
	CknnSite *site = arg;

	if (site->entry != NULL)
		site->entry->npins--;
	site->entry = NULL;
	site->pipeline = NULL;
}

static void
use(CknnSite *site, CknnUnpacked *entry)
{
	entry->npins++;
	site->entry = entry;
	site->pipeline = &entry->pipeline;
	site->hash = entry->key.hash;
	site->input.has_changed = false;
}

static bool
find(CknnSite *site, const Key *key, const pg_uuid_t *proof)
{
	dlist_iter iter;

	release(site);
	dlist_foreach(iter, &cache)
	{
		CknnUnpacked *entry = dlist_container(CknnUnpacked, node, iter.cur);

		if (suits(entry, key, &site->input.cells) &&
			(proof == NULL || cknn_digest_equal(&entry->key.hash.proof, proof)))
		{
			dlist_move_head(&cache, &entry->node);
			use(site, entry);
			return true;
		}
	}
	return false;
}

/*
 * bytes may be NULL.  The new context is a child of the caller's until the entry is
 * complete, so that an error frees it.
 */
static void
enter(CknnSite *site, const Key *key, bytea *bytes)
{
	const CknnCells *cells = &site->input.cells;
	List *columns = NIL;
	MemoryContext caller;
	CknnUnpacked *entry;

	if (bytes == NULL)
	{
		site->input.has_changed = false;
		return;
	}
	for (int i = 0; i < cells->count; i++)
	{
		CknnColumn *column = palloc(sizeof(CknnColumn));

		*column = (CknnColumn){.type = cells->each[i].type,
							   .typmod = -1,
							   .collation = cells->each[i].collation};
		columns = lappend(columns, column);
	}
	make_room();

	caller = MemoryContextSwitchTo(AllocSetContextCreate(
		CurrentMemoryContext, "cknn pipeline", ALLOCSET_SMALL_SIZES));
	entry = palloc(sizeof(CknnUnpacked));
	*entry = (CknnUnpacked){.is_valid = true,
							.key = *key,
							.pipeline = cknn_pipeline_unpack(bytes, columns, NULL)};
	entry->context = MemoryContextSwitchTo(caller);
	MemoryContextSetParent(entry->context, TopMemoryContext);
	dlist_push_head(&cache, &entry->node);
	use(site, entry);
}

CknnSite *
cknn_site_create(MemoryContext context)
{
	CknnSite *site = MemoryContextAllocZero(context, sizeof(CknnSite));

	cknn_input_init(&site->input, context);
	site->input.has_changed = true;
	site->on_reset = (MemoryContextCallback){.func = release, .arg = site};
	MemoryContextRegisterResetCallback(context, &site->on_reset);
	return site;
}

void
cknn_site_open_fit(CknnSite *site, const pg_uuid_t *proof)
{
	const CknnFitName *fit = &site->input.fit;
	Key key = {FROM_TABLE, fit->table, {fit->digest}};
	bytea *bytes;

	if (find(site, &key, proof))
		return;
	bytes = cknn_fit_table_read(fit->table, &fit->digest, &key.hash);
	enter(site, &key,
		  proof == NULL || cknn_digest_equal(&key.hash.proof, proof) ? bytes : NULL);
	if (bytes != NULL)
		pfree(bytes);
}

/* An entry is keyed by its bytes' true hash, so no caller can plant a false one. */
void
cknn_site_open_sent(CknnSite *site, const CknnHash *hash, bytea *bytes)
{
	Key key = {FROM_CALL, InvalidOid, *hash};

	if (find(site, &key, &hash->proof))
		return;

	/* Receive functions write to their input, which here may be in a shared buffer. */
	if (bytes != NULL)
	{
		bytes = DatumGetByteaPCopy(PointerGetDatum(bytes));
		key.hash = cknn_hash_bytes(bytes);
	}
	enter(site, &key, bytes);
}

bool
cknn_fit_has_hash(Oid table, const CknnHash *hash)
{
	CknnHash found;
	dlist_iter iter;

	dlist_foreach(iter, &cache)
	{
		const CknnUnpacked *entry = dlist_container(CknnUnpacked, node, iter.cur);

		if (entry->is_valid && entry->key.origin == FROM_TABLE &&
			entry->key.source == table &&
			memcmp(&entry->key.hash, hash, sizeof(CknnHash)) == 0)
			return true;
	}
	return cknn_fit_table_read(table, &hash->digest, &found) != NULL &&
		   cknn_digest_equal(&found.proof, &hash->proof);
}

void
cknn_site_reject_lost_fit(const CknnSite *site)
{
	const char *name = get_rel_name(site->input.fit.table);

	if (cknn_digest_is_nil(&site->input.fit.digest))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("a model has no search vectors until it is trained"),
				errhint("Run cknn_train() with the option replace."));
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("a model's fit is missing from table \"%s\", or is damaged",
				   name != NULL ? name : "?"),
			errhint("Restore that table's rows, or train the model again."));
}

void
cknn_site_require_fit(CknnSite *site)
{
	if (!cknn_fit_is_allowed(&site->input.fit, GetUserId(), InvalidOid))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied to apply a model's fit"),
			errdetail(
				"That takes SELECT on the model, whose owner must be able to read the fit's table."));
	cknn_site_open_fit(site, NULL);
	if (site->pipeline == NULL)
		cknn_site_reject_lost_fit(site);
	site->role = GetUserId();
}

/* The site that a function keeps in fn_extra */
static CknnSite *
site_of(FunctionCallInfo fcinfo)
{
	if (fcinfo->flinfo->fn_extra == NULL)
		fcinfo->flinfo->fn_extra = cknn_site_create(fcinfo->flinfo->fn_mcxt);
	return fcinfo->flinfo->fn_extra;
}

static Datum
return_vector(FunctionCallInfo fcinfo, CknnSite *site)
{
	CknnVector *vector = cknn_pipeline_require(site->pipeline, &site->input.cells);

	if (vector == NULL)
		PG_RETURN_NULL();
	PG_RETURN_POINTER(vector);
}

PG_FUNCTION_INFO_V1(cknn_held_vector);
Datum
cknn_held_vector(PG_FUNCTION_ARGS)
{
	CknnSite *site = site_of(fcinfo);
	const pg_uuid_t *digest = PG_GETARG_UUID_P(1);

	cknn_input_from_record(&site->input, PG_GETARG_HEAPTUPLEHEADER(2));
	if (site->input.has_changed || site->pipeline == NULL ||
		!cknn_digest_equal(&site->hash.digest, digest))
	{
		Key key = {FROM_HOLDER, PG_GETARG_OID(0), {*digest}};

		if (!find(site, &key, NULL))
			enter(site, &key, cknn_holder_read(key.source, digest));
	}
	if (site->pipeline == NULL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("function %s does not hold the numbers that these vectors need",
				   format_procedure(PG_GETARG_OID(0))),
			errhint("Restore its body, or drop the columns and indexes that use it."));

	return return_vector(fcinfo, site);
}

/* PL/pgSQL keeps fn_extra for a whole transaction, in which the role may change. */
static CknnSite *
open_fit(FunctionCallInfo fcinfo)
{
	CknnSite *site = site_of(fcinfo);

	cknn_input_from_pack(&site->input, PG_GETARG_DATUM(0));
	if (site->input.has_changed || site->pipeline == NULL || site->role != GetUserId())
		cknn_site_require_fit(site);
	return site;
}

PG_FUNCTION_INFO_V1(cknn_fit_features);
Datum
cknn_fit_features(PG_FUNCTION_ARGS)
{
	CknnSite *site = open_fit(fcinfo);

	return cknn_return_doubles(
		fcinfo, cknn_pipeline_encode(site->pipeline, &site->input.cells));
}

PG_FUNCTION_INFO_V1(cknn_fit_vector);
Datum
cknn_fit_vector(PG_FUNCTION_ARGS)
{
	return return_vector(fcinfo, open_fit(fcinfo));
}

static Datum
measure(FunctionCallInfo fcinfo, PGFunction distance)
{
	Datum vector = cknn_fit_vector(fcinfo);

	return fcinfo->isnull ? (Datum) 0
						  : DirectFunctionCall2(distance, vector, PG_GETARG_DATUM(1));
}

PG_FUNCTION_INFO_V1(cknn_input_euclidean);
Datum
cknn_input_euclidean(PG_FUNCTION_ARGS)
{
	return measure(fcinfo, cknn_euclidean_distance);
}

PG_FUNCTION_INFO_V1(cknn_input_cosine);
Datum
cknn_input_cosine(PG_FUNCTION_ARGS)
{
	return measure(fcinfo, cknn_cosine_distance);
}

/*
 * holder.c
 *		Creating, reading and dropping the functions that hold published numbers.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_proc.h"
#include "commands/extension.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "pg/command.h"
#include "transform/holder.h"

#define NAME_PREFIX "cknn_numbers_"

/* A body is this, then base64, then a quote. */
#define BODY_START "SELECT '"
#define BASE64_CHARACTERS                                                              \
	"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/\r\n"

/* This avoids the catalog cache, which would keep a copy for the connection's life. */
static text *
read_body(Oid function)
{
	Relation functions = table_open(ProcedureRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	text *body = NULL;
	bool is_null;

	ScanKeyInit(&key, Anum_pg_proc_oid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(function));
	scan = systable_beginscan(functions, ProcedureOidIndexId, true, NULL, 1, &key);
	tuple = systable_getnext(scan);
	if (HeapTupleIsValid(tuple))
		body = DatumGetTextPCopy(heap_getattr(tuple, Anum_pg_proc_prosrc,
											  RelationGetDescr(functions), &is_null));
	systable_endscan(scan);
	table_close(functions, AccessShareLock);
	return body;
}

/*
 * Cuts a holder's body down to its base64, in place.  Returns false for any other body,
 * and for one that would not decode.
 */
static bool
cut_to_base64(text *body)
{
	char *end = (char *) body + VARSIZE(body) - 1;
	char *start = VARDATA(body) + strlen(BODY_START);
	const char *c;
	int ndigits = 0;

	if (start > end || memcmp(VARDATA(body), BODY_START, strlen(BODY_START)) != 0 ||
		*end != '\'')
		return false;
	*end = '\0';
	c = start + strspn(start, BASE64_CHARACTERS);
	for (const char *digit = start; digit < c; digit++)
		ndigits += *digit != '\r' && *digit != '\n';
	for (; *c == '=' && ndigits % 4 >= 2; c++)
		ndigits++;
	if (ndigits % 4 != 0 || c + strspn(c, "\r\n") != end)
		return false;
	memmove(VARDATA(body), start, end - start);
	SET_VARSIZE(body, VARHDRSZ + (end - start));
	return true;
}

bytea *
cknn_holder_read(Oid holder, const pg_uuid_t *digest)
{
	text *body = read_body(holder);
	bytea *bytes;
	CknnHash hash;

	if (body == NULL || !cut_to_base64(body))
		return NULL;
	bytes = DatumGetByteaP(DirectFunctionCall2(binary_decode, PointerGetDatum(body),
											   CStringGetTextDatum("base64")));
	pfree(body);
	hash = cknn_hash_bytes(bytes);
	return cknn_digest_equal(&hash.digest, digest) ? bytes : NULL;
}

static Oid
find_function(Oid schema, const char *name)
{
	return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
						   PointerGetDatum(buildoidvector(NULL, 0)),
						   ObjectIdGetDatum(schema));
}

/* An earlier model of the same name may have left its holder for an index to use. */
static bool
can_reuse(Oid holder, const pg_uuid_t *digest)
{
	/* The lock keeps it from being dropped until we have recorded our dependency. */
	LockDatabaseObject(ProcedureRelationId, holder, 0, AccessExclusiveLock);
	return GetSysCacheOid1(PROCOID, Anum_pg_proc_proowner, ObjectIdGetDatum(holder)) ==
			   GetUserId() &&
		   cknn_holder_read(holder, digest) != NULL;
}

static void
execute(void *sql)
{
	cknn_execute(sql, false);
}

static Oid
create(Oid schema, const char *name, const bytea *bytes)
{
	Datum base64 = DirectFunctionCall2(binary_encode, PointerGetDatum(bytes),
									   CStringGetTextDatum("base64"));
	char *sql = psprintf(
		"CREATE FUNCTION %s() RETURNS pg_catalog.text LANGUAGE sql AS $$%s%s'$$",
		quote_qualified_identifier(get_namespace_name_or_temp(schema), name),
		BODY_START, TextDatumGetCString(base64));
	ErrorData *error = cknn_attempt(execute, sql);
	Oid holder;

	/* An event trigger that forbids functions is likely to use RAISE EXCEPTION. */
	if (error != NULL && (error->sqlerrcode == ERRCODE_INSUFFICIENT_PRIVILEGE ||
						  error->sqlerrcode == ERRCODE_RAISE_EXCEPTION))
		return InvalidOid;
	if (error != NULL)
		ReThrowError(error);
	holder = find_function(schema, name);

	/*
	 * This is ALTER FUNCTION ... DEPENDS ON EXTENSION, but without that command's lock
	 * on the extension, which would block all other callers.
	 */
	recordDependencyOn(
		&(ObjectAddress){ProcedureRelationId, holder},
		&(ObjectAddress){ExtensionRelationId, get_extension_oid("cknn", false)},
		DEPENDENCY_AUTO_EXTENSION);
	CommandCounterIncrement();
	return holder;
}

/*
 * The name comes from the model's name and numbers.  So a migration gives the same
 * schema in every database, and two models with equal numbers, created at once, do not
 * contend for one name.
 */
Oid
cknn_holder_provide(Oid schema, const char *model_name, const bytea *bytes)
{
	pg_uuid_t digest = cknn_hash_bytes(bytes).digest;
	char *key = psprintf("%s %s", model_name, cknn_digest_print(&digest));

	for (uint64 attempt = 0;; attempt++)
	{
		char *name =
			psprintf(NAME_PREFIX "%016llx",
					 (unsigned long long) hash_bytes_extended(
						 (const unsigned char *) key, (int) strlen(key), attempt));
		Oid holder = find_function(schema, name);

		if (!OidIsValid(holder))
			return create(schema, name, bytes);
		if (can_reuse(holder, &digest))
			return holder;
	}
}

/* Renaming a holder, or adding it to an extension, makes it the user's to drop. */
static bool
is_holder(Oid function)
{
	const char *name = get_func_name(function);

	return name != NULL && strncmp(name, NAME_PREFIX, strlen(NAME_PREFIX)) == 0 &&
		   !OidIsValid(getExtensionOfObject(ProcedureRelationId, function));
}

/* One that is locked is about to get a user, or is another transaction's to drop. */
void
cknn_holders_drop_unused(const List *schemas)
{
	ListCell *cell;

	foreach(cell,
			cknn_dependents(ExtensionRelationId, get_extension_oid("cknn", false), 0))
	{
		Form_pg_depend dependent = lfirst(cell);
		ObjectAddress holder = {ProcedureRelationId, dependent->objid};
		LOCKTAG tag;

		if (dependent->classid != ProcedureRelationId ||
			dependent->deptype != DEPENDENCY_AUTO_EXTENSION ||
			!list_member_oid(schemas, get_func_namespace(holder.objectId)) ||
			cknn_dependents(ProcedureRelationId, holder.objectId, 0) != NIL)
			continue;
		SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ProcedureRelationId, holder.objectId, 0);
		if (LockAcquire(&tag, AccessExclusiveLock, false, true) ==
			LOCKACQUIRE_NOT_AVAIL)
			continue;
		AcceptInvalidationMessages();
		if (is_holder(holder.objectId) &&
			cknn_dependents(ProcedureRelationId, holder.objectId, 0) == NIL)
			performDeletion(&holder, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	}
	CommandCounterIncrement();
}

/* The script of 0.2.0 makes this an event trigger, and the next script drops it. */
PG_FUNCTION_INFO_V1(cknn_drop_unused_numbers);
Datum
cknn_drop_unused_numbers(PG_FUNCTION_ARGS)
{
	PG_RETURN_VOID();
}

/*
 * command.c
 *		Running commands, such as CREATE VIEW, with the caller's privileges.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/catalog.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "pg/command.h"
#include "pg/compat.h"
#include "pg/guc.h"
#include "shard/shard.h"

char *
cknn_execute_scalar(const char *sql)
{
	MemoryContext caller = CurrentMemoryContext;
	char *value = NULL;
	int status;

	SPI_connect();
	status = SPI_execute(sql, false, 0);
	if (status < 0)
		elog(ERROR, "SPI_execute failed: %s", SPI_result_code_string(status));
	if (SPI_tuptable != NULL && SPI_processed > 0)
		value = SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1);
	if (value != NULL)
		value = MemoryContextStrdup(caller, value);
	SPI_finish();
	return value;
}

void
cknn_execute(const char *sql, bool on_shards)
{
	int nest_level;

	if (sql == NULL)
		return;
	nest_level = NewGUCNestLevel();
	cknn_shard_prepare_session(on_shards);
	(void) cknn_execute_scalar(sql);
	AtEOXact_GUC(true, nest_level);
}

char *
cknn_gather_commands(const char *query)
{
	return cknn_execute_scalar(psprintf(
		"SELECT pg_catalog.string_agg(command, ';') FROM (%s) commands (command)",
		query));
}

char *
cknn_place_relation(RangeVar *name, bool (*is_same_kind)(Oid relid), const char *remedy)
{
	Oid existing;
	Oid schema = RangeVarGetAndCheckCreationNamespace(name, NoLock, &existing);
	Oid type;

	if (OidIsValid(existing))
		ereport(
			ERROR, errcode(ERRCODE_DUPLICATE_TABLE),
			errmsg("relation \"%s\" already exists", name->relname),
			is_same_kind(existing)
				? errhint("Choose another name, or remove the old one with %s.", remedy)
				: errhint(
					  "Choose a name that no table, view or index in the schema has."));

	/* A relation has a type of its name.  The server would rename an array type. */
	type = GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid,
						   CStringGetDatum(name->relname), ObjectIdGetDatum(schema));
	if (OidIsValid(type) && !type_is_array(type))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("type \"%s\" already exists", name->relname),
				errhint("Choose another name."));
	if ((IsCatalogNamespace(schema) || IsToastNamespace(schema)) &&
		!allowSystemTableMods)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_SCHEMA, get_namespace_name(schema));
	name->schemaname = get_namespace_name_or_temp(schema);
	return quote_qualified_identifier(name->schemaname, name->relname);
}

void
cknn_require_creation(Oid schema)
{
	if (cknn_schema_aclcheck(schema, GetUserId(), ACL_CREATE) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_SCHEMA, get_namespace_name(schema));
}

void
cknn_require_ownership(Oid relid)
{
	if (!cknn_owns_relation(relid, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(get_rel_relkind(relid)),
					   get_rel_name(relid));
}

void
cknn_push_snapshot(Snapshot snapshot)
{
	PushCopiedSnapshot(snapshot);
	UpdateActiveSnapshotCommandId();
}

ErrorData *
cknn_subtransaction(void (*action)(void *arg), void *arg, const bool *keep)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		action(arg);
		if (*keep)
			ReleaseCurrentSubTransaction();
		else
			RollbackAndReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	return error;
}

ErrorData *
cknn_attempt(void (*action)(void *arg), void *arg)
{
	return cknn_subtransaction(action, arg, &(bool){true});
}

ErrorData *
cknn_peek(void (*action)(void *arg), void *arg)
{
	ErrorData *error = cknn_subtransaction(action, arg, &(bool){false});
	int category = error == NULL ? 0 : ERRCODE_TO_CATEGORY(error->sqlerrcode);

	if (error != NULL && (category == ERRCODE_OPERATOR_INTERVENTION ||
						  category == ERRCODE_TRANSACTION_ROLLBACK ||
						  error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE))
		ReThrowError(error);
	return error;
}

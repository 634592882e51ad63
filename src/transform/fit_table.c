/*
 * fit_table.c
 *		The private table that keeps a model's fit, and who may use what is in it.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/relation.h"
#include "access/tableam.h"
#include "access/xlog.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_publication.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "executor/spi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "rewrite/rewriteHandler.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "pg/command.h"
#include "pg/names.h"
#include "shard/shard.h"
#include "transform/fit_table.h"

/* A row of this size is not TOASTed, since reading TOAST would need a snapshot. */
#define CHUNK_NBYTES (BLCKSZ / 4 - 148)

/* A table's name takes this much of its model's, leaving room for a shard number. */
#define STEM_NBYTES 40

enum
{
	COLUMN_DIGEST,
	COLUMN_CHUNK,
	COLUMN_BYTES,
	NCOLUMNS,
};

typedef struct Chunk
{
	int32 number;
	bytea *bytes;
} Chunk;

/* The model that last allowed a fit is tried first, to save reading pg_depend. */
static Oid last_table = InvalidOid;
static Oid last_view = InvalidOid;

static bool
has_right_form(Relation rel)
{
	static const Oid types[NCOLUMNS] = {UUIDOID, INT4OID, BYTEAOID};
	bool is_right = rel->rd_rel->relkind == RELKIND_RELATION &&
					rel->rd_tableam == GetHeapamTableAmRoutine() &&
					!RELATION_IS_OTHER_TEMP(rel) &&
					RelationGetNumberOfAttributes(rel) >= NCOLUMNS;

	for (int i = 0; is_right && i < NCOLUMNS; i++)
		is_right = TupleDescAttr(RelationGetDescr(rel), i)->atttypid == types[i];
	return is_right;
}

bool
cknn_is_fit_table(Oid table)
{
	Relation rel = try_relation_open(table, AccessShareLock);
	bool is_right = rel != NULL && has_right_form(rel) &&
					get_attnum(table, "digest") == COLUMN_DIGEST + 1 &&
					get_attnum(table, "chunk") == COLUMN_CHUNK + 1 &&
					get_attnum(table, "bytes") == COLUMN_BYTES + 1;

	if (rel != NULL)
		relation_close(rel, AccessShareLock);
	return is_right;
}

/*
 * The table is scanned directly, so that no policy or rule runs.  A dirty snapshot also
 * sees what another connection of the same distributed transaction has written.
 */
static List *
read_chunks(Relation rel, const pg_uuid_t *digest)
{
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	SnapshotData dirty = {0};
	TableScanDesc scan;
	List *chunks = NIL;

	InitDirtySnapshot(dirty);
	scan = table_beginscan(rel, &dirty, 0, NULL);
	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		const Datum *values = slot->tts_values;
		Chunk *chunk;

		CHECK_FOR_INTERRUPTS();
		slot_getsomeattrs(slot, NCOLUMNS);
		if (memchr(slot->tts_isnull, true, NCOLUMNS) != NULL ||
			!cknn_digest_equal(DatumGetUUIDP(values[COLUMN_DIGEST]), digest) ||
			VARATT_IS_EXTERNAL(DatumGetPointer(values[COLUMN_BYTES])))
			continue;
		chunk = palloc(sizeof(Chunk));
		*chunk = (Chunk){DatumGetInt32(values[COLUMN_CHUNK]),
						 DatumGetByteaPCopy(values[COLUMN_BYTES])};
		chunks = lappend(chunks, chunk);
	}
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	return chunks;
}

static int
compare_chunks(const ListCell *a, const ListCell *b)
{
	int32 left = ((Chunk *) lfirst(a))->number;
	int32 right = ((Chunk *) lfirst(b))->number;

	return (left > right) - (left < right);
}

bytea *
cknn_fit_table_read(Oid table, const pg_uuid_t *digest, CknnHash *hash)
{
	Relation rel = try_relation_open(cknn_shard_local_copy(table), AccessShareLock);
	List *chunks;
	bytea *bytes;
	Size nbytes = VARHDRSZ;
	ListCell *cell;

	if (rel == NULL)
		return NULL;
	chunks = has_right_form(rel) && (RelationIsPermanent(rel) || !RecoveryInProgress())
				 ? read_chunks(rel, digest)
				 : NIL;
	relation_close(rel, AccessShareLock);

	/* A row that is being written again is seen twice. */
	list_sort(chunks, compare_chunks);
	foreach(cell, chunks)
		if (foreach_current_index(cell) > 0 && compare_chunks(cell - 1, cell) == 0)
			chunks = foreach_delete_current(chunks, cell);
		else
			nbytes += VARSIZE(((Chunk *) lfirst(cell))->bytes) - VARHDRSZ;
	if (chunks == NIL || !AllocSizeIsValid(nbytes))
		return NULL;
	bytes = palloc(nbytes);
	SET_VARSIZE(bytes, VARHDRSZ);
	foreach(cell, chunks)
	{
		bytea *part = ((Chunk *) lfirst(cell))->bytes;

		memcpy((char *) bytes + VARSIZE(bytes), VARDATA(part),
			   VARSIZE(part) - VARHDRSZ);
		SET_VARSIZE(bytes, VARSIZE(bytes) + VARSIZE(part) - VARHDRSZ);
		pfree(part);
	}
	list_free_deep(chunks);

	*hash = cknn_hash_bytes(bytes);
	return cknn_digest_equal(&hash->digest, digest) ? bytes : NULL;
}

bool
cknn_fit_table_is_readable(Oid table, Oid role)
{
	bool is_missing = false;

	return pg_class_aclcheck_ext(table, role, ACL_SELECT, &is_missing) == ACLCHECK_OK &&
		   check_enable_rls(table, role, true) != RLS_ENABLED;
}

/* The value of the view's column, if it is a constant of this type; else 0 */
static Datum
find_constant(Query *view_query, const char *name, Oid type)
{
	ListCell *cell;

	foreach(cell, view_query->targetList)
	{
		const TargetEntry *entry = lfirst(cell);
		const Const *constant = (Const *) entry->expr;

		if (entry->resname != NULL && strcmp(entry->resname, name) == 0 &&
			IsA(constant, Const) && constant->consttype == type &&
			!constant->constisnull)
			return constant->constvalue;
	}
	return 0;
}

Oid
cknn_fit_table_of(Query *view_query)
{
	return DatumGetObjectId(find_constant(view_query, "fit", REGCLASSOID));
}

List *
cknn_fit_table_users(Oid table)
{
	List *views = cknn_dependent_views(table);
	ListCell *cell;

	foreach(cell, views)
	{
		Oid owner = cknn_relation_owner(lfirst_oid(cell));

		if (!OidIsValid(owner) || !cknn_fit_table_is_readable(table, owner))
			views = foreach_delete_current(views, cell);
	}
	return views;
}

/* The table may also hold an earlier model's fit, which this one does not grant. */
static bool
has_fit(Query *view_query, const CknnFitName *fit)
{
	Datum settings = find_constant(view_query, "settings", JSONBOID);
	JsonbValue *digest =
		settings != 0 ? cknn_json_member(&DatumGetJsonbP(settings)->root, "pipeline")
					  : NULL;

	return cknn_fit_table_of(view_query) == fit->table && digest != NULL &&
		   digest->type == jbvString &&
		   strcmp(cknn_json_text(digest), cknn_digest_print(&fit->digest)) == 0;
}

static bool
has_source(Query *view_query, Oid heap)
{
	List *tables = lappend_oid(
		get_rel_relispartition(heap) ? get_partition_ancestors(heap) : NIL, heap);
	ListCell *cell;

	foreach(cell, view_query->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_RELATION && list_member_oid(tables, entry->relid))
			return true;
	}
	return false;
}

/*
 * Anyone can write a view that names the table, so it is the view's owner who counts.
 * The owner of a model's source can read the rows that the fit was learned from.
 */
static bool
model_allows(Oid view, const CknnFitName *fit, Oid role, Oid heap)
{
	Oid owner = cknn_relation_owner(view);
	Relation rel = OidIsValid(owner) && cknn_fit_table_is_readable(fit->table, owner)
					   ? try_relation_open(view, AccessShareLock)
					   : NULL;
	AttrNumber target = get_attnum(view, "target");
	bool allows;

	if (rel == NULL)
		return false;
	allows = rel->rd_rel->relkind == RELKIND_VIEW && target != InvalidAttrNumber &&
			 has_fit(get_view_query(rel), fit) &&
			 (pg_class_aclcheck(view, role, ACL_SELECT) == ACLCHECK_OK ||
			  pg_attribute_aclcheck(view, target, role, ACL_SELECT) == ACLCHECK_OK ||
			  (OidIsValid(heap) && has_source(get_view_query(rel), heap)));
	relation_close(rel, AccessShareLock);
	return allows;
}

bool
cknn_fit_is_allowed(const CknnFitName *fit, Oid role, Oid heap)
{
	ListCell *cell;

	if (cknn_fit_table_is_readable(fit->table, role) ||
		(fit->table == last_table && model_allows(last_view, fit, role, heap)))
		return true;
	foreach(cell, cknn_dependent_views(fit->table))
		if (model_allows(lfirst_oid(cell), fit, role, heap))
		{
			last_table = fit->table;
			last_view = lfirst_oid(cell);
			return true;
		}
	return false;
}

bool
cknn_fit_table_is_published(Oid table)
{
	Relation rel = relation_open(table, AccessShareLock);
	PublicationDesc publication;

	RelationBuildPublicationDesc(rel, &publication);
	relation_close(rel, NoLock);
	return publication.pubactions.pubinsert;
}

static bool
can_take_over(Oid table, Oid owner)
{
	if (cknn_relation_owner(table) != owner || !cknn_is_fit_table(table))
		return false;
	LockRelationOid(table, ShareRowExclusiveLock);
	return cknn_dependent_views(table) == NIL;
}

static Oid
create(Oid schema, const char *name, Oid owner)
{
	const char *sql =
		quote_qualified_identifier(get_namespace_name_or_temp(schema), name);
	const char *command = psprintf(
		"CREATE TABLE %s (digest pg_catalog.uuid, chunk integer, bytes pg_catalog.bytea NOT NULL, PRIMARY KEY (digest, chunk)) USING heap",
		sql);
	Oid table;

	cknn_execute(command, false);
	if (owner != GetUserId())
		cknn_execute(psprintf("ALTER TABLE %s OWNER TO %s", sql,
							  quote_identifier(GetUserNameFromId(owner, false))),
					 false);

	table = get_relname_relid(name, schema);
	if (cknn_fit_table_is_published(table))
		ereport(
			WARNING,
			errmsg("new table \"%s\", which keeps a model's fit, is published", name),
			errdetail(
				"A subscription that gets it halts until the subscriber has the table."),
			errhint(
				"On each subscriber, run %s, and then ALTER SUBSCRIPTION ... REFRESH PUBLICATION.",
				command));
	return table;
}

char *
cknn_fit_table_choose_name(Oid schema, const char *model_name, Oid heir)
{
	char *stem = pnstrdup(
		model_name, pg_mbcliplen(model_name, (int) strlen(model_name), STEM_NBYTES));

	for (int n = 1;; n++)
	{
		char *name = makeObjectName(stem, NULL, n == 1 ? "fit" : psprintf("fit%d", n));
		Oid existing = get_relname_relid(name, schema);

		if (OidIsValid(existing)
				? can_take_over(existing, heir)
				: !SearchSysCacheExists2(TYPENAMENSP, CStringGetDatum(name),
										 ObjectIdGetDatum(schema)))
			return name;
	}
}

static void
revoke_all(Oid table)
{
	cknn_execute(
		cknn_gather_commands(psprintf(
			"SELECT DISTINCT pg_catalog.format('REVOKE ALL ON %%s FROM %%s CASCADE', c.oid::pg_catalog.regclass, "
			"CASE WHEN a.grantee OPERATOR(pg_catalog.=) 0 THEN 'PUBLIC' ELSE a.grantee::pg_catalog.regrole::pg_catalog.text END) "
			"FROM pg_catalog.pg_class c JOIN pg_catalog.pg_attribute t ON t.attrelid OPERATOR(pg_catalog.=) c.oid, "
			"pg_catalog.aclexplode(NULLIF(pg_catalog.array_cat(c.relacl, t.attacl), '{}')) a "
			"WHERE c.oid OPERATOR(pg_catalog.=) '%u' AND a.grantee OPERATOR(pg_catalog.<>) c.relowner",
			table)),
		true);
}

Oid
cknn_fit_table_provide(Oid schema, const char *model_name, Oid owner)
{
	char *name = cknn_fit_table_choose_name(schema, model_name, owner);
	Oid table = get_relname_relid(name, schema);

	/* Another role may have taken a free name meanwhile. */
	if (!can_take_over(table, owner))
		table = create(schema, name, owner);

	/*
	 * Default privileges may have given grants, or someone may have on the old table.
	 */
	revoke_all(table);
	return table;
}

/* The commands that would give one table's grants to another */
static char *
grants_sql(Oid from, Oid to)
{
	return cknn_gather_commands(psprintf(
		"SELECT pg_catalog.format('GRANT %%s %%s ON %%s TO %%s%%s', a.privilege_type, t.columns, '%u'::pg_catalog.regclass, "
		"CASE WHEN a.grantee OPERATOR(pg_catalog.=) 0 THEN 'PUBLIC' ELSE a.grantee::pg_catalog.regrole::pg_catalog.text END, "
		"CASE WHEN a.is_grantable THEN ' WITH GRANT OPTION' END) "
		"FROM pg_catalog.pg_class c, LATERAL (SELECT '', c.relacl UNION ALL "
		"SELECT pg_catalog.format('(%%I)', attname), attacl FROM pg_catalog.pg_attribute "
		"WHERE attrelid OPERATOR(pg_catalog.=) c.oid AND attnum OPERATOR(pg_catalog.<=) %d) t (columns, acl), "
		"pg_catalog.aclexplode(t.acl) a "
		"WHERE c.oid OPERATOR(pg_catalog.=) '%u' AND a.grantee OPERATOR(pg_catalog.<>) c.relowner",
		to, NCOLUMNS, from));
}

void
cknn_fit_tables_swap_grants(Oid a, Oid b)
{
	char *for_a = grants_sql(b, a);
	char *for_b = grants_sql(a, b);

	revoke_all(a);
	revoke_all(b);
	cknn_execute(for_a, true);
	cknn_execute(for_b, true);
}

static void
delete_rows(Oid table, const char *condition_sql, Oid type, Datum value)
{
	SPI_connect();
	if (SPI_execute_with_args(psprintf("DELETE FROM %s WHERE digest %s",
									   cknn_relation_sql(table), condition_sql),
							  1, &type, &value, NULL, false, 0) != SPI_OK_DELETE)
		elog(ERROR, "could not delete from %s", cknn_relation_sql(table));
	SPI_finish();
}

/* The plan is generic, so that the bytes appear neither in its text nor in EXPLAIN. */
void
cknn_fit_table_write(Oid table, const bytea *bytes)
{
	CknnHash hash = cknn_hash_bytes(bytes);
	Oid types[NCOLUMNS] = {UUIDOID, INT4OID, BYTEAOID};
	int nbytes = (int) VARSIZE(bytes) - VARHDRSZ;
	SPIPlanPtr insert;

	if (cknn_fit_table_read(table, &hash.digest, &(CknnHash){0}) != NULL)
		return;
	delete_rows(table, "OPERATOR(pg_catalog.=) $1", UUIDOID,
				UUIDPGetDatum(&hash.digest));

	SPI_connect();
	insert = SPI_prepare_cursor(
		psprintf("INSERT INTO %s VALUES ($1, $2, $3)", cknn_relation_sql(table)),
		NCOLUMNS, types, CURSOR_OPT_GENERIC_PLAN);
	for (int start = 0; start < nbytes; start += CHUNK_NBYTES)
	{
		bytea *chunk = cstring_to_text_with_len(VARDATA(bytes) + start,
												Min(nbytes - start, CHUNK_NBYTES));
		Datum values[NCOLUMNS] = {UUIDPGetDatum(&hash.digest),
								  Int32GetDatum(start / CHUNK_NBYTES),
								  PointerGetDatum(chunk)};

		if (SPI_execute_plan(insert, values, NULL, false, 0) != SPI_OK_INSERT)
			elog(ERROR, "could not insert into %s", cknn_relation_sql(table));
		pfree(chunk);
	}
	SPI_finish();
}

/* A subscriber's model still names the fit that it was copied with. */
void
cknn_fit_table_prune(Oid table, const List *digests)
{
	Datum *kept = palloc(sizeof(Datum) * list_length(digests));

	if (cknn_fit_table_is_published(table))
		return;
	for (int i = 0; i < list_length(digests); i++)
		kept[i] = PointerGetDatum(list_nth(digests, i));
	delete_rows(table, "OPERATOR(pg_catalog.<>) ALL ($1)", UUIDARRAYOID,
				PointerGetDatum(cknn_make_array(UUIDOID, kept, list_length(digests))));
}

/*
 * tables.c
 *		Tables whose rows are on other servers.
 *
 * This reads Citus's catalog, so it needs neither its headers nor its library.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/stratnum.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "access/transam.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "commands/defrem.h"
#include "commands/extension.h"
#include "foreign/foreign.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/varlena.h"

#include "pg/guc.h"
#include "shard/shard.h"

/* In pg_dist_partition: a Var, as nodeToString() prints it */
#define ANUM_PARTKEY 3

/* In pg_dist_shard */
#define ANUM_SHARDID 2

static Oid
find_catalog(const char *name)
{
	return get_relname_relid(name, PG_CATALOG_NAMESPACE);
}

static bool
has_citus(void)
{
	return OidIsValid(find_catalog("pg_dist_shard"));
}

/*
 * Counts the rows whose first columns are these OIDs.  If value is not NULL, it gets a
 * copy of the last one's column attnum, unless that is NULL.
 */
static int
count_rows(const char *catalog, const char *index, const Oid *oids, int noids,
		   AttrNumber attnum, Datum *value)
{
	Relation rel;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple row;
	int count = 0;

	Assert(noids <= (int) lengthof(keys));
	if (!has_citus())
		return 0;

	rel = table_open(find_catalog(catalog), AccessShareLock);
	for (int i = 0; i < noids; i++)
		ScanKeyInit(&keys[i], (AttrNumber) (i + 1), BTEqualStrategyNumber, F_OIDEQ,
					ObjectIdGetDatum(oids[i]));
	scan = systable_beginscan(rel, find_catalog(index), true, NULL, noids, keys);
	for (; (row = systable_getnext(scan)) != NULL; count++)
	{
		bool isnull = true;
		Datum found = value != NULL ? heap_getattr(heap_copytuple(row), attnum,
												   RelationGetDescr(rel), &isnull)
									: 0;

		if (!isnull)
			*value = found;
	}
	systable_endscan(scan);
	table_close(rel, AccessShareLock);
	return count;
}

/* A reference table has one.  Those of a partitioned table cover all its partitions. */
static int
count_citus_shards(Oid relid, AttrNumber attnum, Datum *value)
{
	return count_rows("pg_dist_shard", "pg_dist_shard_logical_relid_index", &relid, 1,
					  attnum, value);
}

void
cknn_shards_add(CknnShards *shards, Oid relid)
{
	int nmanaged = count_citus_shards(relid, 0, NULL);
	char *extension;
	ListCell *cell;

	shards->count += nmanaged;
	shards->are_managed |= nmanaged > 0;
	foreach(cell, find_all_inheritors(relid, NoLock, NULL))
	{
		if (get_rel_relkind(lfirst_oid(cell)) != RELKIND_FOREIGN_TABLE)
			continue;
		shards->count++;
		shards->are_declared = true;
		shards->lack_extension |=
			!cknn_shard_knows_type(GetForeignTable(lfirst_oid(cell))->serverid,
								   cknn_vector_type(), &extension);
	}
}

CknnShards
cknn_shards_of(Oid relid)
{
	CknnShards shards = {0};

	cknn_shards_add(&shards, relid);
	return shards;
}

CknnColumn *
cknn_shard_distribution_key(Oid relid)
{
	Datum partkey = 0;

	count_rows("pg_dist_partition", "pg_dist_partition_logical_relid_index", &relid, 1,
			   ANUM_PARTKEY, &partkey);
	return partkey == 0
			   ? NULL
			   : cknn_column(relid,
							 castNode(Var, stringToNode(TextDatumGetCString(partkey)))
								 ->varattno);
}

bool
cknn_shard_needs_values(const Query *query)
{
	List *relids;
	List *other_objects;
	bool has_row_security;
	ListCell *cell;

	if (!has_citus())
		return false;
	extract_query_dependencies((Node *) query, &relids, &other_objects,
							   &has_row_security);
	foreach(cell, relids)
		if (count_citus_shards(lfirst_oid(cell), 0, NULL) > 0)
			return true;
	return false;
}

/* Citus copies a reference table to the coordinator only if that is among its nodes. */
const char *
cknn_shard_share_sql(Oid source, Oid table)
{
	if (!cknn_shards_of(source).are_managed || count_citus_shards(table, 0, NULL) > 0 ||
		get_rel_persistence(table) != RELPERSISTENCE_PERMANENT)
		return NULL;
	return psprintf(
		"SELECT pg_catalog.create_reference_table('%u'::pg_catalog.regclass) WHERE EXISTS (SELECT FROM pg_catalog.pg_dist_node WHERE groupid OPERATOR(pg_catalog.=) 0)",
		table);
}

bool
cknn_shard_is_shared(Oid table)
{
	return count_citus_shards(table, 0, NULL) == 1;
}

/* Until the table is committed, only one connection to each worker can see it. */
bool
cknn_shards_can_read(CknnShards shards, Oid table)
{
	Datum xmin = 0;

	return shards.count == 0 ||
		   (!shards.are_declared &&
			count_citus_shards(table, MinTransactionIdAttributeNumber, &xmin) == 1 &&
			!TransactionIdIsCurrentTransactionId(DatumGetTransactionId(xmin)));
}

void
cknn_shard_prepare_index(Oid source, Oid table)
{
	if (cknn_shard_is_shared(table) &&
		!cknn_shards_can_read(cknn_shards_of(source), table))
		cknn_guc_override("citus.multi_shard_modify_mode", "sequential");
}

/*
 * Citus names a shard after its table and its number.  It shortens a name that leaves
 * no room for that, which a fit's table avoids.
 */
Oid
cknn_shard_local_copy(Oid table)
{
	Datum shard = 0;
	Oid copy = InvalidOid;

	if (count_citus_shards(table, ANUM_SHARDID, &shard) == 1)
		copy = get_relname_relid(
			psprintf("%s_%lld", get_rel_name(table), (long long) DatumGetInt64(shard)),
			get_rel_namespace(table));
	return OidIsValid(copy) ? copy : table;
}

bool
cknn_shard_has_view(Oid view)
{
	return count_rows("pg_dist_object", "pg_dist_object_pkey",
					  (Oid[]){RelationRelationId, view}, 2, 0, NULL) > 0;
}

/* Citus sends values as text, which its workers read under their own settings. */
void
cknn_shard_prepare_session(bool with_ddl)
{
	if (!has_citus())
		return;
	cknn_guc_override_printing();
	if (!with_ddl)
		cknn_guc_override("citus.enable_ddl_propagation", "off");
}

CknnColumn *
cknn_shard_list_key(Oid relid)
{
	Relation rel = relation_open(relid, AccessShareLock);
	PartitionKey key = RelationGetPartitionKey(rel);
	AttrNumber attnum = key != NULL && key->strategy == PARTITION_STRATEGY_LIST
							? key->partattrs[0]
							: InvalidAttrNumber;

	relation_close(rel, NoLock);
	return attnum != InvalidAttrNumber ? cknn_column(relid, attnum) : NULL;
}

/* postgres_fdw aggregates on a partition only when grouping by the partition key. */
CknnColumn *
cknn_shard_grouping_key(Oid relid)
{
	CknnColumn *key = cknn_shard_list_key(relid);

	return key != NULL && cknn_shards_of(relid).are_declared ? key : NULL;
}

bool
cknn_shard_knows_type(Oid server, Oid type, char **extension)
{
	ListCell *option;
	ListCell *name;

	*extension = get_extension_name(getExtensionOfObject(TypeRelationId, type));
	foreach(option, GetForeignServer(server)->options)
	{
		List *names = NIL;

		if (*extension != NULL &&
			strcmp(lfirst_node(DefElem, option)->defname, "extensions") == 0)
			SplitIdentifierString(pstrdup(defGetString(lfirst(option))), ',', &names);
		foreach(name, names)
			if (strcmp(lfirst(name), *extension) == 0)
				return true;
	}
	return type < FirstGenbkiObjectId;
}

/* The statement passed analysis here, so these errors come from a shard. */
void
cknn_shard_version_callback(void *unused)
{
	if (geterrcode() == ERRCODE_UNDEFINED_FUNCTION ||
		geterrcode() == ERRCODE_INVALID_BINARY_REPRESENTATION)
		errhint(
			"If a shard has another version of cknn, upgrade it.  " CKNN_UPDATE_HINT);
}

void
cknn_shard_types_callback(void *columns)
{
	ListCell *cell;

	if (geterrcode() != ERRCODE_UNDEFINED_FUNCTION &&
		geterrcode() != ERRCODE_INVALID_TEXT_REPRESENTATION)
		return;
	foreach(cell, (List *) columns)
		errcontext("column \"%s\" must have its declared type on every shard",
				   ((CknnColumn *) lfirst(cell))->name);
}

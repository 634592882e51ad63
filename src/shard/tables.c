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
#include "access/table.h"
#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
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
 * Counts the rows whose first columns are these OIDs.  If partkey is not NULL, it gets
 * that column's text, unless the column is NULL.
 */
static int
count_rows(const char *catalog, const char *index, const Oid *oids, int noids,
		   char **partkey)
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
		Datum value = partkey != NULL ? heap_getattr(row, ANUM_PARTKEY,
													 RelationGetDescr(rel), &isnull)
									  : 0;

		if (!isnull)
			*partkey = TextDatumGetCString(value);
	}
	systable_endscan(scan);
	table_close(rel, AccessShareLock);
	return count;
}

/* A reference table has one.  Those of a partitioned table cover all its partitions. */
static int
count_citus_shards(Oid relid)
{
	return count_rows("pg_dist_shard", "pg_dist_shard_logical_relid_index", &relid, 1,
					  NULL);
}

void
cknn_shards_add(CknnShards *shards, Oid relid)
{
	int nmanaged = count_citus_shards(relid);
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
	char *partkey = NULL;

	count_rows("pg_dist_partition", "pg_dist_partition_logical_relid_index", &relid, 1,
			   &partkey);
	return partkey == NULL
			   ? NULL
			   : cknn_column(relid, castNode(Var, stringToNode(partkey))->varattno);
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
		if (count_citus_shards(lfirst_oid(cell)) > 0)
			return true;
	return false;
}

bool
cknn_shard_has_view(Oid view)
{
	return count_rows("pg_dist_object", "pg_dist_object_pkey",
					  (Oid[]){RelationRelationId, view}, 2, NULL) > 0;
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

/* The statement passed analysis here, so what is missing or unreadable is so on a
 * shard. */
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

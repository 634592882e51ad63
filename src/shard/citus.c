/*
 * citus.c
 *		Tables that Citus keeps on other servers.
 *
 * This reads Citus's catalog, so it needs neither its headers nor its library.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "catalog/pg_class.h"
#include "catalog/pg_namespace.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "pg/guc.h"
#include "shard/citus.h"

/* In pg_dist_partition: a Var, as nodeToString() prints it */
#define ANUM_PARTKEY 3

static Oid
find_catalog(const char *name)
{
	return get_relname_relid(name, PG_CATALOG_NAMESPACE);
}

bool
cknn_citus_is_installed(void)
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
	if (!cknn_citus_is_installed())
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

int
cknn_citus_nshards(Oid relid)
{
	return count_rows("pg_dist_shard", "pg_dist_shard_logical_relid_index", &relid, 1,
					  NULL);
}

CknnColumn *
cknn_citus_distribution_column(Oid relid)
{
	char *partkey = NULL;

	count_rows("pg_dist_partition", "pg_dist_partition_logical_relid_index", &relid, 1,
			   &partkey);
	return partkey == NULL
			   ? NULL
			   : cknn_column(relid, castNode(Var, stringToNode(partkey))->varattno);
}

bool
cknn_citus_is_read_by(const Query *query)
{
	List *relids;
	List *other_objects;
	bool has_row_security;
	ListCell *cell;

	if (!cknn_citus_is_installed())
		return false;
	extract_query_dependencies((Node *) query, &relids, &other_objects,
							   &has_row_security);
	foreach(cell, relids)
		if (cknn_citus_nshards(lfirst_oid(cell)) > 0)
			return true;
	return false;
}

bool
cknn_citus_has_copied(Oid view)
{
	return count_rows("pg_dist_object", "pg_dist_object_pkey",
					  (Oid[]){RelationRelationId, view}, 2, NULL) > 0;
}

int
cknn_citus_print_exactly(void)
{
	return cknn_citus_is_installed() ? cknn_guc_print_exactly() : NewGUCNestLevel();
}

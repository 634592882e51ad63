/*
 * layout.c
 *		The tables that hold a source's rows.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "foreign/foreign.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "pg/catalog.h"
#include "pg/layout.h"
#include "shard/citus.h"
#include "shard/fdw.h"

static List *
read_by_view(Oid relid)
{
	Relation view = relation_open(relid, AccessShareLock);
	List *relations;
	List *other_objects;
	bool has_row_security;

	extract_query_dependencies(copyObject((Node *) get_view_query(view)), &relations,
							   &other_objects, &has_row_security);
	relation_close(view, NoLock);
	return relations;
}

static double
counted_rows(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	double nrows;

	if (tuple == NULL)
		return 0;
	nrows = ((Form_pg_class) GETSTRUCT(tuple))->reltuples;
	ReleaseSysCache(tuple);
	return nrows > 0 ? nrows : INFINITY;
}

static bool
has_extension(Oid foreign_table)
{
	char *extension;

	return cknn_server_knows_type(GetForeignTable(foreign_table)->serverid,
								  cknn_vector_type(), &extension);
}

CknnLayout
cknn_layout(Oid source)
{
	CknnLayout layout = {0};
	List *named = list_make1_oid(source);

	/* The list grows as views are opened. */
	for (int i = 0; i < list_length(named); i++)
	{
		Oid relid = list_nth_oid(named, i);

		/* Citus's shards of a partitioned table cover all its partitions. */
		int ndistributed = cknn_citus_nshards(relid);
		ListCell *cell;

		layout.nshards += ndistributed;
		layout.is_distributed |= ndistributed > 0;
		if (get_rel_relkind(relid) == RELKIND_VIEW)
			named = list_concat_unique_oid(named, read_by_view(relid));
		foreach(cell, find_all_inheritors(relid, NoLock, NULL))
		{
			char relkind = get_rel_relkind(lfirst_oid(cell));

			layout.relations = lappend_oid(layout.relations, lfirst_oid(cell));
			if (relkind != RELKIND_VIEW && relkind != RELKIND_PARTITIONED_TABLE)
				layout.nrows +=
					ndistributed > 0 ? INFINITY : counted_rows(lfirst_oid(cell));
			layout.nshards += relkind == RELKIND_FOREIGN_TABLE;
			layout.lacks_extension |=
				relkind == RELKIND_FOREIGN_TABLE && !has_extension(lfirst_oid(cell));
			layout.has_subpartitions |=
				relkind == RELKIND_PARTITIONED_TABLE && lfirst_oid(cell) != relid;
		}
	}
	return layout;
}

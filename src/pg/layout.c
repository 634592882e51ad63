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
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "pg/layout.h"

CknnLayout
cknn_layout(Oid source)
{
	CknnLayout layout = {0};
	List *named = list_make1_oid(source);

	/* The list grows as views are opened. */
	for (int i = 0; i < list_length(named); i++)
	{
		Oid relid = list_nth_oid(named, i);
		ListCell *cell;

		cknn_shards_add(&layout.shards, relid);
		if (get_rel_relkind(relid) == RELKIND_VIEW)
		{
			Relation view = relation_open(relid, AccessShareLock);
			List *relations;
			List *other_objects;
			bool has_row_security;

			extract_query_dependencies(copyObject((Node *) get_view_query(view)),
									   &relations, &other_objects, &has_row_security);
			relation_close(view, NoLock);
			named = list_concat_unique_oid(named, relations);
		}
		foreach(cell, find_all_inheritors(relid, NoLock, NULL))
		{
			HeapTuple tuple =
				SearchSysCache1(RELOID, ObjectIdGetDatum(lfirst_oid(cell)));
			Form_pg_class form;

			layout.relations = lappend_oid(layout.relations, lfirst_oid(cell));
			if (!HeapTupleIsValid(tuple))
				continue;
			form = (Form_pg_class) GETSTRUCT(tuple);
			if (form->relkind == RELKIND_PARTITIONED_TABLE)
				layout.has_subpartitions |= form->oid != relid;
			else if (form->relkind != RELKIND_VIEW)
				layout.nrows += form->reltuples > 0 ? form->reltuples : INFINITY;
			ReleaseSysCache(tuple);
		}
	}
	if (layout.shards.are_managed)
		layout.nrows = INFINITY;
	return layout;
}

bool
cknn_has_unique_ctid(Oid relid)
{
	char kind = get_rel_relkind(relid);

	return kind == RELKIND_MATVIEW ||
		   (kind == RELKIND_RELATION &&
			find_inheritance_children(relid, NoLock) == NIL &&
			!cknn_shards_of(relid).are_managed);
}

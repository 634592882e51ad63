/*
 * sizes.c
 *		Noticing that a plan's tables have grown or shrunk.
 *
 * The server outdates a plan when its table is analyzed.  After a bulk load, that may
 * come too late for the choice of workers and of an index.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_class.h"
#include "nodes/parsenodes.h"
#include "storage/bufmgr.h"

#include "pg/guc.h"
#include "pg/sizes.h"

/* Each check looks at only this many tables, in turn, as each costs a system call. */
#define TABLES_CHECKED 4

typedef struct TableSize
{
	Oid relid;
	BlockNumber nblocks;
} TableSize;

struct CknnTableSizes
{
	int count;
	int next; /* to be checked */
	TableSize tables[FLEXIBLE_ARRAY_MEMBER];
};

static BlockNumber
count_blocks(Oid relid)
{
	Relation table = try_relation_open(relid, AccessShareLock);
	BlockNumber nblocks;

	if (table == NULL)
		return InvalidBlockNumber;
	nblocks = RelationGetNumberOfBlocks(table);
	relation_close(table, NoLock);
	return nblocks;
}

CknnTableSizes *
cknn_sizes_note(const PlannedStmt *planned, MemoryContext context)
{
	CknnTableSizes *sizes = MemoryContextAllocZero(
		context, offsetof(CknnTableSizes, tables) +
					 sizeof(TableSize) * list_length(planned->rtable));
	ListCell *cell;

	foreach(cell, planned->rtable)
	{
		const RangeTblEntry *entry = lfirst_node(RangeTblEntry, cell);

		if (entry->rtekind == RTE_RELATION && RELKIND_HAS_TABLE_AM(entry->relkind))
			sizes->tables[sizes->count++] =
				(TableSize){entry->relid, count_blocks(entry->relid)};
	}
	return sizes;
}

/*
 * A table has changed if it grew or shrank by over a quarter.  Under cknn.probes, any
 * change in any table counts: the plan then affects the answer, which must be the same
 * as a new connection would get.
 */
bool
cknn_sizes_have_changed(CknnTableSizes *sizes)
{
	int nchecks = cknn_probes > 0 ? sizes->count : Min(sizes->count, TABLES_CHECKED);

	for (int i = 0; i < nchecks; i++)
	{
		TableSize then = sizes->tables[sizes->next];
		int64 change = (int64) count_blocks(then.relid) - then.nblocks;

		sizes->next = (sizes->next + 1) % sizes->count;
		if (Max(change, -change) > (cknn_probes > 0 ? 0 : then.nblocks / 4))
			return true;
	}
	return false;
}

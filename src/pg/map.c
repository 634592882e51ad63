/*
 * map.c
 *		An ordered map, keyed by values of one of the user's types.
 *
 * It is a tree, because labels and scopes must have an order but need have no hash.
 */
#include "postgres.h"

#include "pg/map.h"

struct CknnFieldMap
{
	CknnField *field;
	Size entry_nbytes;
	MemoryContext context;
	RBTree *tree;
};

static int
compare_entries(const RBTNode *a, const RBTNode *b, void *arg)
{
	CknnField *field = ((CknnFieldMap *) arg)->field;

	if (field == NULL)
		return 0;
	return cknn_field_compare(field, ((const CknnMapEntry *) a)->key,
							  ((const CknnMapEntry *) b)->key);
}

static void
keep_old_entry(RBTNode *existing, const RBTNode *duplicate, void *arg)
{
}

static RBTNode *
alloc_entry(void *map)
{
	return palloc0(((CknnFieldMap *) map)->entry_nbytes);
}

CknnFieldMap *
cknn_map_create(CknnField *field, Size entry_nbytes, MemoryContext context)
{
	MemoryContext caller = MemoryContextSwitchTo(context);
	CknnFieldMap *map = palloc(sizeof(CknnFieldMap));

	*map = (CknnFieldMap){field, entry_nbytes, context,
						  rbt_create(sizeof(CknnMapEntry), compare_entries,
									 keep_old_entry, alloc_entry, NULL, map)};
	MemoryContextSwitchTo(caller);
	return map;
}

void *
cknn_map_find(CknnFieldMap *map, Datum key)
{
	return rbt_find(map->tree, &(CknnMapEntry){.key = key}.node);
}

void *
cknn_map_enter(CknnFieldMap *map, Datum key)
{
	void *entry = cknn_map_find(map, key);
	MemoryContext caller;
	bool is_new;

	if (entry != NULL)
		return entry;
	caller = MemoryContextSwitchTo(map->context);
	if (map->field != NULL)
		key = cknn_field_copy(map->field, key);
	entry = rbt_insert(map->tree, &(CknnMapEntry){.key = key}.node, &is_new);
	MemoryContextSwitchTo(caller);
	return entry;
}

List *
cknn_map_entries(CknnFieldMap *map)
{
	RBTreeIterator iterator;
	List *entries = NIL;
	RBTNode *entry;

	rbt_begin_iterate(map->tree, LeftRightWalk, &iterator);
	while ((entry = rbt_iterate(&iterator)) != NULL)
		entries = lappend(entries, entry);
	return entries;
}

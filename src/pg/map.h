/*
 * map.h
 *		An ordered map, keyed by values of one of the user's types.
 */
#ifndef CKNN_MAP_H
#define CKNN_MAP_H

#include "lib/rbtree.h"

#include "pg/field.h"

/* The start of every entry */
typedef struct CknnMapEntry
{
	RBTNode node;
	Datum key;
} CknnMapEntry;

typedef struct CknnFieldMap CknnFieldMap;

/* With no field, all keys are the same key. */
extern CknnFieldMap *cknn_map_create(CknnField *field, Size entry_nbytes,
									 MemoryContext context);

/* NULL if there is no such entry */
extern void *cknn_map_find(CknnFieldMap *map, Datum key);

/* A new entry is zeroed, and has its own copy of the key. */
extern void *cknn_map_enter(CknnFieldMap *map, Datum key);

/* In order of key */
extern List *cknn_map_entries(CknnFieldMap *map);

#endif

/*
 * columns.h
 *		Looking up a relation's columns and keys.
 */
#ifndef CKNN_COLUMNS_H
#define CKNN_COLUMNS_H

#include "access/attnum.h"
#include "nodes/pg_list.h"
#include "utils/relcache.h"

typedef struct CknnColumn
{
	char *name;
	AttrNumber attnum;
	Oid type;
	int32 typmod;
	Oid collation;
} CknnColumn;

extern CknnColumn *cknn_column(Oid relid, AttrNumber attnum);

/* NULL if there is no such column */
extern CknnColumn *cknn_column_named(Oid relid, const char *name);

/* A stored generated column's expression, else NULL.  The relation is not locked. */
extern Node *cknn_column_generation(Oid relid, const char *name);

/* Compares by attribute number, so all must be columns of one relation. */
extern bool cknn_columns_include(const List *columns, const CknnColumn *column);

/* Whether the current role has SELECT on the column, or on its whole relation */
extern bool cknn_column_is_readable(Oid relid, AttrNumber attnum);

/* In key order; NIL if there is none. */
extern List *cknn_primary_key(Oid relid);

/* Whether ctid tells the relation's rows apart */
extern bool cknn_has_unique_ctid(Oid relid);

#endif

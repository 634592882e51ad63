/*
 * catalog.h
 *		Looking up the extension's own objects, types, functions and columns.
 */
#ifndef CKNN_CATALOG_H
#define CKNN_CATALOG_H

#include "access/attnum.h"
#include "catalog/pg_depend.h"
#include "fmgr.h"
#include "nodes/pg_list.h"
#include "utils/array.h"
#include "utils/relcache.h"

/* As in cknn.control */
#define CKNN_VERSION "0.3.0"

#define CKNN_UPDATE_HINT                                                               \
	"Run ALTER EXTENSION cknn UPDATE, on every node, and reconnect."

/* Starts the names of the only functions of ours that statements call in conditions */
#define CKNN_ROW_HASH "cknn_row_hash"

/* The version of the SQL objects, which lags the library's until they are updated */
extern const char *cknn_installed_version(void);

/*
 * Raises an error unless the two agree.  Everything that uses a model calls this.  What
 * indexes, generated columns and DDL run must not, so that writes go on in an upgrade.
 */
extern void cknn_require_update(void);

extern Oid cknn_vector_type(void);
extern Oid cknn_projection_type(void);
extern Oid cknn_input_type(void);

/* The name of one of our functions or types, qualified and quoted for use in SQL */
extern char *cknn_qualify(const char *name);
extern char *cknn_operator_sql(const char *name);

/*
 * Whether the extension's script created the function.  A NULL name matches any.  Hooks
 * may call this, as it works in any database.
 */
extern bool cknn_is_our_function(Oid function, const char *name);

/* Whether it is neither built in nor ours */
extern bool cknn_is_users_function(Oid function);

/* OPERATOR(schema.name) for an operator, and for a sortable type's equality */
extern char *cknn_named_operator_sql(Oid oid);
extern char *cknn_equality_sql(Oid type);

/* From the type's default B-tree operator class; InvalidOid if that has none */
extern Oid cknn_btree_operator(Oid type, int16 strategy);

/* Raises an error if the call does not tell. */
extern Oid cknn_argument_type(FunctionCallInfo fcinfo, int argno);

/* Takes a base type. */
extern bool cknn_type_is_numeric(Oid type);

/* NULL if none of the function's arguments has a name */
extern char **cknn_argument_names(Oid function);

extern ArrayType *cknn_make_array(Oid element_type, Datum *values, int count);

/* All of them, in order */
extern ArrayType *cknn_enum_labels(Oid type);

extern void cknn_catalog_init(void);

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

/* Raises an error unless the current role may call it. */
extern void cknn_require_executable(Oid function);

/* In key order; NIL if there is none. */
extern List *cknn_primary_key(Oid relid);

/* Copies of an object's rows of pg_depend.  A subid of 0 stands for all its parts. */
extern List *cknn_dependents(Oid class, Oid object, int subid);

/* The OIDs of the views that name the relation.  They are not locked. */
extern List *cknn_dependent_views(Oid relid);

/* InvalidOid if it is gone */
extern Oid cknn_relation_owner(Oid relid);

#endif

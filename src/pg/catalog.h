/*
 * catalog.h
 *		Catalog lookups: the extension's own objects, wherever it is installed, and what
 *		any type comes with.
 */
#ifndef CKNN_CATALOG_H
#define CKNN_CATALOG_H

#include "utils/array.h"

/* As in cknn.control */
#define CKNN_VERSION "0.3.0"

#define CKNN_UPDATE_HINT                                                               \
	"Run ALTER EXTENSION cknn UPDATE, on every node, and reconnect."

/* The one function of ours that statements call in their conditions */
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

/* The name of one of our functions or types, qualified and quoted for use in SQL */
extern char *cknn_qualify(const char *name);
extern char *cknn_operator_sql(const char *name);

/*
 * Whether the extension's script created the function.  A NULL name matches any.  Hooks
 * may call this, as it works in any database.
 */
extern bool cknn_is_our_function(Oid function, const char *name);

/* OPERATOR(schema.name) for an operator, and for a sortable type's equality */
extern char *cknn_named_operator_sql(Oid oid);
extern char *cknn_equality_sql(Oid type);

/* From the type's default B-tree operator class; InvalidOid if that has none */
extern Oid cknn_btree_operator(Oid type, int16 strategy);

/* NULL if none of the function's arguments has a name */
extern char **cknn_argument_names(Oid function);

extern ArrayType *cknn_make_array(Oid element_type, Datum *values, int count);

extern void cknn_catalog_init(void);

#endif

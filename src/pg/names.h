/*
 * names.h
 *		Reading the names and filters that users pass as text, and writing them as SQL.
 */
#ifndef CKNN_NAMES_H
#define CKNN_NAMES_H

#include "nodes/primnodes.h"
#include "storage/lockdefs.h"

#include "pg/catalog.h"

/* In these, "argument" names the SQL argument that the text came from, for errors. */
extern RangeVar *cknn_parse_relation_name(const char *text, const char *argument);
extern char *cknn_parse_name(const char *text, const char *argument);
extern List *cknn_parse_names(const char *text, const char *argument);
extern CknnColumn *cknn_require_column(Oid relid, const char *name,
									   const char *argument);
extern List *cknn_parse_columns(Oid relid, const char *text, const char *argument);

/* The raw parse tree, or NULL if the text is anything but one bare expression */
extern Node *cknn_parse_expression(const char *text);

/* A filter is a boolean expression, on its relation as range table entry 1. */
extern Node *cknn_parse_filter(Oid relid, const char *text, const char *argument,
							   bool may_be_volatile);
extern char *cknn_filter_sql(Oid relid, Node *filter);

/* Makes an error's position point into this SQL, not the user's statement. */
extern void cknn_sql_error_callback(void *text);

extern char *cknn_relation_sql(Oid relid);

/* Without a type modifier, as SQL */
extern char *cknn_type_sql(Oid type);

extern const char *cknn_column_sql(const CknnColumn *column);

/* Cast to its base type, since operators such as those of enums take no domain */
extern const char *cknn_column_base_sql(const CknnColumn *column);

/* Quoted names, separated by commas */
extern char *cknn_columns_sql(const List *columns);

/* Whether ChooseRelationName() could give this name for these parts */
extern bool cknn_name_is_chosen(const char *name, const char *first, const char *second,
								const char *label);

#endif

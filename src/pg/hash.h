/*
 * hash.h
 *		The hash of a row's id, which decides its bucket and its place in a sample.
 */
#ifndef CKNN_HASH_H
#define CKNN_HASH_H

#include "pg/catalog.h"

/* An int8 expression, for a list of CknnColumn and the SQL of their values */
extern char *cknn_hash_sql(const List *columns, const char *fields_sql, int64 seed);

/* The same, but unless in_utf8, of text in the server's encoding */
extern char *cknn_hash_in_sql(const List *columns, const char *fields_sql, int64 seed,
							  bool in_utf8);

#endif

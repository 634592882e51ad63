/*
 * named.h
 *		Gathering features from several values: arguments, a row, or a JSON object.
 */
#ifndef CKNN_NAMED_H
#define CKNN_NAMED_H

#include "nodes/pg_list.h"

#include "server/names.h"
#include "type/reader.h"

/* The features that a column holds in every row, or 0 if its type does not say */
extern int cknn_column_width(const CknnColumn *column);

/* Whether a value of this base type is a row, a JSON object, or the text of one */
extern bool cknn_has_named_features(Oid type, Datum value);

/* Reads those that a list of CknnColumn names.  Returns false if one is NULL. */
extern bool cknn_read_named_features(Oid type, Datum value, const List *columns,
									 CknnDoubles *features);

#endif

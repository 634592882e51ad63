/*
 * values.h
 *		A category of any type but an enum, whose values go by 64-bit keys.
 *
 * The dimensions are one for each listed key, one for NULL, one for all other values,
 * and then a code.  Each of those others has its own code, made from its key.  So they
 * need not be stored, and still equal themselves and nothing else.
 */
#ifndef CKNN_VALUES_H
#define CKNN_VALUES_H

#include "transform/feature.h"

typedef struct CknnValues
{
	Oid type;			 /* the column's, or InvalidOid if it is not built in */
	CknnFolding folding; /* has no name if values are compared as their type does */
	int nlisted;
	uint64 *keys;		/* rising */
	bool has_spellings; /* some of them are of a string as it stands */
} CknnValues;

extern const CknnEncoding cknn_values_encoding;

/* The key that forgives spelling, and the one that does not */
extern uint64 cknn_value_key(const CknnFeature *feature, Datum value);
extern uint64 cknn_spelling_key(const CknnFeature *feature, Datum value);

#endif

/*
 * numbers.h
 *		A transform and its features' encodings, packed as bytes.
 *
 * docs/formats.md gives the layout.  Equal numbers must give equal bytes on every
 * machine and in every release, since their digest is how a column is recognized.
 */
#ifndef CKNN_NUMBERS_H
#define CKNN_NUMBERS_H

#include "utils/uuid.h"

#include "transform/feature.h"
#include "transform/transform.h"

typedef struct CknnNumbers
{
	CknnTransform transform;
	List *features; /* of CknnFeature, with no columns */
} CknnNumbers;

extern bytea *cknn_numbers_pack(const CknnTransform *transform, const List *features);

/* The bytes need not be trusted.  The result does not point into them. */
extern CknnNumbers cknn_numbers_unpack(bytea *bytes);

extern pg_uuid_t cknn_numbers_digest(const bytea *bytes);

/* The same features, with only the encodings that packing leaves out */
extern List *cknn_numbers_left_out(const List *features);

#endif

/*
 * fill.h
 *		Filling the gaps in a column's numbers with their means.
 */
#ifndef CKNN_FILL_H
#define CKNN_FILL_H

#include "type/reader.h"

typedef struct CknnFill
{
	CknnDoubles means; /* none if the column is not filled */
	bool fills_null;   /* if not, only NULL elements of a vector are filled */
} CknnFill;

/* Returns no dimensions if the value is NULL or blank, and is not filled. */
extern CknnDoubles cknn_fill_read(const CknnFill *fill, CknnReader *reader,
								  NullableDatum value);

#endif

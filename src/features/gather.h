/*
 * gather.h
 *		Joining the values of several columns into one row of features.
 */
#ifndef CKNN_GATHER_H
#define CKNN_GATHER_H

#include "type/reader.h"

/* Appends a value's numbers to a buffer of doubles, and returns them. */
extern CknnDoubles cknn_gather(StringInfo doubles, CknnReader *reader, Datum value);

static inline CknnDoubles
cknn_gathered(const StringInfoData *doubles)
{
	return (CknnDoubles){doubles->len / (int) sizeof(double), (double *) doubles->data};
}

#endif

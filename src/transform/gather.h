/*
 * gather.h
 *		Joining the values of several columns into one row of features.
 */
#ifndef CKNN_GATHER_H
#define CKNN_GATHER_H

#include "type/reader.h"

/* Appends numbers to a buffer of doubles. */
extern void cknn_gather(StringInfo doubles, CknnDoubles more);

static inline CknnDoubles
cknn_gathered(const StringInfoData *doubles)
{
	return (CknnDoubles){doubles->len / (int) sizeof(double), (double *) doubles->data};
}

#endif

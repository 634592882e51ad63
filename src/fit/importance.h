/*
 * importance.h
 *		Each feature column's share of a model's distance.
 */
#ifndef CKNN_IMPORTANCE_H
#define CKNN_IMPORTANCE_H

#include "model/model.h"

typedef struct CknnShare
{
	const CknnColumn *column;
	double share; /* NaN if no two rows of a scope differ */
} CknnShare;

/* A list of CknnShare: the largest first, and equal ones in the model's order */
extern List *cknn_importance_measure(const CknnModel *model);

#endif

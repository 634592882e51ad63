/*
 * warnings.h
 *		What training can see is wrong with a model that it has made.
 */
#ifndef CKNN_WARNINGS_H
#define CKNN_WARNINGS_H

#include "fit/objective.h"

typedef struct CknnWarning
{
	const char *message;
	const char *detail;
	const char *hint;
} CknnWarning;

/* The scorer and the score are of the rows that those targets summarize. */
extern List *cknn_warnings_find(const CknnModel *model, const CknnScorer *scorer,
								CknnScore score, const CknnTargets *targets);

/* Adds one if the model has features that the old one lacked. */
extern List *cknn_warnings_find_new_features(List *warnings, const CknnModel *model,
											 const CknnModel *old);

/* Adds one if the old score, which may be NaN, is clearly better. */
extern List *cknn_warnings_compare(List *warnings, const CknnModel *model,
								   CknnScore score, CknnScore old);

#endif

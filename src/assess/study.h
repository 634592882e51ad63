/*
 * study.h
 *		What diagnosing and tuning share: a sample of a model's rows, each predicted
 *		from all the others, under settings that the model does not have.
 */
#ifndef CKNN_STUDY_H
#define CKNN_STUDY_H

#include "search/search.h"

typedef struct CknnStudy
{
	const CknnModel *model;
	CknnQueries sample; /* the same rows in the same order, under any settings */
	int64 nrows;		/* of the whole model */
	int64 nscopes;		/* 1 if it has none */
	int64 nclasses;		/* 0 for regression */
} CknnStudy;

/* Raises an error if the model has too few rows to learn anything from. */
extern CknnStudy cknn_study_begin(const CknnModel *model, int sample, int64 seed);

/* The model as cknn_alter_model() would leave it, given this JSON */
extern CknnPredictor *cknn_study_variant(const CknnStudy *study, const char *settings);

#endif

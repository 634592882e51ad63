/*
 * evaluate.h
 *		Testing a model on rows whose targets are known, and explaining its answers.
 */
#ifndef CKNN_EVALUATE_H
#define CKNN_EVALUATE_H

#include "fit/sample.h"

/* evaluate.c */

/* label is NULL for an overall metric, and value is NaN if it is undefined. */
typedef void (*CknnReceiveMetric)(const char *metric, const text *label, double value,
								  void *arg);

/* details are bits of CknnDetail.  Sends a notice if the result would mislead. */
extern CknnScorer *cknn_evaluation_run(CknnPredictor *predictor, CknnQueries test,
									   int k, int details);

/* Runs an evaluation, and passes each of its metrics to receive. */
extern void cknn_evaluation_report(CknnPredictor *predictor, CknnQueries test, int k,
								   CknnReceiveMetric receive, void *arg);

/* explain.c: each column's effect on a prediction */

typedef struct CknnExplanation
{
	const CknnQuery *query;
	const CknnCells *cells; /* its value in each feature column */
	NullableDatum label;	/* whose probability is explained, for classification */
	int nsampled;			/* background rows */
	int64 seed;
} CknnExplanation;

/* Returns the effect of each feature, and then the background's mean prediction. */
extern double *cknn_explanation_run(CknnPredictor *predictor,
									const CknnExplanation *asked);

/* diagnose.c: what a model's data allows, and what its projection costs */

/* value is NaN if the sample does not determine it. */
typedef void (*CknnReceiveMeasure)(const char *measure, double value,
								   const char *meaning, void *arg);

extern void cknn_diagnosis_run(const CknnSample *sample, CknnReceiveMeasure receive,
							   void *arg);

#endif

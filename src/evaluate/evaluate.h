/*
 * evaluate.h
 *		Testing a model on rows whose targets are known.
 */
#ifndef CKNN_EVALUATE_H
#define CKNN_EVALUATE_H

#include "fit/score.h"
#include "search/search.h"

/* label is NULL for an overall metric, and value is NaN if it is undefined. */
typedef void (*CknnReceiveMetric)(const char *metric, const text *label, double value,
								  void *arg);

/* details are bits of CknnDetail.  Sends a notice if the result would mislead. */
extern CknnScorer *cknn_evaluation_run(CknnPredictor *predictor, CknnQueries test,
									   int k, int details);

/* Runs an evaluation, and passes each of its metrics to receive. */
extern void cknn_evaluation_report(CknnPredictor *predictor, CknnQueries test, int k,
								   CknnReceiveMetric receive, void *arg);

#endif

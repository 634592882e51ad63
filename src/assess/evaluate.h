/*
 * evaluate.h
 *		Testing a model on rows whose targets are known.
 */
#ifndef CKNN_EVALUATE_H
#define CKNN_EVALUATE_H

#include "assess/score.h"
#include "route/search.h"

/* label is NULL for an overall metric, and value is NaN if it is undefined. */
typedef void (*CknnReceiveMetric)(const char *metric, const text *label, double value,
								  void *arg);

/* Sends a notice if the result would mislead. */
extern CknnScorer *cknn_evaluation_run(CknnPredictor *predictor, CknnQueries test,
									   int k, CknnDetail detail);

/* Needs at least CKNN_DETAIL_LABELS. */
extern void cknn_evaluation_report(const CknnScorer *scorer, CknnReceiveMetric receive,
								   void *arg);

#endif

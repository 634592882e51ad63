/*
 * evaluate.h
 *		A model's predictions, against the truth.
 */
#ifndef CKNN_EVALUATE_H
#define CKNN_EVALUATE_H

#include "core/statistics.h"
#include "field/map.h"
#include "search/search.h"

/* The rows of one true label that were given another */
typedef struct CknnConfusion
{
	CknnMapEntry predicted;
	int64 count;
} CknnConfusion;

/* A label that is true of some row, or was predicted for one */
typedef struct CknnLabel
{
	CknnMapEntry entry;
	int64 support;
	int64 npredicted;
	int64 nright;
	int64 nunpredicted;
	CknnFieldMap *confusions; /* NULL if it has no support */
} CknnLabel;

typedef struct CknnEvaluation
{
	CknnPredictor *predictor;
	MemoryContext context;
	int64 nrows;
	int64 nunpredicted;
	CknnFieldMap *labels; /* for classification */
	CknnErrors errors;	  /* for regression, of the rows that were predicted */
} CknnEvaluation;

/* label is NULL for an overall metric, and value is NaN if it is undefined. */
typedef void (*CknnReceiveMetric)(const char *metric, const text *label, double value,
								  void *arg);

extern CknnEvaluation cknn_evaluation_run(CknnPredictor *predictor, CknnQueries test,
										  int k);
extern void cknn_evaluation_report(const CknnEvaluation *evaluation,
								   CknnReceiveMetric receive, void *arg);

#endif

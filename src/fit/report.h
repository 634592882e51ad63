/*
 * report.h
 *		What cknn_train() tells of its work.
 */
#ifndef CKNN_REPORT_H
#define CKNN_REPORT_H

#include "fit/objective.h"

typedef struct CknnTrainingResult
{
	int64 nrows;
	const CknnScorer *scorer; /* of the rows that took no part in the choices */
	CknnScore score;
	CknnTargets targets; /* of the buckets that those came from */
	int64 nskipped;
} CknnTrainingResult;

typedef void (*CknnReceiveFact)(const char *fact, const char *value, void *arg);

extern void cknn_training_report(const CknnModel *model, Oid relid,
								 const CknnTrainingResult *outcome,
								 CknnReceiveFact receive, void *arg);

#endif

/*
 * train.h
 *		Making a model in one call: choosing its options, learning, and scoring it.
 */
#ifndef CKNN_TRAIN_H
#define CKNN_TRAIN_H

#include "fit/edit.h"

/* Takes a row of the report.  value may be NULL. */
typedef void (*CknnReceiveFact)(const char *fact, const char *value, void *arg);

/* arguments has the task, source, features and target.  json may be NULL. */
extern void cknn_training_run(const char *name, const CknnOptions *arguments,
							  Jsonb *json, CknnReceiveFact receive, void *arg);

#endif

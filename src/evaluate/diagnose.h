/*
 * diagnose.h
 *		What a model's data allows, and what its projection costs.
 */
#ifndef CKNN_DIAGNOSE_H
#define CKNN_DIAGNOSE_H

#include "fit/sample.h"

/* value is NaN if the sample does not determine it. */
typedef void (*CknnReceiveMeasure)(const char *measure, double value,
								   const char *meaning, void *arg);

extern void cknn_diagnosis_run(const CknnSample *sample, CknnReceiveMeasure receive,
							   void *arg);

#endif

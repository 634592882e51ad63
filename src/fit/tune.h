/*
 * tune.h
 *		Scoring a grid of settings, and choosing among them.
 */
#ifndef CKNN_TUNE_H
#define CKNN_TUNE_H

#include "fit/sample.h"

/* A row of cknn_tune() */
typedef struct CknnTuningRow
{
	CknnGridPoint point;
	const char *method; /* none, gaussian, pca or current */
	int dims;			/* of the search vector */
	const char *weights;
	const char *settings; /* JSON for cknn_alter_model() */
	bool is_recommended;
	bool keeps_vectors; /* the model's search vectors stay, and nothing is fitted */
} CknnTuningRow;

/* Lists of int */
extern List *cknn_tuning_default_ks(const CknnSample *sample);
extern List *cknn_tuning_default_dims(const CknnSample *sample);

/* Returns a list of CknnTuningRow.  ks must not be empty.  May redraw the sample. */
extern List *cknn_tuning_run(CknnSample *sample, List *ks, List *dims,
							 double tolerance);

#endif

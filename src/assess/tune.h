/*
 * tune.h
 *		Scoring a grid of settings, and choosing among them.
 */
#ifndef CKNN_TUNE_H
#define CKNN_TUNE_H

#include "assess/candidate.h"

/* A row of cknn_tune() */
typedef struct CknnTuningRow
{
	CknnCandidate candidate;
	const char *method; /* none, gaussian or pca */
	int dims;			/* of the search vector */
	const char *weights;
	const char *settings; /* JSON for cknn_alter_model() */
	bool is_recommended;
} CknnTuningRow;

/* Lists of int */
extern List *cknn_tuning_default_ks(const CknnSample *sample);
extern List *cknn_tuning_default_dims(const CknnSample *sample);

/* Returns a list of CknnTuningRow.  ks must not be empty. */
extern List *cknn_tuning_run(const CknnSample *sample, List *ks, List *dims,
							 double tolerance);

#endif

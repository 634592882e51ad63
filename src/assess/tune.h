/*
 * tune.h
 *		Scoring a grid of settings, and choosing among them.
 */
#ifndef CKNN_TUNE_H
#define CKNN_TUNE_H

#include "assess/sample.h"
#include "core/statistics.h"

typedef struct CknnCandidate
{
	const char *method; /* none, gaussian or pca */
	int dims;			/* of the search vector */
	int k;
	CknnWeighting weighting;
	const char *settings; /* JSON for cknn_alter_model() */

	double score; /* NaN if it is undefined */
	double std_error;
	bool is_recommended;

	/* private */
	int64 nrows;
	int64 nright;
	CknnErrors errors;
} CknnCandidate;

/* Lists of int */
extern List *cknn_tuning_default_ks(const CknnSample *sample);
extern List *cknn_tuning_default_dims(const CknnSample *sample);

/* Returns a list of CknnCandidate.  ks must not be empty. */
extern List *cknn_tuning_run(const CknnSample *sample, List *ks, List *dims,
							 double tolerance);

#endif

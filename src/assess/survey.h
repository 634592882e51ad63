/*
 * survey.h
 *		What each row of a sample finds around it, kept so that two search spaces can be
 *		compared.
 *
 * Lengths are distances, except under cosine, where they are those between directions.
 * Only those scale as a projection's guarantees describe.
 */
#ifndef CKNN_SURVEY_H
#define CKNN_SURVEY_H

#include "assess/study.h"
#include "core/statistics.h"

/* Each row is measured against this many of the sample's rows before it. */
#define CKNN_SURVEY_PAIRS 16

typedef struct CknnSighting
{
	double pair_lengths[CKNN_SURVEY_PAIRS]; /* 0 where there is no such pair */
	double kth_length;						/* 0 if it has no neighbors */
	int nneighbors;
	uint32 *neighbors;		  /* hashes of their ids, in order of hash */
	NullableDatum prediction; /* float8 for regression */
} CknnSighting;

typedef struct CknnSurvey
{
	int count;
	CknnSighting *sightings;
	CknnDimension dimension;
	bool is_cut_short; /* some row may have more neighbors than were searched for */

	/* For classification, of 0 or 1 for each row */
	CknnMoments nearest_is_wrong;
	CknnMoments is_near_tie;
} CknnSurvey;

/* Searches for depth neighbors, which must be at least the model's k. */
extern CknnSurvey cknn_survey_run(const CknnStudy *study, CknnPredictor *predictor,
								  int depth);

#endif

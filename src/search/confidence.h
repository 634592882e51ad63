/*
 * confidence.h
 *		A prediction, with how sure a calibrated model is of it.
 */
#ifndef CKNN_CONFIDENCE_H
#define CKNN_CONFIDENCE_H

#include "search/ballot.h"
#include "search/labels.h"

/* A query's vote, in the terms that calibration needs */
typedef struct CknnVote
{
	CknnEvidence evidence;

	/* For each of the evidence's shares */
	Datum *labels;
	double *shares; /* of the vote itself, with any class weights */
} CknnVote;

/* A calibration, made ready for one confidence level */
typedef struct CknnConformal
{
	CknnPredictor *predictor;
	double level;
	double least_accepted;
	CknnLabels *labels; /* NULL if no statement may be run */
} CknnConformal;

typedef struct CknnConfidence
{
	double typicality;

	/* For classification */
	double *probabilities; /* of the vote's labels */
	int label;			   /* the position of the one that is predicted */
	bool is_accepted;
	bool lacks_labels; /* the set would take them, and is missing */
	int set_size;
	Datum *set; /* by their votes, and then in order */

	/* For regression */
	CknnInterval interval;
} CknnConfidence;

extern CknnVote cknn_vote_take(CknnPredictor *predictor, const CknnQuery *query,
							   const CknnBallot *ballot);

/* That of a calibration, or else the label's share.  There must be votes. */
extern double cknn_vote_probability(CknnPredictor *predictor, const CknnVote *vote,
									Datum label);

/* The label that cknn_predict() gives.  There must be votes. */
extern Datum cknn_vote_label(CknnPredictor *predictor, CknnVote vote);

/* The position of a label among count, or -1 */
extern int cknn_label_position(CknnPredictor *predictor, const Datum *labels, int count,
							   Datum label);

/* Its position among the model's rated labels, or -1 */
extern int cknn_label_stratum(CknnPredictor *predictor, Datum label);

/* The model must be calibrated. */
extern CknnConformal cknn_conformal_make(CknnPredictor *predictor, double level,
										 CknnLabels *labels);

/* The query must have a vector. */
extern CknnConfidence cknn_conformal_predict(const CknnConformal *conformal,
											 const CknnQuery *query,
											 const CknnVote *vote);

#endif

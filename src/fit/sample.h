/*
 * sample.h
 *		A sample of a model's training rows, and scoring many ways to vote on it.
 *
 * Each sampled row is predicted from all the other training rows, either by the model
 * or by a variant of it that has other settings and exists only in memory.
 */
#ifndef CKNN_SAMPLE_H
#define CKNN_SAMPLE_H

#include "fit/objective.h"
#include "search/search.h"

typedef struct CknnSample
{
	const CknnModel *model;
	CknnQueries queries; /* the same rows in the same order, under any settings */
	int64 nrows;		 /* of the whole model */
	int64 nscopes;		 /* 1 if it has none */
	int64 nclasses;		 /* 0 for regression */
} CknnSample;

/* Raises an error if the model has too few rows to learn anything from. */
extern CknnSample cknn_sample_begin(const CknnModel *model, int max_rows, int64 seed);

/* The model as cknn_alter_model() would leave it, given these settings as JSON */
extern CknnPredictor *cknn_sample_variant(const CknnSample *sample,
										  const char *settings);

/*
 * If the model's objective weighs classes equally, redraws a sample of its rows, as
 * many as before, with each class as equally represented as can be.
 */
extern void cknn_sample_stratify(const CknnModel *whole, CknnQueries *sample);

/* A way to vote among some variant's neighbors */
typedef struct CknnGridPoint
{
	int k;
	CknnWeights weights;

	/* Results.  The second varies less by chance, and for labels is the Brier score. */
	CknnScore score;
	double squared_error;

	CknnScorer *scorer; /* between beginning and ending */
} CknnGridPoint;

/*
 * These take a list of CknnGridPoint.  The predictor given to begin supplies the types
 * and the objective.  Several samples can then be added, each searched by a variant of
 * that model.  If a variant has the option "candidates", no k may exceed it.
 */
extern void cknn_grid_begin(const List *grid, CknnPredictor *predictor);
extern void cknn_grid_add(const List *grid, const CknnQueries *sample,
						  CknnPredictor *variant);
extern void cknn_grid_end(const List *grid, const CknnModel *model);

typedef struct CknnGridScoring
{
	CknnPredictor *predictor;
	const List *grid;
} CknnGridScoring;

/* Adds one query, whose neighbors are known.  arg is a CknnGridScoring. */
extern void cknn_grid_add_query(const CknnQuery *query, void *arg);

#endif

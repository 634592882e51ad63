/*
 * prediction.h
 *		The columns of the type cknn_prediction.
 */
#ifndef CKNN_PREDICTION_H
#define CKNN_PREDICTION_H

#include "api/result.h"
#include "search/confidence.h"

/* conformal is NULL if the model is not calibrated. */
extern void cknn_put_prediction(CknnResultRow *row, CknnPredictor *predictor,
								const CknnConformal *conformal, const CknnQuery *query,
								const CknnBallot *ballot);

#endif

/*
 * calibrate.h
 *		Calibrating a model, on rows whose targets it did not learn from.
 */
#ifndef CKNN_CALIBRATE_H
#define CKNN_CALIBRATE_H

#include "search/query.h"

#define CKNN_CALIBRATION_ROWS 10000

/*
 * Replaces the model's calibration, in memory.  If no row has a neighbor, it is left
 * with none, and a message of this level says why.
 */
extern void cknn_model_calibrate(CknnModel *model, CknnQueries rows, int elevel);

#endif

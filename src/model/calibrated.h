/*
 * calibrated.h
 *		A model's calibration: how it is stored, and when it stops holding.
 */
#ifndef CKNN_CALIBRATED_H
#define CKNN_CALIBRATED_H

#include "model/model.h"

/* As a JSON object */
extern char *cknn_calibration_print(const CknnModel *model);

/* Returns NULL unless cknn_calibration_print() could have written the JSON. */
extern CknnCalibration *cknn_calibration_read(JsonbValue *json, CknnTask task);

/* Drops a calibration carried over from the old model, if the answers may differ. */
extern void cknn_calibration_follow(const CknnModel *old, CknnModel *model);

#endif

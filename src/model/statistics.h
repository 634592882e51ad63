/*
 * statistics.h
 *		The section of a fit that has its labels, class sizes and calibration.
 */
#ifndef CKNN_STATISTICS_H
#define CKNN_STATISTICS_H

#include "model/json.h"

/* The section as JSON.  salt may be NULL. */
extern char *cknn_statistics_print(const CknnModel *model, const pg_uuid_t *salt);

/* Reads that, into a model that has its options. */
extern void cknn_statistics_parse(CknnModel *model, const char *json);

/* Reads just the keys that the settings of formats 1 and 2 have too. */
extern void cknn_statistics_read(const CknnModelJson *settings);

/* If the labels are an enum's, all that it has: the fit gives positions among them. */
extern ArrayType *cknn_statistics_enum_labels(const CknnModel *model);

#endif

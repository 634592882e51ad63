/*
 * option_columns.h
 *		Setting and printing the options that name the source and its columns, for the
 *		table in options.c.
 */
#ifndef CKNN_OPTION_COLUMNS_H
#define CKNN_OPTION_COLUMNS_H

#include "model/model.h"

extern void cknn_set_source(CknnModel *model, NullableDatum value);
extern const char *cknn_get_source(const CknnModel *model);
extern void cknn_set_features(CknnModel *model, NullableDatum value);
extern const char *cknn_get_features(const CknnModel *model);
extern void cknn_set_target(CknnModel *model, NullableDatum value);
extern const char *cknn_get_target(const CknnModel *model);
extern void cknn_set_scope(CknnModel *model, NullableDatum value);
extern const char *cknn_get_scope(const CknnModel *model);
extern void cknn_set_id(CknnModel *model, NullableDatum value);
extern const char *cknn_get_id(const CknnModel *model);
extern void cknn_set_filter(CknnModel *model, NullableDatum value);
extern const char *cknn_get_filter(const CknnModel *model);
extern void cknn_set_categorical(CknnModel *model, NullableDatum value);
extern const char *cknn_get_categorical(const CknnModel *model);
extern void cknn_set_row_weights(CknnModel *model, NullableDatum value);
extern const char *cknn_get_row_weights(const CknnModel *model);
extern void cknn_set_match(CknnModel *model, NullableDatum value);
extern const char *cknn_get_match(const CknnModel *model);
extern void cknn_set_groups(CknnModel *model, NullableDatum value);
extern const char *cknn_get_groups(const CknnModel *model);

#endif

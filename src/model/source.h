/*
 * source.h
 *		Which relations can be a model's source, and what identifies their rows.
 */
#ifndef CKNN_SOURCE_H
#define CKNN_SOURCE_H

#include "model/model.h"

/* Locks the relation, or raises an error if it cannot be a source. */
extern void cknn_source_set(CknnModel *model, Oid relid);

/* These go by the model's aliases, if it has any.  The first may return NULL. */
extern CknnColumn *cknn_source_find_column(const CknnModel *model, const char *name);
extern CknnColumn *cknn_source_require_column(const CknnModel *model, const char *name,
											  const char *option);

/* False for a materialized view that is not yet populated */
extern bool cknn_source_is_readable(const CknnModel *model);

/* The primary key, or else ctid, or else NIL */
extern List *cknn_source_natural_id(Oid relid);

/* The columns that the option id names, or its default if that is NULL */
extern List *cknn_source_choose_id(Oid relid, const char *option);

#endif

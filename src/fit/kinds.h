/*
 * kinds.h
 *		Deciding whether a column is a number, a category, text, tags or a time.
 */
#ifndef CKNN_KINDS_H
#define CKNN_KINDS_H

#include "fit/summary.h"

/* By the options or else its type.  For text it is open. */
extern CknnKind cknn_kind_declared(const CknnModel *model, const CknnColumn *column);

/* By the values of a text column.  It stays open if they mix numbers and words. */
extern CknnKind cknn_kind_detect(const CknnProfile *profile);

/* For such a mixture, with examples */
extern char *cknn_kind_describe_mixture(const CknnProfile *profile);

/* How the feature is read, and how to say otherwise */
extern char *cknn_kind_describe(const CknnFeature *feature);

#endif

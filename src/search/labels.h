/*
 * labels.h
 *		Every label that a model's rows have now.
 */
#ifndef CKNN_LABELS_H
#define CKNN_LABELS_H

#include "search/predictor.h"

/* Reads labels when they are first asked for, and remembers them. */
typedef struct CknnLabels CknnLabels;

/* For one call of a function.  It allocates in the context that is current now. */
extern CknnLabels *cknn_labels_create(CknnPredictor *predictor);

/*
 * The same, but it keeps one in *kept for the statement's next call, if that would read
 * the same rows.  call_context is the function's fn_mcxt.
 */
extern CknnLabels *cknn_labels_resume(CknnLabels **kept, MemoryContext call_context,
									  CknnPredictor *predictor);

/*
 * These return a list of CknnMapEntry, in order.  For a scope that has no rows, and in
 * a model that has no scopes, the two are the same.
 */
extern const List *cknn_labels_of_model(CknnLabels *labels);
extern const List *cknn_labels_of_scope(CknnLabels *labels, Datum scope);

/*
 * Whether the scope has more than nown rows of this label, where nown is 0 or 1.
 * cknn_labels_of_model() must have been called.
 */
extern bool cknn_labels_scope_has(CknnLabels *labels, Datum scope, Datum label,
								  int nown);

#endif

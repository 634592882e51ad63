/*
 * roc_auc.h
 *		How well vote shares rank each class's rows above the rest: the ROC AUC.
 */
#ifndef CKNN_ROC_AUC_H
#define CKNN_ROC_AUC_H

#include "pg/field.h"
#include "stats/statistics.h"

typedef struct CknnRocAuc CknnRocAuc;

/* It allocates in the context that is current now, and spills past the budget. */
extern CknnRocAuc *cknn_roc_auc_begin(CknnField *target, Size budget_nbytes);

/* What a row gave each of nclasses labels.  It gave none if it has no prediction. */
extern void cknn_roc_auc_add(CknnRocAuc *auc, Datum truth, const Datum *labels,
							 const double *shares, int nclasses);

/* The standard error is NaN unless asked for, since it takes memory for each row. */
extern CknnScore cknn_roc_auc_end(CknnRocAuc *auc, bool with_error);

/* After that: the average precision of the same ranking */
extern CknnScore cknn_roc_auc_precision(const CknnRocAuc *auc);

#endif

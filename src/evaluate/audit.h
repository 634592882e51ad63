/*
 * audit.h
 *		Testing whether a calibrated model's confidence holds.
 */
#ifndef CKNN_AUDIT_H
#define CKNN_AUDIT_H

#include "evaluate/evaluate.h"

typedef struct CknnAudit CknnAudit;

/* The model must be calibrated.  This allocates in the context that is current now. */
extern CknnAudit *cknn_audit_begin(CknnPredictor *predictor);

extern void cknn_audit_add(CknnAudit *audit, const CknnQuery *query,
						   const CknnBallot *ballot);
extern void cknn_audit_report(const CknnAudit *audit, CknnReceiveMetric receive,
							  void *arg);

#endif

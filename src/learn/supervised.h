/*
 * supervised.h
 *		A projection that is learned from the rows' targets.
 */
#ifndef CKNN_SUPERVISED_H
#define CKNN_SUPERVISED_H

#include "kernel/metric.h"
#include "learn/examples.h"

/*
 * Lays the matrix out as cknn_matrix_generate() does.  Components beyond what the rows
 * span are 0.  Overwrites the rows.  Returns false if LAPACK did not converge.
 */
extern bool cknn_supervised(const CknnSpace *space, CknnExamples *examples,
							int ncomponents, float *matrix);

#endif

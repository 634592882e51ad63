/*
 * guc.h
 *		The cknn.* settings.
 */
#ifndef CKNN_GUC_H
#define CKNN_GUC_H

#include "kernel/kernel.h"

/* The kernel that cknn.kernel selects */
extern CknnKernel cknn_kernel;

extern int cknn_probes;
extern int cknn_progress_interval_ms;

extern Size cknn_work_mem_nbytes(void);

/* Sets any setting until the caller's NewGUCNestLevel() ends. */
extern void cknn_guc_override(const char *name, const char *value);

/* In the same way, makes values print so that they read back the same. */
extern void cknn_guc_override_printing(void);

extern void cknn_guc_init(void);

#endif

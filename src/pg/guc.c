/*
 * guc.c
 *		The cknn.* settings.
 */
#include "postgres.h"

#include <limits.h>

#include "utils/guc.h"
#include "utils/plancache.h"

#include "pg/guc.h"

CknnKernel cknn_kernel;
int cknn_probes = 0;
int cknn_progress_interval_ms = 10000;

static int kernel_id = CKNN_KERNEL_AUTO;
static int work_mem_kb = 256 * 1024;

static const struct config_enum_entry kernel_names[] = {
	{"auto", CKNN_KERNEL_AUTO, false},
	{"portable", CKNN_KERNEL_PORTABLE, false},
	{"blas", CKNN_KERNEL_BLAS, false},
	{"avx2", CKNN_KERNEL_AVX2, false},
	{"avx512", CKNN_KERNEL_AVX512, false},
	{"dotprod", CKNN_KERNEL_DOTPROD, false},
	{NULL, 0, false},
};

static bool
check_kernel(int *newval, void **extra, GucSource source)
{
	CknnKernel kernel;

	if (cknn_kernel_choose(*newval, &kernel))
		return true;
	GUC_check_errdetail("This CPU lacks the instructions for that kernel.");
	return false;
}

static void
assign_kernel(int newval, void *extra)
{
	cknn_kernel_choose(newval, &cknn_kernel);
}

/* A plan made while cknn.probes was 0 cannot obey it: see index/probes.c. */
static void
assign_probes(int newval, void *extra)
{
	if (newval > 0 && cknn_probes == 0)
		ResetPlanCache();
}

Size
cknn_work_mem_nbytes(void)
{
	return (Size) work_mem_kb * 1024;
}

void
cknn_guc_override(const char *name, const char *value)
{
	set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
					  false);
}

void
cknn_guc_override_printing(void)
{
	cknn_guc_override("extra_float_digits", "3");
	cknn_guc_override("datestyle", "ISO");
	cknn_guc_override("intervalstyle", "postgres");
}

void
cknn_guc_init(void)
{
	DefineCustomIntVariable("cknn.work_mem",
							"Sets the memory that each process may use for a search.",
							"Larger jobs run in blocks.", &work_mem_kb, work_mem_kb, 64,
							MAX_KILOBYTES, PGC_USERSET, GUC_UNIT_KB, NULL, NULL, NULL);
	DefineCustomEnumVariable("cknn.kernel", "Selects the code that compares vectors.",
							 "Every kernel gives the same answers.", &kernel_id,
							 kernel_id, kernel_names, PGC_USERSET, 0, check_kernel,
							 assign_kernel, NULL);
	DefineCustomIntVariable(
		"cknn.probes", "Sets the number of clusters that an index scan searches.",
		"0 searches as many as an exact answer needs.", &cknn_probes, cknn_probes, 0,
		INT_MAX, PGC_USERSET, GUC_EXPLAIN, NULL, assign_probes, NULL);
	DefineCustomIntVariable("cknn.progress_interval",
							"Sets the time between a long call's reports of progress.",
							"0 turns them off.", &cknn_progress_interval_ms,
							cknn_progress_interval_ms, 0, INT_MAX, PGC_USERSET,
							GUC_UNIT_MS, NULL, NULL, NULL);
	MarkGUCPrefixReserved("cknn");
}

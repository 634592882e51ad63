/*
 * choose.c
 *		The run-time choice of a kernel.
 */
#include "kernel/kernel.h"

/* __builtin_cpu_supports() also checks that the OS saves the wide registers. */
static const CknnRoutines *
widest_routines(void)
{
#ifdef __x86_64__
	if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
		__builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
		__builtin_cpu_supports("avx512vnni"))
		return &cknn_routines_avx512;
	if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
		return &cknn_routines_avx2;
#endif
	return &cknn_routines_portable;
}

bool
cknn_kernel_choose(CknnKernelId id, CknnKernel *kernel)
{
	if (id == CKNN_KERNEL_PORTABLE)
		*kernel = (CknnKernel){"portable", CKNN_FILTER_NONE, &cknn_routines_portable};
	else
		*kernel = (CknnKernel){"blas", CKNN_FILTER_BLAS, widest_routines()};
	return true;
}

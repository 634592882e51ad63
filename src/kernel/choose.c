/*
 * choose.c
 *		The run-time choice of a kernel.
 */
#include "kernel/kernel.h"

#ifdef __linux__
#include <sys/auxv.h>
#endif

/* __builtin_cpu_supports() also checks that the OS saves the wide registers. */
static bool
choose_int8(CknnKernelId id, CknnKernel *kernel)
{
#ifdef __x86_64__
	if (id == CKNN_KERNEL_AVX512 && __builtin_cpu_supports("avx512f") &&
		__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
		__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni"))
	{
		*kernel =
			(CknnKernel){"avx512", CKNN_FILTER_INT8, &cknn_routines_avx512, 0.006};
		return true;
	}
	if (id == CKNN_KERNEL_AVX2 && __builtin_cpu_supports("avx2") &&
		__builtin_cpu_supports("fma"))
	{
		*kernel = (CknnKernel){"avx2", CKNN_FILTER_INT8, &cknn_routines_avx2, 0.013};
		return true;
	}
#endif
#if defined(__aarch64__) && defined(__linux__)
	if (id == CKNN_KERNEL_DOTPROD && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0)
	{
		*kernel =
			(CknnKernel){"dotprod", CKNN_FILTER_INT8, &cknn_routines_dotprod, 0.013};
		return true;
	}
#endif
	return false;
}

bool
cknn_kernel_choose(CknnKernelId id, CknnKernel *kernel)
{
	if (id > CKNN_KERNEL_BLAS)
		return choose_int8(id, kernel);

	*kernel = (CknnKernel){"portable", CKNN_FILTER_NONE, &cknn_routines_portable, 0.03};
	if (id == CKNN_KERNEL_PORTABLE)
		return true;

	/* The BLAS filter, too, decides with the widest routines. */
	if (!(choose_int8(CKNN_KERNEL_AVX512, kernel) ||
		  choose_int8(CKNN_KERNEL_AVX2, kernel) ||
		  choose_int8(CKNN_KERNEL_DOTPROD, kernel)) ||
		id == CKNN_KERNEL_BLAS)
		*kernel = (CknnKernel){"blas", CKNN_FILTER_BLAS, kernel->routines, 0.03};
	return true;
}

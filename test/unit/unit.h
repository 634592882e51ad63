/*
 * unit.h
 *		What the unit tests share.
 */
#ifndef CKNN_UNIT_H
#define CKNN_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "kernel/host.h"
#include "kernel/kernel.h"

#define lengthof(array) ((int) (sizeof(array) / sizeof((array)[0])))

#define assert_same_bits(a, b)                                                         \
	do                                                                                 \
	{                                                                                  \
		double left = (a), right = (b);                                                \
		assert_memory_equal(&left, &right, sizeof(double));                            \
	} while (0)

/* Every test starts from the same seed, and its memory is freed when it ends. */
#define UNIT_TEST(function)                                                            \
	cmocka_unit_test_setup_teardown(function, unit_begin, unit_end)

extern int unit_begin(void **state);
extern int unit_end(void **state);

/* In [-1, 1) */
extern double unit_random(void);
extern float *unit_random_floats(size_t count);

/* Fills kernels with those that this CPU can run, and returns their number. */
#define MAX_KERNELS 8
extern int unit_kernels(CknnKernel *kernels);

/* Counts the calls of cknn_host_check_interrupts() */
extern int64_t unit_ninterrupt_checks;

/* Set by --reduced, for emulators: tests run on fewer and smaller cases. */
extern bool unit_is_reduced;

/* 1 to 130, 784 and 70,000, or a dozen sizes if reduced; then 0 */
extern int unit_next_ndims(int ndims);

extern int test_bounds(void);
extern int test_clusters(void);
extern int test_codes(void);
extern int test_golden(void);
extern int test_kernel(void);
extern int test_learning(void);
extern int test_matrix(void);
extern int test_metric(void);
extern int test_sq4(void);
extern int test_pca(void);
extern int test_residual(void);
extern int test_search(void);
extern int test_statistics(void);
extern int test_vote(void);

#endif

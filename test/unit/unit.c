/*
 * unit.c
 *		The unit tests' program, which also supplies kernel/host.h.
 */
#include "unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool unit_is_reduced;

static void **blocks;
static size_t nblocks;
static size_t max_blocks;

void *
cknn_host_alloc(size_t count, size_t item_nbytes)
{
	void *block = NULL;

	assert_int_equal(posix_memalign(&block, CKNN_CACHE_LINE, count * item_nbytes), 0);
	if (nblocks == max_blocks)
	{
		max_blocks = 2 * max_blocks + 1;
		blocks = reallocarray(blocks, max_blocks, sizeof(void *));
		assert_non_null(blocks);
	}
	blocks[nblocks++] = block;

	/* As floats these bytes are NaN, which shows up any use before they are set. */
	return memset(block, 0xFF, count * item_nbytes);
}

void *
cknn_host_resize(void *old, size_t count, size_t item_nbytes)
{
	size_t point = nblocks;

	if (old == NULL)
		return cknn_host_alloc(count, item_nbytes);
	while (blocks[--point] != old)
		assert_true(point > 0);
	blocks[point] = reallocarray(old, count, item_nbytes);
	assert_non_null(blocks[point]);
	return blocks[point];
}

void
cknn_host_out_of_memory(size_t nbytes)
{
	print_error("OpenBLAS cannot allocate %zu bytes\n", nbytes);
	abort();
}

void
cknn_host_cannot_load(const char *reason)
{
	print_error("could not load OpenBLAS: %s\n", reason);
	abort();
}

void
cknn_host_with_scratch(void (*action)(void *arg), void *arg)
{
	size_t nlasting = nblocks;

	action(arg);
	while (nblocks > nlasting)
		free(blocks[--nblocks]);
}

void
cknn_host_sort(void *items, size_t count, size_t item_nbytes,
			   int (*compare)(const void *a, const void *b, void *arg), void *arg)
{
	qsort_r(items, count, item_nbytes, compare, arg);
}

int64_t unit_ninterrupt_checks;

void
cknn_host_check_interrupts(void)
{
	unit_ninterrupt_checks++;
}

int
unit_begin(void **state)
{
	srand48(1);
	return 0;
}

int
unit_end(void **state)
{
	while (nblocks > 0)
		free(blocks[--nblocks]);
	return 0;
}

double
unit_random(void)
{
	return 2 * drand48() - 1;
}

float *
unit_random_floats(size_t count)
{
	float *values = CKNN_ALLOC(float, count);

	for (size_t i = 0; i < count; i++)
		values[i] = (float) unit_random();
	return values;
}

int
unit_kernels(CknnKernel *kernels)
{
	int count = 0;

	for (int id = CKNN_KERNEL_PORTABLE; id <= CKNN_KERNEL_DOTPROD; id++)
		count += cknn_kernel_choose(id, &kernels[count]);
	return count;
}

int
unit_next_ndims(int ndims)
{
	if (unit_is_reduced)
		return ndims < 130 ? ndims + 1 + ndims / 2 : 0;
	return ndims < 130 ? ndims + 1 : ndims == 130 ? 784 : ndims == 784 ? 70000 : 0;
}

static void
print_kernels(void)
{
	CknnKernel kernels[MAX_KERNELS];
	int nkernels = unit_kernels(kernels);

	printf("Kernels:");
	for (int i = 0; i < nkernels; i++)
		printf(" %s", kernels[i].name);
	printf("\n");
}

int
main(int argc, char **argv)
{
	int nfailed;

	unit_is_reduced = argc > 1 && strcmp(argv[1], "--reduced") == 0;
	print_kernels();
	nfailed = test_bounds() + test_clusters() + test_codes() + test_golden() +
			  test_kernel() + test_learning() + test_matrix() + test_metric() +
			  test_sq4() + test_pca() + test_residual() + test_search() +
			  test_statistics() + test_vote();
	return nfailed != 0;
}

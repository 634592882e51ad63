/*
 * test_codes.c
 *		The int8 filter's products are exact, even where its sums are at their largest.
 */
#include "unit.h"

#include <math.h>

#include "knn/quantized.h"

/* Vectors that fill a sum: constant, in half of each run, or in a short stretch */
static float
feature(int shape, int i)
{
	float sign = shape % 2 == 0 ? 1 : -1;

	switch (shape / 2)
	{
		case 0:
			return sign;
		case 1:
			return i % CKNN_CODE_RUN < 2 ? sign : 0;
		default:
			return i < 9 ? sign : 0;
	}
}

static double
product(const CknnQuantized *panel, int member, const CknnQuantized *group, int slot)
{
	const int8_t *codes = cknn_quantized_from(group, slot).codes;
	double sum = 0;

	for (size_t i = 0; i < group->nruns * CKNN_CODE_RUN; i++)
	{
		size_t run = i / CKNN_CODE_RUN * CKNN_PANEL + member;

		sum +=
			codes[i] *
			((uint8_t) panel->set.codes[run * CKNN_CODE_RUN + i % CKNN_CODE_RUN] - 128);
	}
	return sum * panel->set.bounds.scale[member] * group->set.bounds.scale[slot];
}

static void
check_products(const CknnSpace *space)
{
	float *vector = CKNN_ALLOC_ZERO(float, space->ndims);
	float dots[CKNN_GROUP][CKNN_PANEL];
	uint64_t kept[CKNN_GROUP];
	CknnFrame frame;
	CknnQuantized panel;
	CknnQuantized group;

	cknn_frame_init(&frame, space, vector, 1);
	cknn_quantized_init(&panel, &frame, CKNN_QUANTIZED_PANELS, space->ndims,
						CKNN_GROUP);
	cknn_quantized_init(&group, &frame, CKNN_QUANTIZED_CODES, space->ndims, CKNN_GROUP);
	for (int shape = 0; shape < CKNN_GROUP; shape++)
	{
		for (int i = 0; i < space->ndims; i++)
			vector[i] = feature(shape, i);
		cknn_quantized_set(&panel, shape, vector);
		cknn_quantized_set(&group, shape, vector);
	}
	space->kernel.routines->filter_codes(&panel.set, &group.set,
										 (int[]){0, 1, 2, 3, 4, 5}, CKNN_GROUP,
										 group.nruns, kept, (float *) dots);
	for (int slot = 0; slot < CKNN_GROUP; slot++)
		for (int member = 0; member < CKNN_GROUP; member++)
		{
			double expected = product(&panel, member, &group, slot);

			assert_true(fabs(dots[slot][member] - expected) <=
						0x1p-21 * fabs(expected));
		}
}

static void
largest_sums_do_not_wrap(void **state)
{
	CknnKernel kernels[MAX_KERNELS];

	for (int i = unit_kernels(kernels) - 1; i >= 0; i--)
		for (int ndims = 1; kernels[i].filter == CKNN_FILTER_INT8 && ndims != 0;
			 ndims = unit_next_ndims(ndims))
			check_products(&(CknnSpace){.kernel = kernels[i], .ndims = ndims});
}

int
test_codes(void)
{
	const struct CMUnitTest tests[] = {
		UNIT_TEST(largest_sums_do_not_wrap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

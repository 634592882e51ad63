/*
 * sketch.c
 *		Rounded copies of vectors, from which a filter can prove that a pair is far
 *		apart.
 *
 * Let each copy z lie within e of its vector's true place in the frame, and call
 * r = radius + e its reach.  By the triangle inequality, two vectors are within the
 * sum of their radii only if |za - zb| <= ra + rb.  Squared and rearranged, that is
 *
 *		za.zb + ra rb >= (|za|^2 - ra^2) / 2 + (|zb|^2 - rb^2) / 2
 *
 * which costs one dot product a pair, as the right side is a term for each vector: its
 * offset.  Every quantity in the test is at most |za|^2 + ra^2 + |zb|^2 + rb^2 in
 * size.  So lowering each offset by margin * (|z|^2 + r^2) pays for evaluating the test
 * in float4, and the filter never discards a pair that it should keep.
 */
#include "core/sketch.h"

#include <math.h>
#include <string.h>

#include "core/host.h"

/* The relative error of one float4 operation */
#define ROUNDOFF 0x1p-24

/* Covers the test's own few operations, and all the float8 sums that lead to it. */
#define TEST_MARGIN (16 * ROUNDOFF)

/*
 * Squares between these neither overflow float4 in the test nor lose anything that
 * matters to underflow.  Every offset gives up the first; a vector past the second is
 * never discarded.
 */
#define TINY_SQ 0x1p-100
#define HUGE_SQ 0x1p100

/* Vectors that a frame is fitted to */
#define FRAME_SAMPLE 256

void
cknn_frame_init(CknnFrame *frame, const CknnSpace *space, const float *vectors,
				int count)
{
	size_t ndims = space->ndims;
	int nsampled = CKNN_MIN(count, FRAME_SAMPLE);
	size_t stride = ndims * (count / nsampled);
	double *center = memset(CKNN_ALLOC(double, ndims), 0, ndims * sizeof(double));
	double largest = 0;
	int exponent;

	for (int i = 0; i < nsampled; i++)
		for (size_t j = 0; j < ndims; j++)
			center[j] += vectors[i * stride + j];
	for (size_t j = 0; j < ndims; j++)
		largest = CKNN_MAX(largest, fabs(center[j]) / nsampled);
	for (size_t j = 0; j < ndims; j++)
		largest = CKNN_MAX(largest, fabs(vectors[j]));

	frexp(largest, &exponent);
	frame->space = space;
	frame->gain = ldexp(1, -exponent);
	frame->center = center;
	for (size_t j = 0; j < ndims; j++)
		center[j] *= frame->gain / nsampled;
}

void
cknn_sketch_init(CknnSketch *sketch, const CknnFrame *frame, int capacity)
{
	size_t ndims = frame->space->ndims;
	size_t nslots = CKNN_ROUND_UP(capacity, CKNN_PANEL);

	/* In any order of summation, a dot product is off by at most gamma |za| |zb|. */
	double gamma = ndims * ROUNDOFF / (1 - ndims * ROUNDOFF);

	sketch->frame = frame;
	sketch->margin = TEST_MARGIN + gamma / 2;
	sketch->values = CKNN_ALLOC(float, (size_t) capacity *ndims);
	sketch->norm_sq = CKNN_ALLOC(double, capacity);
	sketch->error = CKNN_ALLOC(double, capacity);
	sketch->bounds.reach = memset(CKNN_ALLOC(float, nslots), 0, nslots * sizeof(float));
	sketch->bounds.offset =
		memset(CKNN_ALLOC(float, nslots), 0, nslots * sizeof(float));
}

void
cknn_sketch_set(CknnSketch *sketch, int slot, const float *vector, double radius)
{
	const CknnFrame *frame = sketch->frame;
	size_t ndims = frame->space->ndims;
	double norm_sq = frame->space->kernel.routines->shift(
		vector, frame->gain, frame->center, ndims, sketch->values + slot * ndims);

	sketch->norm_sq[slot] = norm_sq;
	sketch->error[slot] = 2 * ROUNDOFF * sqrt(norm_sq) + TINY_SQ;
	cknn_sketch_set_radius(sketch, slot, radius);
}

void
cknn_sketch_set_radius(CknnSketch *sketch, int slot, double radius)
{
	double reach = radius * sketch->frame->gain + sketch->error[slot];
	double reach_sq = reach * reach;
	double norm_sq = sketch->norm_sq[slot];

	if (norm_sq + reach_sq < HUGE_SQ)
	{
		sketch->bounds.reach[slot] = (float) reach;
		sketch->bounds.offset[slot] = (float) ((norm_sq - reach_sq) / 2 - TINY_SQ -
											   sketch->margin * (norm_sq + reach_sq));
	}
	else
	{
		sketch->bounds.reach[slot] = 0;
		sketch->bounds.offset[slot] = -INFINITY;
	}
}

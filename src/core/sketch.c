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
 *
 * Under cosine, a vector's true place is its direction, and the distance is half the
 * square of that between two places.  A zero vector is at distance 1 from all others,
 * so it is given an axis of its own: that adds 1 to |z|^2, and nothing to any product.
 */
#include "core/sketch.h"

#include <math.h>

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

/* An upper bound on the rounding of a cosine or a norm of a million terms */
#define COSINE_MARGIN 0x1p-32

/* A frame is fitted to at most this many vectors. */
#define FRAME_SAMPLE 256

static bool
is_cosine(const CknnFrame *frame)
{
	return frame->space->metric == CKNN_METRIC_COSINE;
}

/* What to multiply a vector by to get its place */
static double
place_factor(const CknnFrame *frame, const float *vector)
{
	return is_cosine(frame) ? cknn_inverse_norm(frame->space, vector) : frame->gain;
}

void
cknn_frame_init(CknnFrame *frame, const CknnSpace *space, const float *vectors,
				int count)
{
	size_t ndims = space->ndims;
	int nsampled = CKNN_MIN(count, FRAME_SAMPLE);
	size_t stride = ndims * (count / nsampled);
	double *center = CKNN_ALLOC_ZERO(double, ndims);
	double largest = 0;
	int exponent = 0;

	CKNN_ASSERT(cknn_metric_uses_dots(space->metric));
	*frame = (CknnFrame){.space = space, .gain = 1, .center = center};
	for (int i = 0; i < nsampled; i++)
	{
		double factor = place_factor(frame, vectors + i * stride) / nsampled;

		for (size_t j = 0; j < ndims; j++)
			center[j] += vectors[i * stride + j] * factor;
	}
	for (size_t j = 0; j < ndims; j++)
		largest = CKNN_MAX(largest, CKNN_MAX(fabs(center[j]), fabsf(vectors[j])));
	if (!is_cosine(frame))
		frexp(largest, &exponent);

	frame->gain = ldexp(1, -exponent);
	frame->inverse_gain = ldexp(1, exponent);
	frame->values = CKNN_ALLOC(float, ndims);
	frame->codes = CKNN_ALLOC_ZERO(int8_t, CKNN_ROUND_UP(ndims, CKNN_CODE_RUN));
	for (size_t j = 0; j < ndims; j++)
		center[j] *= frame->gain;
}

void
cknn_sketch_init(CknnSketch *sketch, const CknnFrame *frame, CknnSketchKind kind,
				 int capacity)
{
	size_t ndims = frame->space->ndims;

	/* Filters read whole panels and groups, and their callers ignore the excess. */
	size_t nslots = kind == CKNN_SKETCH_CODES ? CKNN_ROUND_UP(capacity, CKNN_GROUP)
											  : CKNN_ROUND_UP(capacity, CKNN_PANEL);

	*sketch = (CknnSketch){.frame = frame, .kind = kind, .margin = TEST_MARGIN};
	if (kind == CKNN_SKETCH_FLOATS)
	{
		/*
		 * In any order of summation, a dot product is off by at most gamma |za| |zb|
		 * (Higham, Accuracy and Stability of Numerical Algorithms, 3.1).
		 */
		double gamma = (double) ndims * ROUNDOFF / (1 - (double) ndims * ROUNDOFF);

		sketch->margin += gamma / 2;
		sketch->values = cknn_host_alloc(capacity, sizeof(float) * ndims);
	}
	else
		sketch->nruns = CKNN_ROUND_UP(ndims, CKNN_CODE_RUN) / CKNN_CODE_RUN;

	sketch->norm_sq = CKNN_ALLOC(double, capacity);
	sketch->error = CKNN_ALLOC(double, capacity);
	sketch->set.codes =
		CKNN_ALLOC_ZERO(int8_t, (size_t) nslots * sketch->nruns * CKNN_CODE_RUN);
	sketch->set.bias =
		CKNN_ALLOC_ZERO(uint32_t, (size_t) nslots * CKNN_SEGMENTS(sketch->nruns));
	sketch->set.bounds =
		(CknnBounds){CKNN_ALLOC_ZERO(float, nslots), CKNN_ALLOC_ZERO(float, nslots),
					 CKNN_ALLOC_ZERO(float, nslots)};
}

size_t
cknn_sketch_codes_nbytes(int ndims)
{
	size_t nruns = CKNN_ROUND_UP(ndims, CKNN_CODE_RUN) / CKNN_CODE_RUN;

	return nruns * CKNN_CODE_RUN + sizeof(uint32_t) * CKNN_SEGMENTS(nruns) +
		   2 * sizeof(double) + 3 * sizeof(float);
}

static void
store_codes(CknnSketch *sketch, size_t slot, const int8_t *codes)
{
	size_t nbytes = sketch->nruns * CKNN_CODE_RUN;
	size_t member = slot % CKNN_PANEL;
	int8_t *place =
		sketch->set.codes + (slot - member) * nbytes + member * CKNN_CODE_RUN;

	if (sketch->kind == CKNN_SKETCH_CODES)
	{
		memcpy(sketch->set.codes + slot * nbytes, codes, nbytes);
		sketch->frame->space->kernel.routines->find_bias(
			codes, sketch->nruns, cknn_sketch_from(sketch, slot).bias);
		return;
	}
	for (size_t i = 0; i < nbytes; i += CKNN_CODE_RUN)
	{
		uint32_t run;

		memcpy(&run, codes + i, sizeof(run));
		run ^= 0x80808080;
		memcpy(place + i * CKNN_PANEL, &run, sizeof(run));
	}
}

/* Replaces a slot's floats, which are in the frame's scratch space, with codes. */
static void
round_to_codes(CknnSketch *sketch, int slot)
{
	const CknnFrame *frame = sketch->frame;
	const CknnRoutines *routines = frame->space->kernel.routines;
	int ndims = frame->space->ndims;
	int max_code =
		sketch->kind == CKNN_SKETCH_CODES ? routines->max_signed_code : INT8_MAX;
	double norm_sq = sketch->norm_sq[slot];
	CknnRounding rounding;

	/* With a scale of 0 the copy is the origin, whatever codes the slot holds. */
	if (!(norm_sq > TINY_SQ && norm_sq < HUGE_SQ))
	{
		sketch->set.bounds.scale[slot] = 0;
		sketch->error[slot] += sqrt(norm_sq);
		sketch->norm_sq[slot] = 0;
		return;
	}

	/* Keep the dot product of two vectors of codes within 32 bits. */
	if (ndims > INT32_MAX / (max_code * max_code))
		max_code = (int) sqrt((double) INT32_MAX / ndims);
	rounding = routines->encode(frame->values, ndims, max_code, frame->codes);
	store_codes(sketch, slot, frame->codes);
	sketch->set.bounds.scale[slot] = (float) rounding.unit;
	sketch->error[slot] += rounding.error * rounding.unit;
	sketch->norm_sq[slot] = (double) rounding.sum_sq * rounding.unit * rounding.unit;
}

void
cknn_sketch_set(CknnSketch *sketch, int slot, const float *vector, double radius)
{
	const CknnFrame *frame = sketch->frame;
	size_t ndims = frame->space->ndims;
	bool as_floats = sketch->kind == CKNN_SKETCH_FLOATS;
	double factor = place_factor(frame, vector);
	double norm_sq = frame->space->kernel.routines->shift(
		vector, factor, frame->center, ndims,
		as_floats ? sketch->values + slot * ndims : frame->values);

	sketch->norm_sq[slot] = norm_sq;
	sketch->error[slot] = 2 * ROUNDOFF * sqrt(norm_sq) + TINY_SQ;
	if (!as_floats)
		round_to_codes(sketch, slot);
	if (is_cosine(frame))
	{
		sketch->norm_sq[slot] += factor == 0;
		sketch->error[slot] += COSINE_MARGIN;
	}
	cknn_sketch_set_radius(sketch, slot, radius);
}

void
cknn_sketch_set_radius(CknnSketch *sketch, int slot, double radius)
{
	double span = is_cosine(sketch->frame) ? sqrt(2 * (radius + COSINE_MARGIN))
										   : radius * sketch->frame->gain;
	double reach = span + sketch->error[slot];
	double reach_sq = reach * reach;
	double norm_sq = sketch->norm_sq[slot];

	CKNN_ASSERT(radius >= 0);
	if (norm_sq + reach_sq < HUGE_SQ)
	{
		sketch->set.bounds.reach[slot] = (float) reach;
		sketch->set.bounds.offset[slot] =
			(float) ((norm_sq - reach_sq) / 2 - TINY_SQ -
					 sketch->margin * (norm_sq + reach_sq));
	}
	else
	{
		sketch->set.bounds.reach[slot] = 0;
		sketch->set.bounds.offset[slot] = -INFINITY;
	}
}

CknnInterval
cknn_sketch_distance(const CknnSketch *a, int a_slot, const CknnSketch *b, int b_slot,
					 float dot)
{
	double norms_sq = a->norm_sq[a_slot] + b->norm_sq[b_slot];
	double error = a->error[a_slot] + b->error[b_slot];
	double dist_sq = norms_sq - 2.0 * dot;
	double doubt_sq = 2 * (a->margin * norms_sq + TINY_SQ);
	double low = (sqrt(CKNN_MAX(dist_sq - doubt_sq, 0)) - error) * (1 - ROUNDOFF);
	double high = (sqrt(dist_sq + doubt_sq) + error) * (1 + ROUNDOFF);

	CKNN_ASSERT(a->frame == b->frame);
	if (!(norms_sq + error * error < HUGE_SQ))
		return (CknnInterval){0, INFINITY};
	if (is_cosine(a->frame))
		return (CknnInterval){low * fabs(low) / 2 - COSINE_MARGIN,
							  high * high / 2 + COSINE_MARGIN};
	return (CknnInterval){low * a->frame->inverse_gain, high * a->frame->inverse_gain};
}

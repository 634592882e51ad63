/*
 * sketch.c
 *		Rounded copies of vectors, from which a filter can prove that a pair is far
 *		apart.
 *
 * Let each copy z lie within e of its vector's true place in the frame, and call
 * r = span + e its reach.  By the triangle inequality, two places are within the sum
 * of their spans only if |za - zb| <= ra + rb.  Squared and rearranged, that is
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

#include <float.h>

#include "core/host.h"

/* Covers the test's own few operations, and all the float8 sums that lead to it. */
#define TEST_MARGIN (16 * CKNN_ROUNDOFF)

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
	frame->codes = CKNN_ALLOC_ZERO(int8_t, CKNN_ROUND_UP(ndims, CKNN_LANES));
	for (size_t j = 0; j < ndims; j++)
		center[j] *= frame->gain;
}

CknnCopy
cknn_frame_copy(const CknnFrame *frame, const float *vector, float *values)
{
	double factor = place_factor(frame, vector);
	double norm_sq = frame->space->kernel.routines->shift(vector, factor, frame->center,
														  frame->space->ndims, values);

	return (CknnCopy){values, norm_sq,
					  2 * CKNN_ROUNDOFF * sqrt(norm_sq) + CKNN_TINY_SQ +
						  (is_cosine(frame) ? COSINE_MARGIN : 0),
					  factor == 0};
}

float
cknn_frame_span(const CknnFrame *frame, double distance)
{
	double span = is_cosine(frame) ? sqrt(2 * (distance + COSINE_MARGIN))
								   : distance * frame->gain;

	return span < FLT_MAX / 2 ? (float) (span * (1 + 2 * CKNN_ROUNDOFF) + FLT_MIN)
							  : INFINITY;
}

double
cknn_frame_distance(const CknnFrame *frame, float span)
{
	double most = span * (1 + CKNN_ROUNDOFF);

	return is_cosine(frame) ? most * most / 2 + COSINE_MARGIN
							: most * frame->inverse_gain;
}

void
cknn_sketch_init(CknnSketch *sketch, const CknnFrame *frame, CknnSketchKind kind,
				 int ndims, int capacity)
{
	/* Filters read whole panels, and their callers ignore the excess. */
	size_t nslots =
		kind == CKNN_SKETCH_CODES ? capacity : CKNN_ROUND_UP(capacity, CKNN_PANEL);

	CKNN_ASSERT(ndims <= frame->space->ndims);
	*sketch = (CknnSketch){frame, kind, ndims, TEST_MARGIN};
	if (kind == CKNN_SKETCH_FLOATS)
	{
		/*
		 * In any order of summation, a dot product is off by at most gamma |za| |zb|
		 * (Higham, Accuracy and Stability of Numerical Algorithms, 3.1).
		 */
		double gamma =
			(double) ndims * CKNN_ROUNDOFF / (1 - (double) ndims * CKNN_ROUNDOFF);

		sketch->margin += gamma / 2;
		sketch->values = cknn_host_alloc(capacity, sizeof(float) * ndims);
	}
	else
		sketch->nruns = CKNN_ROUND_UP(ndims, CKNN_CODE_RUN) / CKNN_CODE_RUN;

	sketch->norm_sq = CKNN_ALLOC(double, capacity);
	sketch->error = CKNN_ALLOC(double, capacity);

	/* A product with a line reads past the last slot's codes. */
	sketch->set.codes = CKNN_ALLOC_ZERO(
		int8_t, (size_t) nslots * sketch->nruns * CKNN_CODE_RUN + CKNN_LINE_CODES);
	sketch->set.bias =
		CKNN_ALLOC_ZERO(uint32_t, (size_t) nslots * CKNN_SEGMENTS(sketch->nruns));
	sketch->set.bounds =
		(CknnBounds){CKNN_ALLOC_ZERO(float, nslots), CKNN_ALLOC_ZERO(float, nslots),
					 CKNN_ALLOC_ZERO(float, nslots)};
}

CknnSketch
cknn_sketch_lines(const CknnSketch *panels, int count)
{
	size_t nbytes = CKNN_ROUND_UP(panels->ndims, CKNN_LINE_CODES);
	CknnSketch lines = *panels;

	lines.kind = CKNN_SKETCH_LINES;
	lines.nruns = nbytes / CKNN_CODE_RUN;
	lines.set.codes =
		memset(CKNN_ALLOC(int8_t, count * nbytes),
			   panels->frame->space->kernel.routines->line_padding, count * nbytes);
	for (size_t slot = 0; slot < (size_t) count; slot++)
	{
		size_t member = slot % CKNN_PANEL;
		const int8_t *runs =
			cknn_sketch_from(panels, slot - member).codes + member * CKNN_CODE_RUN;
		int8_t *line = lines.set.codes + slot * nbytes;

		for (size_t i = 0; i < panels->nruns * CKNN_CODE_RUN; i += CKNN_CODE_RUN)
			memcpy(line + i, runs + i * CKNN_PANEL, CKNN_CODE_RUN);
	}
	return lines;
}

size_t
cknn_sketch_codes_nbytes(int ndims)
{
	size_t nruns = CKNN_ROUND_UP(ndims, CKNN_CODE_RUN) / CKNN_CODE_RUN;

	return nruns * CKNN_CODE_RUN + sizeof(uint32_t) * CKNN_SEGMENTS(nruns) +
		   2 * sizeof(double) + 3 * sizeof(float);
}

static int32_t
sum_codes(const int8_t *codes, size_t count)
{
	int32_t sum = 0;

	for (size_t i = 0; i < count; i++)
		sum += codes[i];
	return sum;
}

static void
store_codes(CknnSketch *sketch, size_t slot, int8_t *codes)
{
	size_t ndims = sketch->ndims;
	size_t nbytes = sketch->nruns * CKNN_CODE_RUN;
	size_t member = slot % CKNN_PANEL;
	int8_t *place =
		sketch->set.codes + (slot - member) * nbytes + member * CKNN_CODE_RUN;

	for (size_t i = ndims; i < nbytes; i++)
		codes[i] = 0;
	if (sketch->kind == CKNN_SKETCH_CODES)
	{
		if (sketch->sums != NULL)
			sketch->sums[slot] = sum_codes(codes, ndims);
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

static void
round_to_codes(CknnSketch *sketch, int slot, const float *values)
{
	const CknnFrame *frame = sketch->frame;
	const CknnRoutines *routines = frame->space->kernel.routines;
	int ndims = sketch->ndims;
	int max_code =
		sketch->kind == CKNN_SKETCH_CODES ? routines->max_signed_code : INT8_MAX;
	double norm_sq = sketch->norm_sq[slot];
	CknnRounding rounding;

	/* With a scale of 0 the copy is the origin, whatever codes the slot holds. */
	if (!(norm_sq > CKNN_TINY_SQ && norm_sq < CKNN_HUGE_SQ))
	{
		sketch->set.bounds.scale[slot] = 0;
		sketch->error[slot] += sqrt(norm_sq);
		sketch->norm_sq[slot] = 0;
		return;
	}

	/* Keep the dot product of two vectors of codes within 32 bits. */
	if (ndims > INT32_MAX / (max_code * max_code))
		max_code = (int) sqrt((double) INT32_MAX / ndims);
	rounding = routines->encode(values, ndims, max_code, frame->codes);
	store_codes(sketch, slot, frame->codes);
	sketch->set.bounds.scale[slot] = (float) rounding.unit;
	sketch->error[slot] += rounding.error * rounding.unit;
	sketch->norm_sq[slot] = (double) rounding.sum_sq * rounding.unit * rounding.unit;
}

static inline void
store(CknnSketch *sketch, int slot, CknnCopy copy)
{
	sketch->norm_sq[slot] = copy.norm_sq;
	sketch->error[slot] = copy.error;
	if (sketch->kind != CKNN_SKETCH_FLOATS)
		round_to_codes(sketch, slot, copy.values);
	else
		CKNN_ASSERT(copy.values == sketch->values + (size_t) slot * sketch->ndims);
	sketch->norm_sq[slot] += copy.has_own_axis;
	cknn_sketch_set_span(sketch, slot, 0);
}

void
cknn_sketch_store(CknnSketch *sketch, int slot, CknnCopy copy)
{
	store(sketch, slot, copy);
}

void
cknn_sketch_set(CknnSketch *sketch, int slot, const float *vector)
{
	float *values = sketch->kind == CKNN_SKETCH_FLOATS
						? sketch->values + (size_t) slot * sketch->ndims
						: sketch->frame->values;

	store(sketch, slot, cknn_frame_copy(sketch->frame, vector, values));
}

void
cknn_sketch_set_span(CknnSketch *sketch, int slot, float span)
{
	double reach = span + sketch->error[slot];
	double reach_sq = reach * reach;
	double norm_sq = sketch->norm_sq[slot];

	CKNN_ASSERT(span >= 0);
	if (norm_sq + reach_sq < CKNN_HUGE_SQ)
	{
		sketch->set.bounds.reach[slot] = (float) reach;
		sketch->set.bounds.offset[slot] =
			(float) ((norm_sq - reach_sq) / 2 - CKNN_TINY_SQ -
					 sketch->margin * (norm_sq + reach_sq));
	}
	else
	{
		sketch->set.bounds.reach[slot] = 0;
		sketch->set.bounds.offset[slot] = -INFINITY;
	}
}

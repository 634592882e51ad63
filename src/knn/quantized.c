/*
 * quantized.c
 *		Rounded copies of vectors, from which a filter can prove that a pair is far
 *		apart.
 *
 * Let each copy z lie within e of its vector's true point in the frame, and call r =
 * radius + e its reach.  By the triangle inequality, two points are within the sum of
 * their radii only if |za - zb| <= ra + rb.  Squared and rearranged, that is
 *
 *		za.zb + ra rb >= (|za|^2 - ra^2) / 2 + (|zb|^2 - rb^2) / 2
 *
 * which costs one dot product a pair, as the right side is a term for each vector: its
 * offset.  Every quantity in the test is at most |za|^2 + ra^2 + |zb|^2 + rb^2 in
 * size.  So lowering each offset by margin * (|z|^2 + r^2) pays for evaluating the test
 * in float4, and the filter never discards a pair that it should keep.
 *
 * Under cosine, a vector's true point is its direction, and the distance is half the
 * square of that between two points.  A zero vector is at distance 1 from all others,
 * so it is given an axis of its own: that adds 1 to |z|^2, and nothing to any product.
 */
#include "knn/quantized.h"

#include <float.h>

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

/* What to multiply a vector by to get its point */
static double
point_factor(const CknnFrame *frame, const float *vector)
{
	return is_cosine(frame) ? cknn_inverse_norm(frame->space, vector) : frame->gain;
}

void
cknn_frame_init(CknnFrame *frame, const CknnSpace *space, const float *vectors,
				int count)
{
	CKNN_ASSERT(cknn_metric_uses_dots(space->metric));
	*frame = (CknnFrame){.space = space,
						 .center = CKNN_ALLOC(double, space->ndims),
						 .values = CKNN_ALLOC(float, space->ndims),
						 .codes = CKNN_ALLOC_ZERO(
							 int8_t, CKNN_ROUND_UP((size_t) space->ndims, CKNN_LANES))};
	cknn_frame_refit(frame, vectors, count);
}

void
cknn_frame_refit(CknnFrame *frame, const float *vectors, int count)
{
	size_t ndims = frame->space->ndims;
	int nsampled = CKNN_MIN(count, FRAME_SAMPLE);
	size_t stride = ndims * (count / nsampled);
	double *center = memset(frame->center, 0, sizeof(double) * ndims);
	double largest = 0;
	int exponent = 0;

	frame->gain = 1;
	for (int i = 0; i < nsampled; i++)
	{
		double factor = point_factor(frame, vectors + i * stride) / nsampled;

		for (size_t j = 0; j < ndims; j++)
			center[j] += vectors[i * stride + j] * factor;
	}
	for (size_t j = 0; j < ndims; j++)
		largest = CKNN_MAX(largest, CKNN_MAX(fabs(center[j]), fabsf(vectors[j])));
	if (!is_cosine(frame))
		frexp(largest, &exponent);

	frame->gain = ldexp(1, -exponent);
	frame->inverse_gain = ldexp(1, exponent);
	for (size_t j = 0; j < ndims; j++)
		center[j] *= frame->gain;
}

CknnCopy
cknn_frame_copy(const CknnFrame *frame, const float *vector, float *values)
{
	double factor = point_factor(frame, vector);
	double norm_sq = frame->space->kernel.routines->shift(vector, factor, frame->center,
														  frame->space->ndims, values);

	return (CknnCopy){values, norm_sq,
					  2 * CKNN_ROUNDOFF * sqrt(norm_sq) + CKNN_TINY_SQ +
						  (is_cosine(frame) ? COSINE_MARGIN : 0),
					  factor == 0};
}

float
cknn_frame_scale(const CknnFrame *frame, double distance)
{
	double scaled = is_cosine(frame) ? sqrt(2 * (distance + COSINE_MARGIN))
									 : distance * frame->gain;

	return scaled < FLT_MAX / 2 ? (float) (scaled * (1 + 2 * CKNN_ROUNDOFF) + FLT_MIN)
								: INFINITY;
}

double
cknn_frame_unscale(const CknnFrame *frame, float scaled)
{
	double most = scaled * (1 + CKNN_ROUNDOFF);

	return is_cosine(frame) ? most * most / 2 + COSINE_MARGIN
							: most * frame->inverse_gain;
}

static void
lay_out(CknnQuantized *quantized, CknnArena *arena, size_t nslots)
{
	CknnCodes *set = &quantized->set;

	quantized->norm_sq = CKNN_TAKE(arena, double, nslots);
	quantized->error = CKNN_TAKE(arena, double, nslots);

	/* A product with a line reads past the last slot's codes. */
	set->codes = CKNN_TAKE(arena, int8_t,
						   nslots * quantized->nruns * CKNN_CODE_RUN + CKNN_LINE_CODES);
	set->bias = CKNN_TAKE(arena, uint32_t, nslots * CKNN_SEGMENTS(quantized->nruns));
	set->bounds.reach = CKNN_TAKE(arena, float, nslots);
	set->bounds.offset = CKNN_TAKE(arena, float, nslots);
	set->bounds.scale = CKNN_TAKE(arena, float, nslots);
}

void
cknn_quantized_init(CknnQuantized *quantized, const CknnFrame *frame,
					CknnQuantizedKind kind, int ndims, int capacity)
{
	/* Filters read whole panels, and their callers ignore the excess. */
	size_t nslots =
		kind == CKNN_QUANTIZED_CODES ? capacity : CKNN_ROUND_UP(capacity, CKNN_PANEL);
	CknnArena measured = {0};

	CKNN_ASSERT(ndims <= frame->space->ndims);
	*quantized = (CknnQuantized){frame, kind, ndims, TEST_MARGIN};
	if (kind == CKNN_QUANTIZED_FLOATS)
	{
		/*
		 * In any order of summation, a dot product is off by at most gamma |za| |zb|
		 * (Higham, Accuracy and Stability of Numerical Algorithms, 3.1).
		 */
		double gamma =
			(double) ndims * CKNN_ROUNDOFF / (1 - (double) ndims * CKNN_ROUNDOFF);

		quantized->margin += gamma / 2;
		quantized->values = cknn_host_alloc(capacity, sizeof(float) * ndims);
	}
	else
		quantized->nruns = CKNN_DIVIDE_UP(ndims, CKNN_CODE_RUN);
	lay_out(quantized, &measured, nslots);
	lay_out(quantized, &(CknnArena){CKNN_ALLOC_ZERO(char, measured.nbytes)}, nslots);
}

CknnQuantized
cknn_quantized_place(CknnArena *arena, int ndims, int capacity, bool with_sums)
{
	CknnQuantized codes = {NULL, CKNN_QUANTIZED_CODES, ndims, TEST_MARGIN,
						   .nruns = CKNN_DIVIDE_UP(ndims, CKNN_CODE_RUN)};

	lay_out(&codes, arena, capacity);
	if (with_sums)
		codes.sums = CKNN_TAKE(arena, int32_t, capacity);
	return codes;
}

CknnQuantized
cknn_quantized_slice(const CknnQuantized *codes, const CknnFrame *frame, int first)
{
	CknnQuantized slice = *codes;

	slice.frame = frame;
	slice.norm_sq += first;
	slice.error += first;
	slice.set = cknn_quantized_from(codes, first);
	if (slice.sums != NULL)
		slice.sums += first;
	return slice;
}

CknnQuantized
cknn_quantized_lines(const CknnQuantized *panels, int count)
{
	size_t nbytes = CKNN_ROUND_UP(panels->ndims, CKNN_LINE_CODES);
	CknnQuantized lines = *panels;

	lines.kind = CKNN_QUANTIZED_LINES;
	lines.nruns = nbytes / CKNN_CODE_RUN;
	lines.set.codes =
		memset(CKNN_ALLOC(int8_t, count * nbytes),
			   panels->frame->space->kernel.routines->line_padding, count * nbytes);
	for (size_t slot = 0; slot < (size_t) count; slot++)
	{
		size_t member = slot % CKNN_PANEL;
		const int8_t *runs =
			cknn_quantized_from(panels, slot - member).codes + member * CKNN_CODE_RUN;
		int8_t *line = lines.set.codes + slot * nbytes;

		for (size_t i = 0; i < panels->nruns * CKNN_CODE_RUN; i += CKNN_CODE_RUN)
			memcpy(line + i, runs + i * CKNN_PANEL, CKNN_CODE_RUN);
	}
	return lines;
}

size_t
cknn_quantized_codes_nbytes(int ndims)
{
	size_t nruns = CKNN_DIVIDE_UP(ndims, CKNN_CODE_RUN);

	return nruns * CKNN_CODE_RUN + sizeof(uint32_t) * CKNN_SEGMENTS(nruns) +
		   2 * sizeof(double) + 3 * sizeof(float);
}

static void
store_codes(CknnQuantized *quantized, size_t slot, int8_t *codes)
{
	size_t ndims = quantized->ndims;
	size_t nbytes = quantized->nruns * CKNN_CODE_RUN;
	size_t member = slot % CKNN_PANEL;
	int8_t *runs =
		quantized->set.codes + (slot - member) * nbytes + member * CKNN_CODE_RUN;

	for (size_t i = ndims; i < nbytes; i++)
		codes[i] = 0;
	if (quantized->kind == CKNN_QUANTIZED_CODES)
	{
		if (quantized->sums != NULL)
		{
			int32_t sum = 0;

			for (size_t i = 0; i < ndims; i++)
				sum += codes[i];
			quantized->sums[slot] = sum;
		}
		memcpy(quantized->set.codes + slot * nbytes, codes, nbytes);
		quantized->frame->space->kernel.routines->find_bias(
			codes, quantized->nruns, cknn_quantized_from(quantized, slot).bias);
		return;
	}
	for (size_t i = 0; i < nbytes; i += CKNN_CODE_RUN)
	{
		uint32_t run;

		memcpy(&run, codes + i, sizeof(run));
		run ^= 0x80808080;
		memcpy(runs + i * CKNN_PANEL, &run, sizeof(run));
	}
}

static void
round_to_codes(CknnQuantized *quantized, int slot, const float *values)
{
	const CknnFrame *frame = quantized->frame;
	const CknnRoutines *routines = frame->space->kernel.routines;
	int ndims = quantized->ndims;
	int max_code =
		quantized->kind == CKNN_QUANTIZED_CODES ? routines->max_signed_code : INT8_MAX;
	double norm_sq = quantized->norm_sq[slot];
	CknnRounding rounding;

	/* With a scale of 0 the copy is the origin, whatever codes the slot holds. */
	if (!(norm_sq > CKNN_TINY_SQ && norm_sq < CKNN_HUGE_SQ))
	{
		quantized->set.bounds.scale[slot] = 0;
		quantized->error[slot] += sqrt(norm_sq);
		quantized->norm_sq[slot] = 0;
		return;
	}

	/* Keep the dot product of two vectors of codes within 32 bits. */
	if (ndims > INT32_MAX / (max_code * max_code))
		max_code = (int) sqrt((double) INT32_MAX / ndims);
	rounding = routines->encode(values, ndims, max_code, frame->codes);
	store_codes(quantized, slot, frame->codes);
	quantized->set.bounds.scale[slot] = (float) rounding.unit;
	quantized->error[slot] += rounding.error * rounding.unit;
	quantized->norm_sq[slot] = (double) rounding.sum_sq * rounding.unit * rounding.unit;
}

/* Inlined below, the copy stays in registers. */
static inline void
store(CknnQuantized *quantized, int slot, CknnCopy copy)
{
	quantized->norm_sq[slot] = copy.norm_sq;
	quantized->error[slot] = copy.error;
	if (quantized->kind != CKNN_QUANTIZED_FLOATS)
		round_to_codes(quantized, slot, copy.values);
	else
		CKNN_ASSERT(copy.values ==
					quantized->values + (size_t) slot * quantized->ndims);
	quantized->norm_sq[slot] += copy.has_own_axis;
	cknn_quantized_set_radius(quantized, slot, 0);
}

void
cknn_quantized_store(CknnQuantized *quantized, int slot, CknnCopy copy)
{
	store(quantized, slot, copy);
}

void
cknn_quantized_set(CknnQuantized *quantized, int slot, const float *vector)
{
	float *values = quantized->kind == CKNN_QUANTIZED_FLOATS
						? quantized->values + (size_t) slot * quantized->ndims
						: quantized->frame->values;

	store(quantized, slot, cknn_frame_copy(quantized->frame, vector, values));
}

void
cknn_quantized_set_radius(CknnQuantized *quantized, int slot, float radius)
{
	double reach = radius + quantized->error[slot];
	double reach_sq = reach * reach;
	double norm_sq = quantized->norm_sq[slot];

	CKNN_ASSERT(radius >= 0);
	if (norm_sq + reach_sq < CKNN_HUGE_SQ)
	{
		quantized->set.bounds.reach[slot] = (float) reach;
		quantized->set.bounds.offset[slot] =
			(float) ((norm_sq - reach_sq) / 2 - CKNN_TINY_SQ -
					 quantized->margin * (norm_sq + reach_sq));
	}
	else
	{
		quantized->set.bounds.reach[slot] = 0;
		quantized->set.bounds.offset[slot] = -INFINITY;
	}
}

/*
 * quantized.h
 *		Rounded copies of vectors, from which a filter can prove that a pair is far
 *		apart.
 */
#ifndef CKNN_QUANTIZED_H
#define CKNN_QUANTIZED_H

#include "kernel/arena.h"
#include "kernel/metric.h"

/* The relative error of one float4 operation */
#define CKNN_ROUNDOFF 0x1p-24

/*
 * Squares between these limits neither overflow float4 in a test nor lose anything that
 * matters to underflow.  Every offset is lowered by CKNN_TINY_SQ.  A vector whose
 * square is past CKNN_HUGE_SQ is never discarded.
 */
#define CKNN_TINY_SQ 0x1p-100
#define CKNN_HUGE_SQ 0x1p100

/*
 * The coordinates that filters work in: vector * gain - center, or under cosine,
 * direction - center.  A distance in them is a scaled distance.  Any frame gives the
 * right answer.  One that puts the data near the origin at unit scale gives it soonest.
 */
typedef struct CknnFrame
{
	const CknnSpace *space;
	double gain; /* a power of two */
	double inverse_gain;
	double *center;

	/* Room for one vector on its way to codes */
	float *values;
	int8_t *codes;
} CknnFrame;

typedef enum CknnQuantizedKind
{
	CKNN_QUANTIZED_FLOATS, /* for the BLAS filter */
	CKNN_QUANTIZED_PANELS, /* for the int8 filter, which tests codes against panels */
	CKNN_QUANTIZED_CODES,
	CKNN_QUANTIZED_LINES, /* for testing codes one pair at a time */
} CknnQuantizedKind;

/* A vector's point in a frame, in float4 */
typedef struct CknnCopy
{
	float *values;
	double norm_sq;
	double error;	   /* it is within this of the true point; may be infinite */
	bool has_own_axis; /* it is a zero vector, under cosine */
} CknnCopy;

typedef struct CknnQuantized
{
	const CknnFrame *frame;
	CknnQuantizedKind kind;
	int ndims;
	double margin;	 /* bounds the filter's rounding, relative to squared norms */
	double *norm_sq; /* of each copy */
	double *error;	 /* each copy is within this of its vector's true point */
	float *values;	 /* the copies, one after another, if they are floats */
	CknnCodes set;	 /* the bounds, and the copies if they are codes */
	size_t nruns;	 /* of codes in each copy */
	int32_t *sums;	 /* of each copy's codes, if lines are to be tested against them */
} CknnQuantized;

/* Bounds on a scaled distance */
typedef struct CknnScaledBounds
{
	float low;
	float high;
} CknnScaledBounds;

/* Fits a frame to count vectors, stored one after another. */
extern void cknn_frame_init(CknnFrame *frame, const CknnSpace *space,
							const float *vectors, int count);

/* The same for a frame that has its memory already */
extern void cknn_frame_refit(CknnFrame *frame, const float *vectors, int count);

/* values has room for the space's dimensions. */
extern CknnCopy cknn_frame_copy(const CknnFrame *frame, const float *vector,
								float *values);

/* These convert between exact and scaled distances, and both round up. */
extern float cknn_frame_scale(const CknnFrame *frame, double distance);
extern double cknn_frame_unscale(const CknnFrame *frame, float scaled);

/*
 * Makes room for capacity copies, rounded up to whole panels.  They may have fewer
 * dimensions than the frame.
 */
extern void cknn_quantized_init(CknnQuantized *quantized, const CknnFrame *frame,
								CknnQuantizedKind kind, int ndims, int capacity);

/*
 * The same for codes, in an arena.  They get their frame from cknn_quantized_slice(),
 * which gives the slots from first on.
 */
extern CknnQuantized cknn_quantized_place(CknnArena *arena, int ndims, int capacity,
										  bool with_sums);
extern CknnQuantized cknn_quantized_slice(const CknnQuantized *codes,
										  const CknnFrame *frame, int first);

/* Copies the first count vectors of a set of panels into lines.  They share bounds. */
extern CknnQuantized cknn_quantized_lines(const CknnQuantized *panels, int count);

/* The memory that each vector adds to a quantized set of codes */
extern size_t cknn_quantized_codes_nbytes(int ndims);

/* Both fill a slot, with a radius of 0.  Only the second serves a set of floats. */
extern void cknn_quantized_store(CknnQuantized *quantized, int slot, CknnCopy copy);
extern void cknn_quantized_set(CknnQuantized *quantized, int slot, const float *vector);

/*
 * Sets a slot's scaled radius.  The filter keeps any pair whose distance may be within
 * the sum of its two radii.  A row's is 0.
 */
extern void cknn_quantized_set_radius(CknnQuantized *quantized, int slot, float radius);

/* Bounds a pair's scaled distance, given the dot product that its filter found. */
static inline CknnScaledBounds
cknn_quantized_bounds(const CknnQuantized *a, int a_slot, const CknnQuantized *b,
					  int b_slot, float dot)
{
	double norms_sq = a->norm_sq[a_slot] + b->norm_sq[b_slot];
	double error = (a->error[a_slot] + b->error[b_slot]) * (1 + 4 * CKNN_ROUNDOFF);
	double dist_sq = norms_sq - 2.0 * dot;
	double doubt_sq = 2 * (a->margin * norms_sq + CKNN_TINY_SQ);
	double least_sq = dist_sq > doubt_sq ? dist_sq - doubt_sq : 0;

	CKNN_ASSERT(a->frame == b->frame);
	if (!(norms_sq + error * error < CKNN_HUGE_SQ))
		return (CknnScaledBounds){0, INFINITY};
	return (CknnScaledBounds){
		(float) (sqrtf((float) least_sq) * (1 - 4 * CKNN_ROUNDOFF) - error),
		(float) (sqrtf((float) (dist_sq + doubt_sq)) * (1 + 4 * CKNN_ROUNDOFF) +
				 error)};
}

/* The vectors from a slot on.  In a set of panels, the slot must start a panel. */
static inline CknnCodes
cknn_quantized_from(const CknnQuantized *quantized, size_t slot)
{
	const CknnCodes *set = &quantized->set;

	CKNN_ASSERT(quantized->kind != CKNN_QUANTIZED_PANELS || slot % CKNN_PANEL == 0);
	return (CknnCodes){set->codes + slot * quantized->nruns * CKNN_CODE_RUN,
					   set->bias + slot * CKNN_SEGMENTS(quantized->nruns),
					   {set->bounds.reach + slot, set->bounds.offset + slot,
						set->bounds.scale + slot}};
}

#endif

/*
 * sketch.h
 *		Rounded copies of vectors, from which a filter can prove that a pair is far
 *		apart.
 */
#ifndef CKNN_SKETCH_H
#define CKNN_SKETCH_H

#include "core/metric.h"

/*
 * The coordinates that filters work in: vector * gain - center, or under cosine,
 * direction - center.  Any frame gives the right answer.  One that puts the data near
 * the origin at unit scale gives it soonest.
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

typedef enum CknnSketchKind
{
	CKNN_SKETCH_FLOATS, /* for the BLAS filter */
	CKNN_SKETCH_PANELS, /* for the int8 filter, which tests codes against panels */
	CKNN_SKETCH_CODES,
} CknnSketchKind;

typedef struct CknnSketch
{
	const CknnFrame *frame;
	CknnSketchKind kind;
	double margin;	 /* bounds the filter's rounding, relative to squared norms */
	double *norm_sq; /* of each copy */
	double *error;	 /* each copy is within this of its vector's true place */
	float *values;	 /* the copies, one after another, if they are floats */
	CknnCodes set;	 /* the bounds, and the copies if they are codes */
	size_t nruns;	 /* of codes in each copy */
} CknnSketch;

typedef struct CknnInterval
{
	double low;
	double high;
} CknnInterval;

/* Fits a frame to count vectors, stored one after another. */
extern void cknn_frame_init(CknnFrame *frame, const CknnSpace *space,
							const float *vectors, int count);

/* Makes room for capacity vectors, rounded up to whole panels. */
extern void cknn_sketch_init(CknnSketch *sketch, const CknnFrame *frame,
							 CknnSketchKind kind, int capacity);

/* What each vector adds to a sketch of codes */
extern size_t cknn_sketch_codes_nbytes(int ndims);

/*
 * Sketches a vector into a slot.  The filter will keep any pair whose distance may be
 * within the sum of their radii: queries give their k-th distance, and rows 0.
 */
extern void cknn_sketch_set(CknnSketch *sketch, int slot, const float *vector,
							double radius);
extern void cknn_sketch_set_radius(CknnSketch *sketch, int slot, double radius);

/*
 * Where the exact distance of a pair lies, given the dot product that its filter found
 */
extern CknnInterval cknn_sketch_distance(const CknnSketch *a, int a_slot,
										 const CknnSketch *b, int b_slot, float dot);

/* The vectors from a slot on.  In a sketch of panels, the slot must start one. */
static inline CknnCodes
cknn_sketch_from(const CknnSketch *sketch, size_t slot)
{
	const CknnCodes *set = &sketch->set;

	CKNN_ASSERT(sketch->kind != CKNN_SKETCH_PANELS || slot % CKNN_PANEL == 0);
	return (CknnCodes){set->codes + slot * sketch->nruns * CKNN_CODE_RUN,
					   set->bias + slot * CKNN_SEGMENTS(sketch->nruns),
					   {set->bounds.reach + slot, set->bounds.offset + slot,
						set->bounds.scale + slot}};
}

/* The mask of a panel's members, when count vectors are left from its first on */
static inline uint64_t
cknn_panel_members(int count)
{
	CKNN_ASSERT(count > 0);
	return count < CKNN_PANEL ? (UINT64_C(1) << count) - 1 : UINT64_MAX;
}

#endif

/*
 * sketch.h
 *		Rounded copies of vectors, from which a filter can prove that a pair is far
 *		apart.
 */
#ifndef CKNN_SKETCH_H
#define CKNN_SKETCH_H

#include "core/metric.h"

/*
 * The coordinates that filters work in: vector * gain - center.  Any frame gives the
 * right answer.  One that puts the data near the origin at unit scale gives it soonest.
 */
typedef struct CknnFrame
{
	const CknnSpace *space;
	double gain; /* a power of two */
	double *center;
} CknnFrame;

typedef struct CknnSketch
{
	const CknnFrame *frame;
	double margin;	 /* bounds the filter's rounding, relative to squared norms */
	float *values;	 /* the copies, one after another */
	double *norm_sq; /* of each copy */
	double *error;	 /* each copy is within this of its vector's true place */
	CknnBounds bounds;
} CknnSketch;

/* Fits a frame to count vectors, stored one after another. */
extern void cknn_frame_init(CknnFrame *frame, const CknnSpace *space,
							const float *vectors, int count);

/* Makes room for capacity vectors, rounded up to whole panels. */
extern void cknn_sketch_init(CknnSketch *sketch, const CknnFrame *frame, int capacity);

/*
 * Sketches a vector into a slot.  The filter will keep any pair whose distance may be
 * within the sum of their radii: queries give their k-th distance, and rows 0.
 */
extern void cknn_sketch_set(CknnSketch *sketch, int slot, const float *vector,
							double radius);
extern void cknn_sketch_set_radius(CknnSketch *sketch, int slot, double radius);

static inline CknnBounds
cknn_sketch_bounds(const CknnSketch *sketch, int first)
{
	return (CknnBounds){sketch->bounds.reach + first, sketch->bounds.offset + first};
}

#endif

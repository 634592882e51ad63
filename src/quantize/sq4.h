/*
 * sq4.h
 *		The prefixes of points' offsets from their centers, at four bits for each value.
 */
#ifndef CKNN_SQ4_H
#define CKNN_SQ4_H

#include "knn/prefix.h"
#include "quantize/clusters.h"
#include "quantize/residual.h"

#define CKNN_MAX_SQ4_COMPONENTS 256

/* A frame is fitted to at most this many points. */
#define CKNN_SQ4_SAMPLE 2304

/* How one set of clusters' offsets become prefixes */
typedef struct CknnSq4Frame
{
	CknnRotation rotation; /* it has no columns */
	double scale;		   /* a power of two, which brings a usual offset near 1 */
} CknnSq4Frame;

/* One row of a CknnSq4Block */
typedef struct CknnSq4
{
	uint32_t unit_error;
	uint32_t norm_rest;
	uint8_t codes[];
} CknnSq4;

/* Work space for the functions below.  It refers to the frame's basis. */
typedef struct CknnSq4Coder CknnSq4Coder;

/* The part of a query's preparation that is the same for every cluster */
typedef struct CknnRotatedPoint
{
	const float *point;
	double *rotated;
	double slack; /* bounds the error of subtracting a rotated center */
} CknnRotatedPoint;

/* The number of values in a prefix, apart from the norm of the rest */
static inline int
cknn_sq4_width(const CknnSq4Frame *frame)
{
	return frame->rotation.ncomponents > 0 ? frame->rotation.ncomponents
										   : frame->rotation.ndims;
}

static inline size_t
cknn_sq4_nruns(const CknnSq4Frame *frame)
{
	return (cknn_sq4_width(frame) + CKNN_SQ4_RUN - 1) / CKNN_SQ4_RUN;
}

static inline size_t
cknn_sq4_nbytes(const CknnSq4Frame *frame)
{
	return sizeof(CknnSq4) + cknn_sq4_nruns(frame) * CKNN_SQ4_RUN / 2;
}

/*
 * Chooses a frame for a sample of points, which it overwrites.  It allocates the
 * frame's basis, and much scratch memory that it does not free.
 */
extern void cknn_sq4_fit(CknnSq4Frame *frame, const CknnClusters *clusters,
						 float *points, int npoints);

/* The coder can encode up to capacity points in one call. */
extern CknnSq4Coder *cknn_sq4_coder_create(const CknnSpace *space,
										   const CknnSq4Frame *frame, int capacity);

/* The prefixes lie one after another.  Their bytes may differ between machines. */
extern void cknn_sq4_encode(CknnSq4Coder *coder, const CknnClusters *clusters,
							const float *points, const int *nearest, int count,
							CknnSq4 *prefixes);

extern void cknn_sq4_put(const CknnSq4Frame *frame, const CknnSq4 *prefix,
						 CknnSq4Block *block, int row);

/*
 * Checks a block's first count prefixes against their rows' residuals.  Returns false
 * if a prefix and its residual cannot describe the same point.  NULL residuals are
 * skipped.
 */
extern bool cknn_sq4_agree(CknnSq4Coder *coder, const CknnSq4Block *block,
						   const CknnResidual *const *residuals, int count);

extern CknnRotatedPoint cknn_rotated_point(const CknnSq4Coder *coder,
										   const float *point);
extern void cknn_sq4_query_init(CknnSq4Query *query, const CknnSq4Frame *frame);

/*
 * Prepares a query for the cluster with this center, which is also given rotated.  The
 * kernel's bounds are then in units of 1 / scale.
 */
extern void cknn_sq4_query_set(CknnSq4Coder *coder, CknnSq4Query *query,
							   const CknnRotatedPoint *point, const float *center,
							   const double *rotated_center);

#endif

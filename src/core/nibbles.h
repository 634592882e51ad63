/*
 * nibbles.h
 *		The heads of places' offsets from their centers, at four bits for each value.
 */
#ifndef CKNN_NIBBLES_H
#define CKNN_NIBBLES_H

#include "core/clusters.h"
#include "core/heads.h"
#include "core/residual.h"

#define CKNN_MAX_NIBBLE_COMPONENTS 256

/* A frame is fitted to at most this many places. */
#define CKNN_NIBBLE_SAMPLE 2304

/* How one set of clusters' offsets become heads */
typedef struct CknnNibbleFrame
{
	CknnRotation rotation; /* its "rotated" array is not used */
	double scale;		   /* a power of two, which brings a usual offset near 1 */
} CknnNibbleFrame;

/* One row of a CknnNibbleBlock */
typedef struct CknnNibbles
{
	uint32_t unit_error;
	uint32_t norm_rest;
	uint8_t codes[];
} CknnNibbles;

/* Work space for the functions below.  It refers to the frame's basis. */
typedef struct CknnNibbler CknnNibbler;

/* The part of a query's preparation that is the same for every cluster */
typedef struct CknnTurnedPlace
{
	const float *place;
	double *turned;
	double slack; /* bounds the error of subtracting a turned center */
} CknnTurnedPlace;

/* The number of values in a head, apart from the norm of the rest */
static inline int
cknn_nibbles_width(const CknnNibbleFrame *frame)
{
	return frame->rotation.ncomponents > 0 ? frame->rotation.ncomponents
										   : frame->rotation.ndims;
}

static inline size_t
cknn_nibbles_nruns(const CknnNibbleFrame *frame)
{
	return (cknn_nibbles_width(frame) + CKNN_NIBBLE_RUN - 1) / CKNN_NIBBLE_RUN;
}

static inline size_t
cknn_nibbles_nbytes(const CknnNibbleFrame *frame)
{
	return sizeof(CknnNibbles) + cknn_nibbles_nruns(frame) * CKNN_NIBBLE_RUN / 2;
}

/*
 * Chooses a frame for a sample of places, which it overwrites.  It allocates the
 * frame's basis, and much scratch memory that it does not free.
 */
extern void cknn_nibbles_fit(CknnNibbleFrame *frame, const CknnClusters *clusters,
							 float *places, int nplaces);

/* The nibbler can encode up to capacity places in one call. */
extern CknnNibbler *cknn_nibbler_create(const CknnSpace *space,
										const CknnNibbleFrame *frame, int capacity);

/* The heads lie one after another.  Their bytes may differ between machines. */
extern void cknn_nibbles_encode(CknnNibbler *nibbler, const CknnClusters *clusters,
								const float *places, const int *nearest, int count,
								CknnNibbles *heads);

extern void cknn_nibbles_put(const CknnNibbleFrame *frame, const CknnNibbles *head,
							 CknnNibbleBlock *block, int row);

/*
 * Checks a block's first count heads against their rows' residuals.  Returns false if a
 * head and its residual cannot describe the same place.  NULL residuals are skipped.
 */
extern bool cknn_nibbles_agree(CknnNibbler *nibbler, const CknnNibbleBlock *block,
							   const CknnResidual *const *residuals, int count);

extern CknnTurnedPlace cknn_turned_place(const CknnNibbler *nibbler,
										 const float *place);
extern void cknn_nibble_query_init(CknnNibbleQuery *query,
								   const CknnNibbleFrame *frame);

/*
 * Prepares a query for the cluster with this center, which is also given turned.  The
 * kernel's bounds are then in units of 1 / scale.
 */
extern void cknn_nibble_query_set(CknnNibbler *nibbler, CknnNibbleQuery *query,
								  const CknnTurnedPlace *place, const float *center,
								  const double *turned_center);

#endif

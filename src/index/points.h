/*
 * points.h
 *		The points of rows that are to be indexed, and the clusters that suit them.
 */
#ifndef CKNN_POINTS_H
#define CKNN_POINTS_H

#include "storage/buffile.h"

#include "index/encoder.h"

/*
 * Points are kept in a temporary file, since an index's expression may be too costly to
 * compute twice.
 */
typedef struct CknnPoints
{
	Relation index;
	CknnSpace space; /* ndims is 0 until the first vector */
	BufFile *file;	 /* of a tid and a point for each vector */
	int64 count;
	float *point;
	MemoryContext context;
} CknnPoints;

extern CknnPoints cknn_points_begin(Relation index, int ndims);
extern void cknn_points_add(CknnPoints *points, ItemPointerData tid,
							const CknnVector *vector);

/*
 * Chooses centers and a frame from a sample of at most max_nbytes.  Returns a directory
 * that has them, and room to seal all the points.
 */
extern CknnDirectory *cknn_points_fit(const CknnPoints *points, CknnMeta meta,
									  Size max_nbytes);

/* Passes every point through the encoder. */
extern void cknn_points_encode(const CknnPoints *points, CknnEncoder *encoder);

extern void cknn_points_end(CknnPoints *points);

#endif

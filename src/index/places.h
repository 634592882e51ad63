/*
 * places.h
 *		The places of rows that are to be indexed, and the clusters that suit them.
 */
#ifndef CKNN_PLACES_H
#define CKNN_PLACES_H

#include "storage/buffile.h"

#include "index/encoder.h"

/*
 * Places are kept in a temporary file, since an index's expression may be too costly to
 * compute twice.
 */
typedef struct CknnPlaces
{
	Relation index;
	CknnSpace space; /* ndims is 0 until the first vector */
	BufFile *file;	 /* of a tid and a place for each vector */
	int64 count;
	float *place;
	MemoryContext context;
} CknnPlaces;

extern CknnPlaces cknn_places_begin(Relation index, int ndims);
extern void cknn_places_add(CknnPlaces *places, ItemPointerData tid,
							const CknnVector *vector);

/*
 * Chooses centers and a frame from a sample of at most max_nbytes.  Returns a directory
 * that has them, and room to seal all the places.
 */
extern CknnDirectory *cknn_places_fit(const CknnPlaces *places, CknnMeta meta,
									  Size max_nbytes);

/* Passes every place through the encoder. */
extern void cknn_places_encode(const CknnPlaces *places, CknnEncoder *encoder);

extern void cknn_places_end(CknnPlaces *places);

#endif

/*
 * pipeline.h
 *		From a row's columns to its search vector.
 *
 * Each column has an encoding, and then come the layers.  Queries, scans, stored
 * columns and indexes all go through cknn_pipeline_apply().
 */
#ifndef CKNN_PIPELINE_H
#define CKNN_PIPELINE_H

#include "utils/uuid.h"

#include "transform/feature.h"
#include "transform/transform.h"

typedef struct CknnPipeline
{
	List *features; /* of CknnFeature */
	CknnTransform transform;
} CknnPipeline;

/* One column of a row */
typedef struct CknnCell
{
	NullableDatum value;
	Oid type; /* a base type */
	Oid collation;
	int width;			/* if not 0, the only length that its numbers may have */
	CknnReader *reader; /* made when it is first needed */
} CknnCell;

/* A row's columns.  The same struct can serve for one row after another. */
typedef struct CknnCells
{
	int count;
	CknnCell *each;
	MemoryContext context; /* for the readers */

	/* What applying a pipeline came to */
	int current; /* during an error, the cell that it is about, or -1 */
	int ndims;	 /* the features that were found; 0 if one was NULL */
} CknnCells;

static inline CknnCells
cknn_cells_make(int count)
{
	return (CknnCells){count, palloc0(sizeof(CknnCell) * count), CurrentMemoryContext,
					   -1};
}

/* pipeline.c */

extern CknnReader *cknn_cell_reader(CknnCells *cells, CknnCell *cell);

/* Appends the CknnNonzero that an embedding reads of the feature at this position. */
extern void cknn_pipeline_add_entries(const List *features, int position,
									  NullableDatum value, StringInfo entries);

/* The row's features, before any layer.  There are none if one is NULL. */
extern CknnDoubles cknn_pipeline_encode(const CknnPipeline *pipeline, CknnCells *cells);

/*
 * NULL if a feature is NULL, or if their number is wrong, so that the caller can say
 * whose they were.
 */
extern CknnVector *cknn_pipeline_apply(const CknnPipeline *pipeline, CknnCells *cells);

/* The same, but a wrong number is an error that names no row. */
extern CknnVector *cknn_pipeline_require(const CknnPipeline *pipeline,
										 CknnCells *cells);

extern bool cknn_pipeline_equal(const CknnPipeline *a, const CknnPipeline *b);

/* About how large its numbers are */
extern Size cknn_pipeline_nbytes(const CknnPipeline *pipeline);

/* packing.c: docs/formats.md gives the layout. */

/*
 * The SHA-256 of a packed value.  Its first half, the digest, is a public name.  The
 * whole shows that one has read the value.
 */
typedef struct CknnHash
{
	pg_uuid_t digest;
	pg_uuid_t proof;
} CknnHash;

extern CknnHash cknn_hash_bytes(const bytea *bytes);

static inline bool
cknn_digest_equal(const pg_uuid_t *a, const pg_uuid_t *b)
{
	return memcmp(a->data, b->data, UUID_LEN) == 0;
}

/* A model that has never been trained names its pipeline by the nil UUID. */
static inline bool
cknn_digest_is_nil(const pg_uuid_t *digest)
{
	return cknn_digest_equal(digest, &(pg_uuid_t){0});
}

extern char *cknn_digest_print(const pg_uuid_t *digest);

/* Random bytes, which keep a digest from confirming a guess at what is packed */
extern pg_uuid_t cknn_salt_make(void);

/* Outer encodings are left out.  salt is NULL for a public pipeline. */
extern bytea *cknn_pipeline_pack(const CknnPipeline *pipeline, const pg_uuid_t *salt);

/*
 * columns lists the CknnColumns that it will be applied to.  The bytes need not be
 * trusted, and the result does not point into them.  salt may be NULL.
 */
extern CknnPipeline cknn_pipeline_unpack(bytea *bytes, const List *columns,
										 pg_uuid_t *salt);

#endif

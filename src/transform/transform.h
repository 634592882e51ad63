/*
 * transform.h
 *		From a row's features to the vector that is searched.
 *
 * The steps are to scale, to center the row, and to project.  Features stay in float8
 * until the first two are done.
 *
 * One list of steps drives applying a transform, writing it as SQL and recognizing that
 * SQL (expression.c), and passing it to a scan (row_vector.c).  Each step is also an
 * SQL function with the same bits, so a generated column can hold the result.
 */
#ifndef CKNN_TRANSFORM_H
#define CKNN_TRANSFORM_H

#include "type/projection.h"
#include "type/reader.h"

typedef struct CknnTransform
{
	int input_dims; /* 0 if the model was created without knowing */

	/* Each feature becomes (x - shift) * factor.  Both are float8[], or both NULL. */
	ArrayType *shift;
	ArrayType *factor;

	bool centers_rows;
	CknnProjection *projection; /* or NULL */
} CknnTransform;

/*
 * Sets *ndims to the number of features found, and returns NULL if that is not
 * input_dims, so that the caller can say whose features they were.
 */
extern CknnVector *cknn_transform_apply(const CknnTransform *transform,
										CknnReader *reader, Datum features, int *ndims);

/* The same for features that have been read.  It overwrites them. */
extern CknnVector *cknn_transform_doubles(const CknnTransform *transform,
										  CknnDoubles features);

/* An empty shift stands for zeros. */
extern void cknn_transform_set_scale(CknnTransform *transform, CknnDoubles shift,
									 CknnDoubles factor);

/* Whether a step comes before the features are narrowed to float4 */
extern bool cknn_transform_needs_doubles(const CknnTransform *transform);

/* Whether the search vector is the features, merely converted */
extern bool cknn_transform_is_identity(const CknnTransform *transform);

/* The search vector's dimensions, or 0 if they are not known */
extern int cknn_transform_output_dims(const CknnTransform *transform);

static inline CknnTransform
cknn_transform_unprojected(CknnTransform transform)
{
	transform.projection = NULL;
	return transform;
}

#define CKNN_NSTEPS 3
#define CKNN_MAX_STEP_CONSTANTS 2

/* An argument of a step's function, after the features.  It is a varlena. */
typedef struct CknnConstant
{
	Size offset; /* of its pointer in a CknnTransform */
	Oid (*type)(void);
	char *(*print)(const void *value);
} CknnConstant;

typedef struct CknnStep
{
	const char *function;

	/* A step is taken if its constants are not NULL, or if it has none, by a flag. */
	int nconstants;
	CknnConstant constants[CKNN_MAX_STEP_CONSTANTS];
	Size flag_offset;

	/* A step has just one of these.  Steps on float8 come first, and work in place. */
	void (*apply_to_doubles)(const CknnTransform *transform, CknnDoubles features);
	CknnVector *(*apply_to_vector)(const CknnTransform *transform,
								   const CknnVector *vector);
} CknnStep;

extern const CknnStep cknn_steps[CKNN_NSTEPS];

extern bool cknn_step_is_taken(const CknnStep *step, const CknnTransform *transform);
extern const void *cknn_step_constant(const CknnStep *step, int number,
									  const CknnTransform *transform);

/* constants is ignored by a step that has none. */
extern void cknn_step_take(const CknnStep *step, CknnTransform *transform,
						   void *const *constants);

#endif

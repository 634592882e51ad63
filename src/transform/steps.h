/*
 * steps.h
 *		The steps from a row's features to its search vector.
 *
 * This one list drives applying a transform (transform.c), writing it as SQL and
 * recognizing that SQL (expression.c), and passing it to a scan (row_vector.c).  Each
 * step is also an SQL function with the same bits, so a generated column can hold the
 * result.
 */
#ifndef CKNN_STEPS_H
#define CKNN_STEPS_H

#include "transform/transform.h"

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

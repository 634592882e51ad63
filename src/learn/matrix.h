/*
 * matrix.h
 *		Random projection matrices, from a recipe.
 */
#ifndef CKNN_MATRIX_H
#define CKNN_MATRIX_H

#include <stdint.h>

/* These values are stored in projections, so they must not change. */
typedef enum CknnMethod
{
	CKNN_METHOD_GAUSSIAN = 1,
	CKNN_METHOD_SPARSE = 2,
	CKNN_METHOD_MATRIX = 3, /* no recipe: the entries were learned or given */
} CknnMethod;

typedef struct CknnRecipe
{
	int64_t seed;
	double density; /* of a sparse matrix; otherwise 0 */
	int32_t method; /* a CknnMethod */
	int32_t input_dims;
	int32_t output_dims;
} CknnRecipe;

/* matrix[feature * output_dims + component] = the recipe's entry */
extern void cknn_matrix_generate(const CknnRecipe *recipe, float *matrix);

#endif

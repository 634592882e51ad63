/*
 * matrix.h
 *		Random projection matrices, from a recipe.
 */
#ifndef CKNN_MATRIX_H
#define CKNN_MATRIX_H

#include <stdint.h>

/* The numbers are stored in projections. */
typedef enum CknnMethod
{
	CKNN_METHOD_GAUSSIAN = 1,
} CknnMethod;

typedef struct CknnRecipe
{
	int64_t seed;
	int32_t method; /* a CknnMethod */
	int32_t input_dims;
	int32_t output_dims;
} CknnRecipe;

/* matrix[feature * output_dims + component] = the recipe's entry */
extern void cknn_matrix_generate(const CknnRecipe *recipe, float *matrix);

#endif

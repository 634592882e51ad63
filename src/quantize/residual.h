/*
 * residual.h
 *		Points as int8 offsets from a cluster's center, and how far they must be from a
 *		query.
 */
#ifndef CKNN_RESIDUAL_H
#define CKNN_RESIDUAL_H

#include "kernel/metric.h"

/* center + unit * codes is within error of the point.  Indexes store this. */
typedef struct CknnResidual
{
	float unit;
	float error;
	int32_t sum_sq; /* of the codes */
	int8_t codes[]; /* padded with zeros to a multiple of CKNN_LANES */
} CknnResidual;

/* A query's offset from one cluster's center, rounded to int16 codes */
typedef struct CknnQueryCodes
{
	CknnSpace space;
	double unit;
	double error;
	double norm_sq;
	int16_t *codes;
} CknnQueryCodes;

extern size_t cknn_residual_nbytes(int ndims);

/* Gives the same bytes on every CPU. */
extern void cknn_residual_encode(const float *point, const float *center, int ndims,
								 CknnResidual *residual);

extern void cknn_query_codes_init(CknnQueryCodes *encoded, const CknnSpace *space);
extern void cknn_query_codes_set(CknnQueryCodes *encoded, const float *point,
								 const float *center);

/*
 * Sets a lower bound on the query's distance from each of count residuals, which lie
 * stride bytes apart.
 */
extern void cknn_residual_bounds(const CknnQueryCodes *encoded,
								 const CknnResidual *first, size_t stride, int count,
								 double *restrict bounds);

#endif

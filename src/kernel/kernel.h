/*
 * kernel.h
 *		Arithmetic, once per instruction set.
 *
 * portable.c is the reference.  The routines marked "exact" fix their order of
 * operations, and every instruction set must return the same bits from them.  The
 * others feed filters, which allow for any rounding that the contract permits.
 *
 * Vectors may have any alignment that suits a float.
 */
#ifndef CKNN_KERNEL_H
#define CKNN_KERNEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernel/host.h"

/*
 * An exact sum adds term i to partial sum i % CKNN_LANES, in float8, and then folds
 * the upper half of the partial sums onto the lower until one is left.
 */
#define CKNN_LANES 16

/* Filters test a vector against a panel of this many, and answer with a bit each. */
#define CKNN_PANEL 64

/* The int8 filter tests either one vector against a panel, or a group of this many. */
#define CKNN_GROUP 6

/* Codes are multiplied this many at a time, and padded with zeros to a multiple. */
#define CKNN_CODE_RUN 4

/* A kernel may sum products in 16 bits, over a segment of this many runs. */
#define CKNN_SEGMENT_RUNS 32
#define CKNN_SEGMENTS(nruns) (((nruns) + CKNN_SEGMENT_RUNS - 1) / CKNN_SEGMENT_RUNS)

/*
 * What a filter knows about each vector of a set.  The pair (a, b) is discarded if
 *
 *		dot(a, b) + reach[a] * reach[b] < offset[a] + offset[b]
 *
 * in float4, in any order, and is kept if either side is NaN.  knn/quantized.c derives
 * the terms.  For codes, dot(a, b) is the integer product times both scales.
 */
typedef struct CknnBounds
{
	float *reach;
	float *offset;
	float *scale;
} CknnBounds;

/*
 * Vectors as int8 codes.  A panel interleaves its members' runs, and adds 128 to each
 * code, because the instructions multiply unsigned bytes by signed.  The other side's
 * vectors lie one after another, each with a bias that undoes that: a word for each
 * segment, which only its kernel reads.  Sums may wrap, but the true products must fit
 * in 32 bits.
 */
typedef struct CknnCodes
{
	int8_t *codes;
	uint32_t *bias;
	CknnBounds bounds;
} CknnCodes;

/* A line of codes is padded to a multiple of this. */
#define CKNN_LINE_CODES 64

/* Boxes have at most this many dimensions, and test points in blocks of this many. */
#define CKNN_BOX_DIMS 16
#define CKNN_BOX_POINTS 16

typedef struct CknnBox
{
	int ndims;
	float middle[CKNN_BOX_DIMS];
	float half[CKNN_BOX_DIMS]; /* of each side */
} CknnBox;

/* Prefixes of 4-bit codes: the rows in a block, and the codes in a run */
#define CKNN_SQ4_ROWS 16
#define CKNN_SQ4_RUN 8

/* quantize/sq4.c derives these. */
typedef struct CknnSq4Terms
{
	float unit;
	float error;
	float norm_sq;
	float rest;
} CknnSq4Terms;

/* A row's terms are stored in pairs, each as the upper 16 bits of a float4. */
static inline CknnSq4Terms
cknn_terms_unpack(uint32_t unit_error, uint32_t norm_rest)
{
	union
	{
		uint32_t bits[4];
		CknnSq4Terms terms;
	} both = {{unit_error & 0xFFFF0000, unit_error << 16, norm_rest & 0xFFFF0000,
			   norm_rest << 16}};

	return both.terms;
}

/*
 * A code c stands for unit * (c - 7.5).  A run's first four codes are in the low halves
 * of its bytes.  Indexes store this.
 */
typedef struct CknnSq4Block
{
	uint32_t unit_error[CKNN_SQ4_ROWS];
	uint32_t norm_rest[CKNN_SQ4_ROWS];
	uint8_t codes[][CKNN_SQ4_ROWS][CKNN_CODE_RUN];
} CknnSq4Block;

/* A code c stands for unit * c. */
typedef struct CknnSq4Query
{
	CknnSq4Terms terms;
	size_t nruns;
	int8_t *codes;
	int32_t sum; /* of the codes */
} CknnSq4Query;

/* What rounding a vector to codes came to, in units of one code */
typedef struct CknnRounding
{
	double unit;
	int64_t sum_sq;
	double error; /* at least the norm of the difference */
} CknnRounding;

typedef struct CknnProducts
{
	double ab;
	double aa;
	double bb;
} CknnProducts;

/* multiply() takes matrices whose width is a multiple of this. */
#define CKNN_MULTIPLIED_COLUMNS 32

typedef struct CknnRoutines
{
	/* Exact: the sums of (a - b)^2, of |a - b|, and of the three products. */
	double (*l2sq)(const float *a, const float *b, size_t ndims);
	double (*l1)(const float *a, const float *b, size_t ndims);
	CknnProducts (*products)(const float *a, const float *b, size_t ndims);

	/* Exact: l2sq() in float4 throughout, so it may overflow or underflow. */
	float (*short_l2sq)(const float *a, const float *b, size_t ndims);

	/* Exact: the largest |a - b| */
	double (*linf)(const float *a, const float *b, size_t ndims);

	/*
	 * Exact: out[j] = the sum of vector[i] * matrix[i * nout + j] in float8, in order
	 * of i, rounded to float4.  The product of two float4 values is exact in float8,
	 * so a fused multiply-add gives the same bits, and so does skipping zeros.
	 */
	void (*project)(const float *vector, const float *matrix, size_t nin, size_t nout,
					float *restrict out);

	/*
	 * out[row * width + j] = the sum of rows[row * ndims + i] * matrix[i * width + j],
	 * in float4 and in any order.  It spares a worker the time to load OpenBLAS.
	 */
	void (*multiply)(const float *rows, size_t nrows, const float *matrix, size_t ndims,
					 size_t width, float *restrict out);

	/*
	 * out = vector * factor - center, computed in float8 and rounded once.  Returns
	 * the squared norm of out, summed in float8.
	 */
	double (*shift)(const float *vector, double factor, const double *center,
					size_t ndims, float *restrict out);

	/*
	 * Tests one vector against a panel, given its dot product with each member.
	 * Bit i of the result is set if member i is kept.
	 */
	uint64_t (*filter_dots)(const float *dots, CknnBounds panel, float reach,
							float offset);

	/*
	 * Exact: dots[i] = the product of query with the codes that start at byte i *
	 * stride.  ncodes is a multiple of CKNN_LANES, and no sum may pass 32 bits.
	 */
	void (*code_dots)(const int16_t *query, const int8_t *codes, size_t ncodes,
					  size_t stride, size_t count, int32_t *restrict dots);

	/*
	 * Exact: for each row of the blocks, the distance from the query less both errors,
	 * or else 0.  Blocks lie one after another.
	 */
	void (*measure_sq4)(const CknnSq4Query *query, const CknnSq4Block *blocks,
						size_t nblocks, float *restrict out);

	/*
	 * A block holds each dimension of its points in turn, and then their errors.  Gives
	 * each point's gap, which is its distance from the box less its error, or else its
	 * squared distance from the box's middle.  It computes in float4, in any order.
	 */
	void (*measure_box)(const CknnBox *box, const float *blocks, size_t nblocks,
						bool is_gap, float *restrict out);

	/*
	 * These count, or list in order, the values that are at most limit.  None is NaN,
	 * and nvalues is a multiple of CKNN_BOX_POINTS.
	 */
	int (*count_within)(const float *values, size_t nvalues, float limit);
	int (*list_within)(const float *values, size_t nvalues, float limit,
					   int *restrict positions);

	/* The rest is the int8 filter, which the portable routines lack. */

	/* The largest code that the side that is not a panel may have */
	int max_signed_code;

	/* The byte in a line that adds nothing to a product */
	int line_padding;

	/*
	 * Rounds to codes within +-max_code, or coarser if the kernel's sums need that.
	 * The largest value is in 2^-70 .. 2^50.  It may write zeros up to a multiple of
	 * CKNN_LANES.
	 */
	CknnRounding (*encode)(const float *values, size_t ndims, int max_code,
						   int8_t *restrict codes);
	void (*find_bias)(const int8_t *codes, size_t nruns, uint32_t *restrict bias);

	/*
	 * Tests the vectors in count slots, which is 1 or CKNN_GROUP, against a panel.
	 * Gives each a mask as filter_dots() does, and a panel's worth of dots, which for a
	 * group may be NULL.  Returns the masks' union.
	 */
	uint64_t (*filter_codes)(const CknnCodes *panel, const CknnCodes *vectors,
							 const int *slots, int count, size_t nruns,
							 uint64_t *restrict kept, float *restrict dots);

	/*
	 * The same for one slot and just these members, of a panel that is in lines.  Lines
	 * lie one after another, ncodes apart, and have 128 added too.  It reads ncodes of
	 * the slot's codes, whose sum is given.
	 */
	uint64_t (*filter_lines)(const CknnCodes *lines, uint64_t members, size_t ncodes,
							 const int8_t *codes, int32_t sum, CknnBounds bounds,
							 float *restrict dots);
} CknnRoutines;

typedef enum CknnKernelId
{
	CKNN_KERNEL_AUTO,
	CKNN_KERNEL_PORTABLE,
	CKNN_KERNEL_BLAS,
	CKNN_KERNEL_AVX2,
	CKNN_KERNEL_AVX512,
	CKNN_KERNEL_DOTPROD,
} CknnKernelId;

typedef enum CknnFilterKind
{
	CKNN_FILTER_NONE, /* every pair gets an exact distance */
	CKNN_FILTER_BLAS,
	CKNN_FILTER_INT8, /* and BLAS, where codes prove too coarse */
} CknnFilterKind;

typedef struct CknnKernel
{
	const char *name;
	CknnFilterKind filter;
	const CknnRoutines *routines;
	double pair_ns_per_dim; /* roughly, under the filter, for choosing a route */
} CknnKernel;

extern const CknnRoutines cknn_routines_portable;
#ifdef __x86_64__
extern const CknnRoutines cknn_routines_avx2;
extern const CknnRoutines cknn_routines_avx512;
#endif
#ifdef __aarch64__
extern const CknnRoutines cknn_routines_dotprod;
#endif

/* Returns false, and leaves *kernel alone, if this CPU cannot run it. */
extern bool cknn_kernel_choose(CknnKernelId id, CknnKernel *kernel);

/*
 * OpenBLAS and LAPACK.  Matrices are float4, with their rows one after another, and
 * sums are in any order.
 */

/* Loads OpenBLAS now.  Otherwise its first use does. */
extern void cknn_blas_load(void);

/* dots[i * nb + j] = dot product of a's row i and b's row j */
extern void cknn_blas_dots(const float *a, int na, const float *b, int nb, int ndims,
						   float *restrict dots);

/* Adds to out's row i the sum over j of weights[i * nb + j] times b's row j. */
extern void cknn_blas_combine(const float *weights, int nout, const float *b, int nb,
							  int ndims, float *restrict out);

/* Adds to out[i * nb + j] the sum over count rows of a's entry i times b's entry j. */
extern void cknn_blas_outer(const float *a, int na, const float *b, int nb, int count,
							float *restrict out);

/*
 * Replaces the lower triangle of a positive definite matrix by L, where the matrix is L
 * times its transpose.  Returns false if rounding has made it indefinite.
 */
extern bool cknn_blas_cholesky(float *matrix, int nrows);

typedef enum CknnTriangle
{
	CKNN_TRIANGLE,
	CKNN_TRIANGLE_INVERSE,
	CKNN_TRIANGLE_INVERSE_TRANSPOSED,
} CknnTriangle;

/* Multiplies that form of such an L by each of the rows, in place. */
extern void cknn_blas_triangular(CknnTriangle form, const float *triangle, int ndims,
								 float *rows, int nrows);

/* The next two can take seconds, so they check for interrupts between steps. */

/* Gram-Schmidt's result, up to signs, even for dependent rows.  nrows <= ndims. */
extern void cknn_blas_orthonormalize(float *rows, int nrows, int ndims);

/*
 * Replaces a symmetric matrix by its eigenvectors, one to a row, from the smallest
 * eigenvalue up.  Returns false if they did not converge.
 */
extern bool cknn_blas_eigenvectors(float *matrix, int nrows);

#endif

/*
 * simd.h
 *		The routines that differ between instruction sets only in register width.
 *
 * The including file defines:
 *
 *		TARGET				the attribute that enables its instructions
 *		Doubles, Floats		a register of each
 *		Ints				a register of 32-bit integers
 *		widen(p)			loads a register of doubles from floats
 *		widen_some(p, n)	the same for at most n, which may be negative, then zeros
 *		narrow(p, v)		stores one as floats
 *		load_floats(p), store_floats(p, v)
 *		larger(a, b), larger_floats(a, b), square_root(v)
 *		multiply_add(a, b, c)	a * b + c for floats, rounded once or twice
 *		fold_register(v)	folds its lanes as CKNN_LANES describes
 *		fused(a, b, c)		a * b + c, for products that are exact
 *		not_less(a, b)		a bit for each float of a that is not less than b's
 *		PROJECT_REGISTERS	how many sums fit in registers at once
 */
#include <string.h>

#define INLINE TARGET static inline __attribute__((always_inline))

/* A loop over registers.  Its count is a constant once it is inlined. */
#define UNROLLED(i, count)                                                             \
	_Pragma("GCC unroll 16") for (size_t i = 0; (i) < (count); (i)++)

#define NDOUBLES (sizeof(Doubles) / sizeof(double))
#define NFLOATS (sizeof(Floats) / sizeof(float))
#define NSUMS (CKNN_LANES / NDOUBLES)

typedef int64_t Longs __attribute__((vector_size(sizeof(Doubles))));

typedef enum Term
{
	TERM_SQUARED_DIFFERENCE,
	TERM_ABSOLUTE_DIFFERENCE,
	TERM_PRODUCTS,
} Term;

typedef struct Sums
{
	Doubles ab[NSUMS];
	Doubles aa[NSUMS];
	Doubles bb[NSUMS];
} Sums;

INLINE Doubles
absolute(Doubles v)
{
	return (Doubles) ((Longs) v & INT64_MAX);
}

INLINE double
fold(Doubles *sums)
{
	UNROLLED(level, (size_t) __builtin_ctz(NSUMS))
	{
		size_t half = NSUMS >> (level + 1);

		UNROLLED(r, half)
			sums[r] += sums[r + half];
	}
	return fold_register(sums[0]);
}

/* Fewer than CKNN_LANES are padded with zeros, which change no sum. */
INLINE void
add_lanes(Term term, const float *a, const float *b, int count, Sums *sums)
{
	UNROLLED(r, NSUMS)
	{
		int first = (int) (r * NDOUBLES);
		bool is_whole = count == CKNN_LANES;
		Doubles x = is_whole ? widen(a + first) : widen_some(a + first, count - first);
		Doubles y = is_whole ? widen(b + first) : widen_some(b + first, count - first);

		if (term == TERM_SQUARED_DIFFERENCE)
			sums->ab[r] += (x - y) * (x - y);
		else if (term == TERM_ABSOLUTE_DIFFERENCE)
			sums->ab[r] += absolute(x - y);
		else
		{
			sums->ab[r] = fused(x, y, sums->ab[r]);
			sums->aa[r] = fused(x, x, sums->aa[r]);
			sums->bb[r] = fused(y, y, sums->bb[r]);
		}
	}
}

/* Callers pass a constant term, and the sums that it leaves unused compile away. */
INLINE CknnProducts
sum_terms(Term term, const float *a, const float *b, size_t ndims)
{
	Sums sums = {0};
	size_t i = 0;

	for (; i + CKNN_LANES <= ndims; i += CKNN_LANES)
		add_lanes(term, a + i, b + i, CKNN_LANES, &sums);
	if (i < ndims)
		add_lanes(term, a + i, b + i, (int) (ndims - i), &sums);
	return (CknnProducts){fold(sums.ab), fold(sums.aa), fold(sums.bb)};
}

TARGET static double
l2sq(const float *a, const float *b, size_t ndims)
{
	return sum_terms(TERM_SQUARED_DIFFERENCE, a, b, ndims).ab;
}

TARGET static double
l1(const float *a, const float *b, size_t ndims)
{
	return sum_terms(TERM_ABSOLUTE_DIFFERENCE, a, b, ndims).ab;
}

TARGET static CknnProducts
products(const float *a, const float *b, size_t ndims)
{
	return sum_terms(TERM_PRODUCTS, a, b, ndims);
}

TARGET static double
linf(const float *a, const float *b, size_t ndims)
{
	Doubles lanes = {0};
	double largest;
	size_t i = 0;

	for (; i + NDOUBLES <= ndims; i += NDOUBLES)
		lanes = larger(lanes, absolute(widen(a + i) - widen(b + i)));
	largest = cknn_routines_portable.linf(a + i, b + i, ndims - i);
	for (size_t lane = 0; lane < NDOUBLES; lane++)
		largest = lanes[lane] > largest ? lanes[lane] : largest;
	return largest;
}

/* A bit for each of the first 64 that is not zero.  That saves a branch for each. */
INLINE uint64_t
find_nonzero(const float *values, size_t count)
{
	uint64_t zeros = 0;

	if (count >= 64)
		for (size_t i = 0; i < 64; i += NFLOATS)
			zeros |= (not_less(load_floats(values + i), (Floats){0}) &
					  not_less((Floats){0}, load_floats(values + i)))
					 << i;
	else
	{
		zeros = UINT64_MAX << count;
		for (size_t i = 0; i < count; i++)
			zeros |= (uint64_t) (values[i] == 0) << i;
	}
	return ~zeros;
}

/* Computes nregisters' worth of outputs at a time, from *done on, while they fit. */
INLINE void
project_blocks(size_t nregisters, const float *vector, const float *matrix, size_t nin,
			   size_t nout, float *restrict out, size_t *done)
{
	for (; *done + nregisters * NDOUBLES <= nout; *done += nregisters * NDOUBLES)
	{
		Doubles sums[PROJECT_REGISTERS] = {0};

		for (size_t first = 0; first < nin; first += 64)
			for (uint64_t left = find_nonzero(vector + first, nin - first); left != 0;
				 left &= left - 1)
			{
				size_t input = first + __builtin_ctzll(left);
				const float *weights = matrix + input * nout + *done;
				Doubles x = (double) vector[input] - (Doubles){0};

				UNROLLED(r, nregisters)
					sums[r] = fused(x, widen(weights + r * NDOUBLES), sums[r]);
			}
		UNROLLED(r, nregisters)
			narrow(out + *done + r * NDOUBLES, sums[r]);
	}
}

TARGET static void
project(const float *vector, const float *matrix, size_t nin, size_t nout,
		float *restrict out)
{
	size_t done = 0;

	if (nout < NDOUBLES)
	{
		cknn_routines_portable.project(vector, matrix, nin, nout, out);
		return;
	}
	project_blocks(PROJECT_REGISTERS, vector, matrix, nin, nout, out, &done);
	project_blocks(8, vector, matrix, nin, nout, out, &done);
	project_blocks(4, vector, matrix, nin, nout, out, &done);
	project_blocks(1, vector, matrix, nin, nout, out, &done);
	if (done < nout)
	{
		/* The last register overlaps its neighbor, and writes the same bits again. */
		done = nout - NDOUBLES;
		project_blocks(1, vector, matrix, nin, nout, out, &done);
	}
}

TARGET static double
shift(const float *vector, double factor, const double *center, size_t ndims,
	  float *restrict out)
{
	Doubles sums[2] = {0};
	double sum = 0;
	size_t i = 0;

	for (; i + 2 * NDOUBLES <= ndims; i += 2 * NDOUBLES)
		UNROLLED(r, 2)
		{
			size_t j = i + r * NDOUBLES;
			Doubles value;

			memcpy(&value, center + j, sizeof(value));
			narrow(out + j, widen(vector + j) * factor - value);
			value = widen(out + j);
			sums[r] = fused(value, value, sums[r]);
		}
	for (; i < ndims; i++)
	{
		out[i] = (float) (vector[i] * factor - center[i]);
		sum += (double) out[i] * out[i];
	}
	return sum + fold_register(sums[0] + sums[1]);
}

TARGET static uint64_t
filter_dots(const float *dots, CknnBounds panel, float reach, float offset)
{
	uint64_t kept = 0;

	for (size_t i = 0; i < CKNN_PANEL; i += NFLOATS)
		kept |= not_less(load_floats(dots + i) + load_floats(panel.reach + i) * reach,
						 load_floats(panel.offset + i) + offset)
				<< i;
	return kept;
}

INLINE Floats
spread(float x)
{
	return x - (Floats){0};
}

#define MULTIPLIED_ROWS 6

/* Two registers of columns at a time */
INLINE void
multiply_rows(const float *rows, size_t nrows, const float *matrix, size_t ndims,
			  size_t width, float *restrict out)
{
	for (size_t j = 0; j < width; j += 2 * NFLOATS)
	{
		Floats sums[MULTIPLIED_ROWS][2] = {0};

		for (size_t i = 0; i < ndims; i++)
			UNROLLED(row, nrows)
				UNROLLED(r, 2)
					sums[row][r] =
						multiply_add(spread(rows[row * ndims + i]),
									 load_floats(matrix + i * width + j + r * NFLOATS),
									 sums[row][r]);
		UNROLLED(row, nrows)
			UNROLLED(r, 2)
				store_floats(out + row * width + j + r * NFLOATS, sums[row][r]);
	}
}

TARGET static void
multiply(const float *rows, size_t nrows, const float *matrix, size_t ndims,
		 size_t width, float *restrict out)
{
	size_t row = 0;

	for (; row + MULTIPLIED_ROWS <= nrows; row += MULTIPLIED_ROWS)
		multiply_rows(rows + row * ndims, MULTIPLIED_ROWS, matrix, ndims, width,
					  out + row * width);
	for (; row < nrows; row++)
		multiply_rows(rows + row * ndims, 1, matrix, ndims, width, out + row * width);
}

#define BOX_REGISTERS (CKNN_BOX_POINTS / NFLOATS)

INLINE void
measure_blocks(const CknnBox *box, const float *blocks, size_t nblocks, bool is_gap,
			   float *restrict out)
{
	size_t ndims = box->ndims;

	for (size_t block = 0; block < nblocks; block++)
	{
		Floats sums[BOX_REGISTERS] = {0};

		for (size_t j = 0; j < ndims; j++, blocks += CKNN_BOX_POINTS)
			UNROLLED(r, BOX_REGISTERS)
			{
				Floats offset = load_floats(blocks + r * NFLOATS) - box->middle[j];

				if (is_gap)
					offset = larger_floats(
						(Floats) ((Ints) offset & INT32_MAX) - box->half[j], spread(0));
				sums[r] = multiply_add(offset, offset, sums[r]);
			}
		UNROLLED(r, BOX_REGISTERS)
		{
			if (is_gap)
				sums[r] = square_root(sums[r]) - load_floats(blocks + r * NFLOATS);
			store_floats(out + block * CKNN_BOX_POINTS + r * NFLOATS, sums[r]);
		}
		blocks += CKNN_BOX_POINTS;
	}
}

TARGET static void
measure_box(const CknnBox *box, const float *blocks, size_t nblocks, bool is_gap,
			float *restrict out)
{
	if (is_gap)
		measure_blocks(box, blocks, nblocks, true, out);
	else
		measure_blocks(box, blocks, nblocks, false, out);
}

TARGET static int
count_within(const float *values, size_t nvalues, float limit)
{
	int count = 0;

	for (size_t i = 0; i < nvalues; i += NFLOATS)
		count += __builtin_popcountll(not_less(spread(limit), load_floats(values + i)));
	return count;
}

TARGET static int
list_within(const float *values, size_t nvalues, float limit, int *restrict positions)
{
	int count = 0;

	for (size_t first = 0; first < nvalues; first += 64)
	{
		uint64_t mask = 0;

		for (size_t i = 0; i < 64 && first + i < nvalues; i += NFLOATS)
			mask |= not_less(spread(limit), load_floats(values + first + i)) << i;
		for (; mask != 0; mask &= mask - 1)
			positions[count++] = (int) first + __builtin_ctzll(mask);
	}
	return count;
}

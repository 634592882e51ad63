/*
 * simd_int8.h
 *		The int8 filter, for any register width.  Include it after simd.h.
 *
 * The including file also defines:
 *
 *		add_runs(sums, u, s)	adds to each sum the products of a run of unsigned
 *							codes with a run of signed ones
 *		ADDS_ZERO			the unsigned code that add_runs() takes for zero
 *		load_some(p, n)		loads n floats, fewer than a register's, and then zeros
 *		store_codes(p, v)	stores a register of integers as bytes
 *		add_lanes_of(v)		the sum of a register of integers, which may wrap
 *		BLOCK_REGISTERS, BLOCK_VECTORS
 *							the part of a panel and of a group whose sums fit in
 *							registers at once
 *		code_dots(), find_bias()	as in CknnRoutines
 *		MAX_SIGNED_CODE		likewise
 *		ROUTINES			the name of its CknnRoutines, which this file defines
 *
 * If add_runs() sums in 16 bits, it defines SHORT_SUMS too, and after including this
 * file, its own versions of the four functions that are declared below.
 */
#include <math.h>

typedef Ints Block[BLOCK_VECTORS][BLOCK_REGISTERS];

/* The most that values may be multiplied by on their way to codes, up to factor */
INLINE float limit_factor(const float *values, size_t ndims, float factor);

typedef struct Operand
{
	const int8_t *runs;
	const uint32_t *bias;
} Operand;

/* The products of count vectors with a block's members */
INLINE void multiply_block(const int8_t *members, const Operand *vectors, size_t count,
						   size_t nruns, Block sums);

/* Turns sums from add_runs(), which may be pairs of 16 bits, into 32 bits each. */
INLINE Ints widen_sums(Ints sums);

/* As add_runs(), but always in 32 bits */
INLINE Ints add_wide_runs(Ints sums, Ints u, Ints s);

/* Values are first cut to this many bits below a code, so that all sums are exact. */
#define FRACTION_BITS 8

/* Each square is at most 2^14, so a register can sum those of this many values. */
#define SUMMED_DIMS 65536

INLINE Ints
load_ints(const void *p)
{
	Ints ints;

	memcpy(&ints, p, sizeof(ints));
	return ints;
}

INLINE Floats
load_up_to(const float *values, size_t i, size_t ndims)
{
	return i + NFLOATS <= ndims ? load_floats(values + i)
								: load_some(values + i, (int) (ndims - i));
}

TARGET static float
short_l2sq(const float *a, const float *b, size_t ndims)
{
	typedef float Quad __attribute__((vector_size(16)));
	Floats sums[CKNN_LANES / NFLOATS] = {0};
	Quad quads[CKNN_LANES / 4];
	size_t first = 0;

	for (; first + CKNN_LANES <= ndims; first += CKNN_LANES)
		UNROLLED(r, CKNN_LANES / NFLOATS)
		{
			Floats x = load_floats(a + first + r * NFLOATS) -
					   load_floats(b + first + r * NFLOATS);

			sums[r] += x * x;
		}
	UNROLLED(r, CKNN_LANES / NFLOATS)
		if (first + r * NFLOATS < ndims)
		{
			Floats x = load_up_to(a, first + r * NFLOATS, ndims) -
					   load_up_to(b, first + r * NFLOATS, ndims);

			sums[r] += x * x;
		}
	memcpy(quads, sums, sizeof(quads));
	quads[0] = (quads[0] + quads[2]) + (quads[1] + quads[3]);
	return (quads[0][0] + quads[0][2]) + (quads[0][1] + quads[0][3]);
}

INLINE float
largest_magnitude(const float *values, size_t ndims)
{
	Floats lanes = {0};
	int32_t bits[NFLOATS];
	int32_t largest_bits = 0;
	float largest;

	for (size_t i = 0; i < ndims; i += NFLOATS)
		lanes = larger_floats(
			lanes, (Floats) ((Ints) load_up_to(values, i, ndims) & INT32_MAX));

	/* Magnitudes order as their bits do, and a maximum of integers vectorizes. */
	memcpy(bits, &lanes, sizeof(bits));
	for (size_t i = 0; i < NFLOATS; i++)
		largest_bits = bits[i] > largest_bits ? bits[i] : largest_bits;
	memcpy(&largest, &largest_bits, sizeof(largest));
	return largest;
}

TARGET static CknnRounding
encode(const float *values, size_t ndims, int max_code, int8_t *restrict codes)
{
	const int one = 1 << FRACTION_BITS;
	float factor = limit_factor(values, ndims,
								(float) max_code / largest_magnitude(values, ndims)) *
				   (float) one;
	CknnRounding result = {0};
	int64_t error_sq = 0;

	CKNN_ASSERT(max_code > 0 && max_code <= INT8_MAX);
	for (size_t first = 0; first < ndims; first += SUMMED_DIMS)
	{
		Ints codes_sq = {0};
		Ints errors_sq = {0};

		for (size_t i = first; i < ndims && i < first + SUMMED_DIMS; i += NFLOATS)
		{
			Ints fine =
				__builtin_convertvector(load_up_to(values, i, ndims) * factor, Ints);
			Ints code = (fine + one / 2) >> FRACTION_BITS;
			Ints error = fine - code * one;

			store_codes(codes + i, code);
			codes_sq += code * code;
			errors_sq += error * error;
		}
		result.sum_sq += add_lanes_of(codes_sq);
		error_sq += add_lanes_of(errors_sq);
	}

	/* Each value lost less than one fine step to the cut, and 2^-9 to the product. */
	result.error = (sqrt((double) error_sq) + 1.01 * sqrt((double) ndims)) / one;
	result.unit = (double) one / factor;
	return result;
}

/* Starts from the bias of the segment of run "from", and adds runs up to "to". */
INLINE void
sum_runs(const int8_t *members, const Operand *vectors, size_t count, size_t from,
		 size_t to, Block sums)
{
	UNROLLED(v, count)
		UNROLLED(r, BLOCK_REGISTERS)
			sums[v][r] =
				(int32_t) vectors[v].bias[from / CKNN_SEGMENT_RUNS] + (Ints){0};

	for (size_t run = from; run < to; run++)
	{
		Ints left[BLOCK_REGISTERS];

		UNROLLED(r, BLOCK_REGISTERS)
			left[r] =
				load_ints(members + (run * CKNN_PANEL + r * NFLOATS) * CKNN_CODE_RUN);
		UNROLLED(v, count)
		{
			int32_t right;

			memcpy(&right, vectors[v].runs + run * CKNN_CODE_RUN, sizeof(right));
			UNROLLED(r, BLOCK_REGISTERS)
				sums[v][r] = add_runs(sums[v][r], left[r], right + (Ints){0});
		}
	}
}

#ifndef SHORT_SUMS

INLINE float
limit_factor(const float *values, size_t ndims, float factor)
{
	return factor;
}

INLINE void
multiply_block(const int8_t *members, const Operand *vectors, size_t count,
			   size_t nruns, Block sums)
{
	sum_runs(members, vectors, count, 0, nruns, sums);
}

INLINE Ints
widen_sums(Ints sums)
{
	return sums;
}

INLINE Ints
add_wide_runs(Ints sums, Ints u, Ints s)
{
	return add_runs(sums, u, s);
}

#endif

/* Tests the vectors in count slots against the members from member on. */
INLINE void
filter_block(const CknnCodes *panel, size_t member, const CknnCodes *vectors,
			 const int *slots, size_t count, size_t nruns, uint64_t *restrict kept,
			 bool with_dots, float *restrict dots)
{
	const CknnBounds theirs = panel->bounds;
	const CknnBounds own = vectors->bounds;
	Operand operands[BLOCK_VECTORS];
	Block sums;

	UNROLLED(v, count)
		operands[v] = (Operand){vectors->codes + slots[v] * nruns * CKNN_CODE_RUN,
								vectors->bias + slots[v] * CKNN_SEGMENTS(nruns)};
	multiply_block(panel->codes + member * CKNN_CODE_RUN, operands, count, nruns, sums);
	UNROLLED(v, count)
	{
		Floats scale = spread(own.scale[slots[v]]);
		Floats reach = spread(own.reach[slots[v]]);
		Floats offset = spread(own.offset[slots[v]]);
		uint64_t mask = 0;

		UNROLLED(r, BLOCK_REGISTERS)
		{
			size_t i = member + r * NFLOATS;
			Floats dot = __builtin_convertvector(sums[v][r], Floats) *
						 load_floats(theirs.scale + i);
			Floats rest = multiply_add(load_floats(theirs.reach + i), reach,
									   -load_floats(theirs.offset + i));

			if (with_dots)
				store_floats(dots + v * CKNN_PANEL + i, dot * scale);
			mask |= not_less(multiply_add(dot, scale, rest), offset) << i;
		}
		kept[v] = member == 0 ? mask : kept[v] | mask;
	}
}

TARGET static uint64_t
filter_codes(const CknnCodes *panel, const CknnCodes *vectors, const int *slots,
			 int count, size_t nruns, uint64_t *restrict kept, float *restrict dots)
{
	uint64_t any = 0;

	CKNN_ASSERT(count == 1 || count == CKNN_GROUP);
	for (size_t member = 0; member < CKNN_PANEL; member += BLOCK_REGISTERS * NFLOATS)
		if (count == 1)
			filter_block(panel, member, vectors, slots, 1, nruns, kept, true, dots);
		else
			for (size_t first = 0; first < CKNN_GROUP; first += BLOCK_VECTORS)
				if (dots == NULL)
					filter_block(panel, member, vectors, slots + first, BLOCK_VECTORS,
								 nruns, kept + first, false, NULL);
				else
					filter_block(panel, member, vectors, slots + first, BLOCK_VECTORS,
								 nruns, kept + first, true, dots + first * CKNN_PANEL);
	for (int v = 0; v < count; v++)
		any |= kept[v];
	return any;
}

/* Two sums hide the latency of one. */
INLINE uint32_t
line_dot(const int8_t *line, const int8_t *codes, size_t ncodes)
{
	Ints even = {0};
	Ints odd = {0};
	size_t i = 0;

	for (; i + 2 * sizeof(Ints) <= ncodes; i += 2 * sizeof(Ints))
	{
		even = add_wide_runs(even, load_ints(line + i), load_ints(codes + i));
		odd = add_wide_runs(odd, load_ints(line + i + sizeof(Ints)),
							load_ints(codes + i + sizeof(Ints)));
	}
	if (i < ncodes)
		even = add_wide_runs(even, load_ints(line + i), load_ints(codes + i));
	return add_lanes_of(even + odd);
}

TARGET static uint64_t
filter_lines(const CknnCodes *lines, uint64_t members, size_t ncodes,
			 const int8_t *codes, int32_t sum, CknnBounds bounds, float *restrict dots)
{
	const CknnBounds theirs = lines->bounds;
	uint64_t kept = 0;

	CKNN_ASSERT(ncodes % CKNN_LINE_CODES == 0);
	for (; members != 0; members &= members - 1)
	{
		size_t i = __builtin_ctzll(members);
		uint32_t product = line_dot(lines->codes + i * ncodes, codes, ncodes) -
						   (128 - ADDS_ZERO) * (uint32_t) sum;
		float dot = (float) (int32_t) product * theirs.scale[i] * *bounds.scale;

		dots[i] = dot;
		kept |= (uint64_t) !(dot + theirs.reach[i] * *bounds.reach <
							 theirs.offset[i] + *bounds.offset)
				<< i;
	}
	return kept;
}

#define SQ4_REGISTERS (CKNN_SQ4_ROWS / NFLOATS)

typedef uint32_t Words __attribute__((vector_size(sizeof(Ints))));

INLINE Floats
upper_half(Ints pairs)
{
	return (Floats) ((Words) pairs & 0xFFFF0000);
}

INLINE Floats
lower_half(Ints pairs)
{
	return (Floats) ((Words) pairs << 16);
}

/* Adds the products of the low halves of some bytes with a run of the query's codes. */
INLINE Ints
add_sq4(Ints sums, Ints bytes, const int8_t *codes)
{
	int32_t run;

	memcpy(&run, codes, sizeof(run));
	return add_runs(sums, (bytes & 0x0F0F0F0F) | (int32_t) (ADDS_ZERO * 0x01010101U),
					run - (Ints){0});
}

/* Each adds at most 2 * 15 * 128 to a 16-bit sum. */
#define SUMMED_SQ4_RUNS 8

INLINE void
multiply_sq4(const CknnSq4Query *query, const CknnSq4Block *block, size_t run,
			 Ints *dots)
{
	size_t end = CKNN_MIN(run + SUMMED_SQ4_RUNS, query->nruns);
	Ints lows[SQ4_REGISTERS] = {0};
	Ints highs[SQ4_REGISTERS] = {0};

	for (; run < end; run++)
		UNROLLED(r, SQ4_REGISTERS)
		{
			const int8_t *codes = query->codes + run * CKNN_SQ4_RUN;
			Ints bytes = load_ints(block->codes[run] + r * NFLOATS);

			lows[r] = add_sq4(lows[r], bytes, codes);
			highs[r] = add_sq4(highs[r], bytes >> 4, codes + CKNN_CODE_RUN);
		}
	UNROLLED(r, SQ4_REGISTERS)
		dots[r] += widen_sums(lows[r]) + widen_sums(highs[r]);
}

INLINE void
square_sq4(const CknnSq4Query *query, const CknnSq4Block *block, size_t nblocks,
		   float *restrict out)
{
	CknnSq4Terms terms = query->terms;

	for (; nblocks > 0; nblocks--, out += CKNN_SQ4_ROWS)
	{
		Ints dots[SQ4_REGISTERS] = {0};

		for (size_t run = 0; run < query->nruns; run += SUMMED_SQ4_RUNS)
			multiply_sq4(query, block, run, dots);
		UNROLLED(r, SQ4_REGISTERS)
		{
			size_t row = r * NFLOATS;
			Ints unit_error = load_ints(block->unit_error + row);
			Ints norm_rest = load_ints(block->norm_rest + row);
			Floats twice_dot =
				__builtin_convertvector(2 * dots[r] - 15 * query->sum, Floats) *
					(upper_half(unit_error) * terms.unit) +
				lower_half(norm_rest) * (2 * terms.rest);

			store_floats(out + row, upper_half(norm_rest) + terms.norm_sq - twice_dot);
		}
		block = (const CknnSq4Block *) (block->codes + query->nruns);
	}
}

/* Square roots are slow, and overlap better in a loop of their own. */
TARGET static void
measure_sq4(const CknnSq4Query *query, const CknnSq4Block *block, size_t nblocks,
			float *restrict out)
{
	float error = query->terms.error;

	square_sq4(query, block, nblocks, out);
	for (; nblocks > 0; nblocks--)
	{
		UNROLLED(r, SQ4_REGISTERS)
		{
			Floats bound =
				square_root(larger_floats(load_floats(out), spread(0))) -
				(lower_half(load_ints(block->unit_error + r * NFLOATS)) + error);

			store_floats(out, larger_floats(bound, spread(0)));
			out += NFLOATS;
		}
		block = (const CknnSq4Block *) (block->codes + query->nruns);
	}
}

const CknnRoutines ROUTINES = {
	.l2sq = l2sq,
	.l1 = l1,
	.products = products,
	.short_l2sq = short_l2sq,
	.linf = linf,
	.project = project,
	.multiply = multiply,
	.shift = shift,
	.filter_dots = filter_dots,
	.code_dots = code_dots,
	.measure_sq4 = measure_sq4,
	.measure_box = measure_box,
	.count_within = count_within,
	.list_within = list_within,
	.max_signed_code = MAX_SIGNED_CODE,
	.line_padding = ADDS_ZERO,
	.encode = encode,
	.find_bias = find_bias,
	.filter_codes = filter_codes,
	.filter_lines = filter_lines,
};

/*
 * x86.h
 *		The routines that AVX2 and AVX-512 share as they are.  Include it after simd.h.
 */

INLINE uint32_t
add_eight(__m256i v)
{
	__m128i four =
		_mm_add_epi32(_mm256_castsi256_si128(v), _mm256_extracti128_si256(v, 1));
	__m128i two = _mm_add_epi32(four, _mm_unpackhi_epi64(four, four));

	return (uint32_t) _mm_cvtsi128_si32(_mm_add_epi32(two, _mm_srli_epi64(two, 32)));
}

/* This is limited by memory bandwidth, so AVX-512 uses 256-bit registers too. */
TARGET static void
code_dots(const int16_t *query, const int8_t *codes, size_t ncodes, size_t stride,
		  size_t count, int32_t *restrict dots)
{
	CKNN_ASSERT(ncodes % CKNN_LANES == 0);
	for (; count >= 4; count -= 4, codes += 4 * stride, dots += 4)
	{
		__m256i sums[4] = {0};

		for (size_t i = 0; i < ncodes; i += CKNN_LANES)
		{
			__m256i part = _mm256_loadu_si256((const __m256i *) (query + i));

			__builtin_prefetch(codes + 8 * stride + 4 * i);
			UNROLLED(r, 4)
			{
				__m128i row =
					_mm_loadu_si128((const __m128i *) (codes + r * stride + i));

				sums[r] = _mm256_add_epi32(
					sums[r], _mm256_madd_epi16(part, _mm256_cvtepi8_epi16(row)));
			}
		}
		sums[0] = _mm256_hadd_epi32(_mm256_hadd_epi32(sums[0], sums[1]),
									_mm256_hadd_epi32(sums[2], sums[3]));
		_mm_storeu_si128((__m128i *) dots,
						 _mm_add_epi32(_mm256_castsi256_si128(sums[0]),
									   _mm256_extracti128_si256(sums[0], 1)));
	}
	for (size_t row = 0; row < count; row++)
	{
		dots[row] = 0;
		for (size_t i = 0; i < ncodes; i++)
			dots[row] += query[i] * codes[row * stride + i];
	}
}

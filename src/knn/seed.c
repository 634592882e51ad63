/*
 * seed.c
 *		First radii for a panel of queries, from rows that are likely to be near them.
 *
 * Rows are dealt into bins, and each query remembers only its nearest row in each.
 * That takes no branch, and works on the whole panel at once.  The bins hold different
 * rows, so the k-th nearest bin bounds the k-th nearest row.  With three times as many
 * bins as k, about 1.2 k of the rows are within that bound.
 */
#include "knn/seed.h"

#include "kernel/host.h"

#define BINS(rank) CKNN_ROUND_UP(3 * (rank), CKNN_BOX_POINTS)

int
cknn_seed_rank(const CknnTopK *topk)
{
	if (topk->k <= CKNN_MAX_BOUNDED_K)
		return topk->k;
	return isinf(topk->max_distance) ? 0 : CKNN_MIN_HITS;
}

void
cknn_seed_init(CknnSeed *seed, const CknnTopK *topk)
{
	seed->nbins = BINS(cknn_seed_rank(topk));
	seed->least = cknn_host_alloc(seed->nbins, sizeof(*seed->least));
}

void
cknn_seed_clear(CknnSeed *seed)
{
	*seed = (CknnSeed){seed->nbins, seed->least};
	for (int bin = 0; bin < seed->nbins; bin++)
		for (int i = 0; i < CKNN_PANEL; i++)
			seed->least[bin][i] = INFINITY;
}

void
cknn_seed_add(CknnSeed *seed, const CknnQuantized *rows, int slot, const float *dots)
{
	double norm_sq = rows->norm_sq[slot];
	float *restrict least;

	if (!(norm_sq < CKNN_HUGE_SQ && rows->error[slot] < INFINITY))
		return;
	least = seed->least[seed->nrows++ % seed->nbins];
	seed->norm_sq = CKNN_MAX(seed->norm_sq, norm_sq);
	seed->error = CKNN_MAX(seed->error, rows->error[slot]);
	for (int i = 0; i < CKNN_PANEL; i++)
		least[i] = CKNN_MIN((float) norm_sq - 2 * dots[i], least[i]);
}

/*
 * Bounds spans as cknn_quantized_spans() does, but in float4, so with twice the margin.
 */
float
cknn_seed_span(const CknnSeed *seed, const CknnTopK *topk, const CknnQuantized *queries,
			   int position)
{
	double norm_sq = queries->norm_sq[position];
	double norms_sq = norm_sq + seed->norm_sq;
	double error = queries->error[position] + seed->error;
	float doubt_sq = (float) (4 * (queries->margin * norms_sq + CKNN_TINY_SQ));
	float highs[BINS(CKNN_MAX_BOUNDED_K)];

	if (!(norms_sq + error * error < CKNN_HUGE_SQ))
		return INFINITY;
	for (int bin = 0; bin < seed->nbins; bin++)
		highs[bin] = seed->least[bin][position % CKNN_PANEL] + (float) norm_sq;
	for (int bin = 0; bin < seed->nbins; bin++)
		highs[bin] = (sqrtf(highs[bin] + doubt_sq) + (float) error) *
					 (float) (1 + 8 * CKNN_ROUNDOFF);
	return cknn_radius_span(queries->frame, topk, highs, seed->nbins);
}

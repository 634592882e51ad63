/*
 * pruned.c
 *		Searching a buffer of rows while skipping most pairs.
 *
 * Queries are sorted into panels of near ones.  Two bounds go before the filter:
 * boxes.c skips a row for the whole panel, and a filter on prefixes skips the rest of a
 * pair's dimensions.  Both need small radii, so some are first found among the rows
 * around each panel.  The search estimates the time that each filter saves, and stops
 * using one for a while if it loses time.
 *
 * A team of adjacent panels goes through the buffer together, a stretch of rows at a
 * time.  The team's queries and the stretch then stay in the CPU's cache.
 */
#include "knn/pruned.h"

#include "knn/boxes.h"
#include "knn/prefix.h"

#define MIN_QUERIES (4 * CKNN_PANEL)
#define MIN_ROWS 1024

/*
 * A pruned scan is worth making only with this many pairs for each component to be
 * found.
 */
#define PAIRS_PER_COMPONENT 160000

/* Vectors of at least so many dimensions get a short prefix, or a long one. */
#define SHORT_PREFIX_FROM 96
#define LONG_PREFIX_FROM 320

/* With more dimensions, the sample for the components would take too much memory. */
#define MAX_DIMS 4096

/*
 * Rough times for one pair, in units of one dimension's time in a panel: to test it in
 * a panel of codes, by BLAS, or alone as a line, and to list and measure it.
 */
#define PANEL_COST(ndims) (24 + (ndims))
#define BLAS_COST(ndims) (250 + 6 * (ndims))
#define LINE_COST(ndims) (1200 + 3 * (ndims))
#define KEEP_COST(ndims) (7000 + 50 * (ndims))

/*
 * Each filter keeps a balance of the time that it has saved over the next filter in the
 * enum, and is used while that balance is not negative.  While it is unused, its
 * balance grows by RETRY_SHARE of the time spent instead, so retries waste at most that
 * share.  A balance is capped at the next filter's time for CREDIT_PAIRS, so that a
 * change in the rows is noticed soon.
 */
#define RETRY_SHARE 0.02
#define CREDIT_PAIRS (16 * CKNN_PANEL * CKNN_BOX_ROWS)

/* BLAS is this much faster in flat.c's tiles, which give it more queries at a time. */
#define TILE_BLAS_SPEED 1.5

#define TEAM_PANELS 8

/*
 * A pruned scan is dropped if its work reaches MAX_WORK_SHARE of a plain scan's.
 * Rotating and boxing one row counts as much as testing ROW_PAIRS pairs.
 */
#define MAX_WORK_SHARE 0.7
#define ROW_PAIRS 400

/*
 * A panel is seeded from SEED_SHARES times the buffer's rows per panel, plus
 * SEED_PER_RANK rows for each neighbor wanted.
 */
#define SEED_SHARES 3
#define SEED_PER_RANK 8

typedef enum Filter
{
	FILTER_PREFIXES,
	FILTER_CODES,
	FILTER_FLOATS,
} Filter;

struct CknnPrunedScan
{
	CknnCandidateFilter *filter;
	CknnRotation rotation;
	CknnBoxes boxes;
	int prefix_dims; /* of the filter on prefixes; 0 if there is none */

	/* Of the buffer's rows, if the kernel has an int8 filter */
	CknnQuantized codes;
	CknnQuantized prefixes;

	/* Of the rows that the BLAS filter is given */
	CknnQuantized floats;
	int slots[CKNN_PRUNED_SLOTS];

	CknnCopy copies[CKNN_PREFIX_BATCH];
	float *points;

	int nseeded; /* rows for each panel; 0 if there is no more seeding to do */
	int *near;	 /* seed rows: 2 * nseeded + CKNN_BOX_ROWS for each panel of a team */

	double balances[FILTER_FLOATS]; /* the time that each has saved over the next */
	double work; /* on this buffer, in pairs that tiles would test in that time */
};

static int
prefix_dims(int ndims)
{
	return ndims < SHORT_PREFIX_FROM  ? 0
		   : ndims < LONG_PREFIX_FROM ? 32
									  : CKNN_MAX_PREFIX_DIMS;
}

size_t
cknn_pruned_vector_nbytes(int ndims)
{
	return cknn_quantized_codes_nbytes(prefix_dims(ndims)) + sizeof(CknnBoxPoint) +
		   4 * sizeof(float);
}

bool
cknn_pruned_may_pay(const CknnCandidateFilter *filter)
{
	int nqueries = filter->topk->nqueries;

	return nqueries >= MIN_QUERIES && filter->frame.space->ndims <= MAX_DIMS &&
		   cknn_prefixes_may_pay(&filter->frame, filter->queries, nqueries);
}

/* Copies and rotates the batch of vectors from first on, and returns its size. */
static int
rotate(CknnPrunedScan *pruned, const float *vectors, int first, int nvectors)
{
	size_t ndims = pruned->rotation.ndims;
	int count = CKNN_MIN(nvectors - first, CKNN_PREFIX_BATCH);

	cknn_host_check_interrupts();
	for (int i = 0; i < count; i++)
		pruned->copies[i] =
			cknn_frame_copy(&pruned->filter->frame, vectors + (first + i) * ndims,
							pruned->points + i * ndims);
	cknn_rotation_apply(&pruned->rotation, pruned->copies, count);
	return count;
}

static CknnBoxPoint
point_of(const CknnPrunedScan *pruned, int i)
{
	int ndims = CKNN_MIN(pruned->rotation.ndims, CKNN_BOX_DIMS);
	float values[CKNN_BOX_DIMS];

	return cknn_box_point_make(
		cknn_rotation_prefix(&pruned->rotation, pruned->copies, i, ndims, values),
		ndims);
}

static void
arrange_queries(CknnPrunedScan *pruned, int max_rows)
{
	CknnCandidateFilter *filter = pruned->filter;
	CknnQuantized *quantized = &filter->forms[CKNN_FORM_PREFIXES];
	int nqueries = filter->topk->nqueries;
	size_t ndims = pruned->prefix_dims;
	CknnBoxPoint *points = CKNN_ALLOC(CknnBoxPoint, nqueries);
	CknnCopy *prefixes = CKNN_ALLOC(CknnCopy, ndims > 0 ? nqueries : 0);
	float *values = cknn_host_alloc(ndims, sizeof(float) * nqueries);

	for (int first = 0; first < nqueries; first += CKNN_PREFIX_BATCH)
		for (int i = rotate(pruned, filter->queries, first, nqueries) - 1; i >= 0; i--)
		{
			points[first + i] = point_of(pruned, i);
			if (ndims > 0)
				prefixes[first + i] =
					cknn_rotation_prefix(&pruned->rotation, pruned->copies, i,
										 (int) ndims, values + (first + i) * ndims);
		}
	cknn_boxes_init(&pruned->boxes, filter->frame.space->kernel.routines,
					CKNN_MIN(pruned->rotation.ndims, CKNN_BOX_DIMS), points, nqueries,
					filter->order, max_rows);
	cknn_filter_follow_order(filter);
	if (ndims == 0)
		return;
	cknn_quantized_init(quantized, &filter->frame, CKNN_QUANTIZED_PANELS, (int) ndims,
						nqueries);
	for (int position = 0; position < nqueries; position++)
	{
		cknn_quantized_store(quantized, position, prefixes[filter->order[position]]);
		cknn_quantized_set_radius(quantized, position, filter->lists[position].radius);
	}
}

static bool
has_codes(const CknnCandidateFilter *filter)
{
	return filter->frame.space->kernel.filter == CKNN_FILTER_INT8;
}

CknnPrunedScan *
cknn_pruned_create(CknnCandidateFilter *filter, int max_rows)
{
	const CknnFrame *frame = &filter->frame;
	int ndims = frame->space->ndims;
	int nqueries = filter->topk->nqueries;
	int nprefixed = has_codes(filter) ? prefix_dims(ndims) : 0;
	int ncomponents =
		ndims <= CKNN_BOX_DIMS ? 0 : CKNN_MAX(nprefixed, CKNN_BOX_DIMS) - 1;
	int nrows = filter->buffer->nrows;
	int rank = cknn_filter_seed_rank(filter->topk);
	CknnPrunedScan *pruned;

	if (nrows < MIN_ROWS ||
		(int64_t) nrows * nqueries < (int64_t) PAIRS_PER_COMPONENT * ncomponents)
		return NULL;
	pruned = CKNN_ALLOC(CknnPrunedScan, 1);
	*pruned = (CknnPrunedScan){
		filter, .prefix_dims = nprefixed,
		.points = cknn_host_alloc(CKNN_PREFIX_BATCH, sizeof(float) * ndims)};
	if (!cknn_rotation_fit(&pruned->rotation, frame, filter->queries, nqueries,
						   ncomponents))
		return NULL;
	arrange_queries(pruned, max_rows);
	if (has_codes(filter))
		cknn_quantized_init(&pruned->codes, frame, CKNN_QUANTIZED_CODES, ndims,
							max_rows);
	if (nprefixed > 0)
	{
		cknn_quantized_init(&pruned->prefixes, frame, CKNN_QUANTIZED_CODES, nprefixed,
							max_rows);
		pruned->codes.sums = CKNN_ALLOC_ZERO(int32_t, max_rows);
	}
	cknn_quantized_init(&pruned->floats, frame, CKNN_QUANTIZED_FLOATS, ndims,
						CKNN_PRUNED_SLOTS);
	for (int i = 0; i < CKNN_PRUNED_SLOTS; i++)
		pruned->slots[i] = i;
	pruned->balances[FILTER_PREFIXES] = nprefixed > 0 ? 0 : -INFINITY;
	pruned->balances[FILTER_CODES] = has_codes(filter) ? 0 : -INFINITY;
	if (rank > 0)
	{
		pruned->nseeded =
			CKNN_MIN(SEED_SHARES * CKNN_PANEL * nrows / nqueries + SEED_PER_RANK * rank,
					 CKNN_MAX(nrows / 16, 4 * rank));
		pruned->near = cknn_host_alloc(2 * pruned->nseeded + CKNN_BOX_ROWS,
									   sizeof(int) * TEAM_PANELS);
	}
	return pruned;
}

static void
quantize_rows(CknnPrunedScan *pruned)
{
	const CknnBuffer *buffer = pruned->filter->buffer;

	cknn_boxes_begin_rows(&pruned->boxes, buffer->nrows);
	for (int first = 0; first < buffer->nrows; first += CKNN_PREFIX_BATCH)
	{
		int count = rotate(pruned, buffer->vectors, first, buffer->nrows);

		for (int i = 0; i < count; i++)
		{
			CknnBoxPoint point = point_of(pruned, i);
			float values[CKNN_MAX_PREFIX_DIMS];

			cknn_boxes_set_row(&pruned->boxes, first + i, &point);
			if (has_codes(pruned->filter))
				cknn_quantized_store(&pruned->codes, first + i, pruned->copies[i]);
			if (pruned->prefix_dims > 0)
				cknn_quantized_store(&pruned->prefixes, first + i,
									 cknn_rotation_prefix(&pruned->rotation,
														  pruned->copies, i,
														  pruned->prefix_dims, values));
		}
	}
}

static int
count_members(const CknnPrunedScan *pruned, int panel)
{
	return CKNN_MIN(pruned->filter->topk->nqueries - panel * CKNN_PANEL, CKNN_PANEL);
}

static void
filter_rows(CknnPrunedScan *pruned, Filter stage, int panel, const int *rows, int count)
{
	CknnCandidateFilter *filter = pruned->filter;
	CknnSlots codes = {&pruned->codes, NULL, rows, count};
	size_t ndims = pruned->rotation.ndims;

	if (stage == FILTER_PREFIXES)
		cknn_filter_prefixes(filter, panel * CKNN_PANEL, codes, &pruned->prefixes);
	else if (stage == FILTER_CODES)
		cknn_filter_codes(filter, panel * CKNN_PANEL, codes);
	else
		for (int start = 0; start < count; start += CKNN_PRUNED_SLOTS)
		{
			CknnSlots floats = {&pruned->floats, rows + start, pruned->slots,
								CKNN_MIN(count - start, CKNN_PRUNED_SLOTS)};

			cknn_host_check_interrupts();
			for (int i = 0; i < floats.count; i++)
				cknn_quantized_set(&pruned->floats, i,
								   filter->buffer->vectors + floats.rows[i] * ndims);
			cknn_filter_floats(filter, panel * CKNN_PANEL, count_members(pruned, panel),
							   floats);
		}
}

/*
 * Returns the given filter, or a later one if its balance is negative.  The filter on
 * prefixes passes its pairs to the one on codes, so it needs both balances.
 */
static Filter
choose_filter(const CknnPrunedScan *pruned, Filter stage)
{
	if (pruned->balances[FILTER_CODES] < 0)
		return FILTER_FLOATS;
	return pruned->balances[stage] < 0 ? FILTER_CODES : stage;
}

/* A team is named by its first panel. */
static void
seed_team(CknnPrunedScan *pruned, int team, int npanels)
{
	CknnCandidateFilter *filter = pruned->filter;
	Filter stage = choose_filter(pruned, FILTER_CODES);
	size_t room = 2 * pruned->nseeded + CKNN_BOX_ROWS;
	float balls[TEAM_PANELS];
	int counts[TEAM_PANELS] = {0};

	for (int i = 0; i < npanels; i++)
		balls[i] = cknn_boxes_ball(&pruned->boxes, team + i, pruned->nseeded);
	for (int first = 0; first < filter->buffer->nrows; first += CKNN_BOX_ROWS)
		for (int i = 0; i < npanels; i++)
			if (counts[i] <= 2 * pruned->nseeded)
				counts[i] += cknn_boxes_near(&pruned->boxes, team + i, balls[i], first,
											 pruned->near + i * room + counts[i]);
	for (int i = 0; i < npanels; i++)
	{
		if (counts[i] == 0)
			continue;
		cknn_host_check_interrupts();
		cknn_filter_begin_seed(filter);
		filter_rows(pruned, stage, team + i, pruned->near + i * room, counts[i]);
		cknn_filter_end_seed(filter, (team + i) * CKNN_PANEL,
							 stage == FILTER_CODES ? CKNN_FORM_PANELS
												   : CKNN_FORM_FLOATS);
	}
}

static void
credit(CknnPrunedScan *pruned, Filter stage, double saving, int next_cost)
{
	pruned->balances[stage] =
		fmin(pruned->balances[stage] + saving, (double) CREDIT_PAIRS * next_cost);
}

static void
count_yield(CknnPrunedScan *pruned, Filter stage, double npairs)
{
	const CknnYield *yield = &pruned->filter->yield;
	int ndims = pruned->rotation.ndims;
	double by_blas = npairs * BLAS_COST(ndims);
	double by_codes = npairs * PANEL_COST(ndims);
	double spent = by_codes;

	if (stage == FILTER_FLOATS)
	{
		credit(pruned, FILTER_CODES, RETRY_SHARE * by_blas, BLAS_COST(ndims));
		pruned->work += TILE_BLAS_SPEED * npairs;
		return;
	}
	if (stage == FILTER_PREFIXES)
		spent = npairs * PANEL_COST(pruned->prefix_dims) +
				(double) yield->npassed * LINE_COST(ndims);
	credit(pruned, FILTER_PREFIXES,
		   stage == FILTER_PREFIXES ? by_codes - spent : RETRY_SHARE * spent,
		   PANEL_COST(ndims));
	credit(pruned, FILTER_CODES,
		   by_blas - spent -
			   (double) (yield->nkept - yield->nuseful) * KEEP_COST(ndims),
		   BLAS_COST(ndims));
	pruned->work += spent / PANEL_COST(ndims);
}

static void
search_team(CknnPrunedScan *pruned, int team, int npanels)
{
	CknnCandidateFilter *filter = pruned->filter;
	int nqueries =
		CKNN_MIN(filter->topk->nqueries - team * CKNN_PANEL, TEAM_PANELS * CKNN_PANEL);
	float radii[TEAM_PANELS];

	cknn_filter_open(filter, team * CKNN_PANEL, nqueries);
	if (pruned->nseeded > 0)
		seed_team(pruned, team, npanels);
	for (int i = 0; i < npanels; i++)
		radii[i] = cknn_filter_max_radius(filter, (team + i) * CKNN_PANEL);

	for (int first = 0; first < filter->buffer->nrows; first += CKNN_BOX_ROWS)
		for (int i = 0; i < npanels; i++)
		{
			int panel = team + i;
			Filter stage = choose_filter(pruned, FILTER_PREFIXES);
			int rows[CKNN_BOX_ROWS];
			int count = cknn_boxes_within(&pruned->boxes, panel, radii[i], first, rows);

			cknn_host_check_interrupts();
			if (count == 0)
				continue;
			filter->yield = (CknnYield){0};
			filter_rows(pruned, stage, panel, rows, count);
			count_yield(pruned, stage, (double) count * count_members(pruned, panel));
			radii[i] = cknn_filter_max_radius(filter, panel * CKNN_PANEL);
		}
	cknn_filter_decide(filter, team * CKNN_PANEL, nqueries);
}

bool
cknn_pruned_search(CknnPrunedScan *pruned)
{
	const CknnTopK *topk = pruned->filter->topk;
	int npanels = CKNN_DIVIDE_UP(topk->nqueries, CKNN_PANEL);

	quantize_rows(pruned);
	pruned->work = 0;
	for (int first = 0; first < npanels && !topk->room->ran_out; first += TEAM_PANELS)
		search_team(pruned, first, CKNN_MIN(npanels - first, TEAM_PANELS));
	pruned->nseeded = 0;
	return pruned->work < (MAX_WORK_SHARE * topk->nqueries - ROW_PAIRS) *
							  pruned->filter->buffer->nrows;
}

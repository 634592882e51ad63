/*
 * guide.c
 *		Searching a buffer of rows while skipping most pairs.
 *
 * Queries are sorted into panels of near ones.  Two bounds go before the filter:
 * boxes.c skips a row for the whole panel, and a filter on heads skips the rest of a
 * pair's dimensions.  Both need small radii, so seed.c first finds some among the rows
 * around each panel.  The search estimates the time that each filter saves, and stops
 * using one for a while if it loses time.
 *
 * A team of adjacent panels goes through the buffer together, a stretch of rows at a
 * time.  The team's queries and the stretch then stay in the CPU's cache.
 */
#include "core/guide.h"

#include "core/boxes.h"
#include "core/heads.h"
#include "core/host.h"

#define MIN_QUERIES (4 * CKNN_PANEL)
#define MIN_ROWS 1024

/* A guide is worth making only with this many pairs for each component to be found. */
#define PAIRS_PER_COMPONENT 160000

/* Vectors of at least so many dimensions get a short head, or a long one. */
#define SHORT_HEAD_FROM 96
#define LONG_HEAD_FROM 320

/* With more dimensions, the sample for the components would take too much memory. */
#define MAX_DIMS 4096

/*
 * Rough times for one pair, in units of one dimension's time in a panel: to test it in
 * a panel of codes, by BLAS, or alone as a line, and to shortlist and measure it.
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

/* BLAS is this much faster under tile.c, which gives it more queries at a time. */
#define TILE_BLAS_SPEED 1.5

#define TEAM_PANELS 8

/*
 * A guide is dropped if its work reaches MAX_WORK_SHARE of a plain scan's.  Rotating
 * and boxing one row counts as much as testing ROW_PAIRS pairs.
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
	FILTER_HEADS,
	FILTER_CODES,
	FILTER_FLOATS,
} Filter;

typedef struct Team
{
	int first; /* panel */
	int npanels;
} Team;

struct CknnGuide
{
	CknnSieve *sieve;
	CknnRotation rotation;
	CknnBoxes boxes;
	int head_dims; /* of the filter on heads; 0 if there is none */

	/* Of the buffer's rows, if the kernel has an int8 filter */
	CknnSketch codes;
	CknnSketch heads;

	/* Of the rows that the BLAS filter is given */
	CknnSketch floats;
	int slots[CKNN_GUIDE_SLOTS];

	CknnCopy copies[CKNN_HEAD_BATCH];
	float *places;

	int nseeded; /* rows for each panel; 0 if there is no more seeding to do */
	int *near;	 /* seed rows: 2 * nseeded + CKNN_BOX_ROWS for each panel of a team */

	double balances[FILTER_FLOATS]; /* the time that each has saved over the next */
	double work; /* on this buffer, in pairs that tiles would test in that time */
};

static int
box_dims(int ndims)
{
	return CKNN_MIN(ndims, CKNN_BOX_DIMS);
}

static int
head_dims(int ndims)
{
	return ndims < SHORT_HEAD_FROM	? 0
		   : ndims < LONG_HEAD_FROM ? 32
									: CKNN_MAX_HEAD_DIMS;
}

size_t
cknn_guide_vector_nbytes(int ndims)
{
	return cknn_sketch_codes_nbytes(head_dims(ndims)) + sizeof(CknnPoint) +
		   4 * sizeof(float);
}

bool
cknn_guide_may_pay(const CknnSieve *sieve)
{
	int nqueries = sieve->topk->nqueries;

	return nqueries >= MIN_QUERIES && sieve->frame.space->ndims <= MAX_DIMS &&
		   cknn_heads_may_pay(&sieve->frame, sieve->queries, nqueries);
}

/* Places and rotates the batch of vectors from first on, and returns its size. */
static int
rotate(CknnGuide *guide, const float *vectors, int first, int nvectors)
{
	size_t ndims = guide->rotation.ndims;
	int count = CKNN_MIN(nvectors - first, CKNN_HEAD_BATCH);

	cknn_host_check_interrupts();
	for (int i = 0; i < count; i++)
		guide->copies[i] =
			cknn_frame_copy(&guide->sieve->frame, vectors + (first + i) * ndims,
							guide->places + i * ndims);
	cknn_rotation_apply(&guide->rotation, guide->copies, count);
	return count;
}

static CknnPoint
point_of(const CknnGuide *guide, int i)
{
	int ndims = box_dims(guide->rotation.ndims);
	float values[CKNN_BOX_DIMS];

	return cknn_point_make(
		cknn_rotation_head(&guide->rotation, guide->copies, i, ndims, values), ndims);
}

static void
arrange_queries(CknnGuide *guide, int max_rows)
{
	CknnSieve *sieve = guide->sieve;
	CknnSketch *sketch = &sieve->forms[CKNN_FORM_HEADS];
	int nqueries = sieve->topk->nqueries;
	size_t ndims = guide->head_dims;
	CknnPoint *points = CKNN_ALLOC(CknnPoint, nqueries);
	CknnCopy *heads = CKNN_ALLOC(CknnCopy, ndims > 0 ? nqueries : 0);
	float *values = cknn_host_alloc(ndims, sizeof(float) * nqueries);

	for (int first = 0; first < nqueries; first += CKNN_HEAD_BATCH)
		for (int i = rotate(guide, sieve->queries, first, nqueries) - 1; i >= 0; i--)
		{
			points[first + i] = point_of(guide, i);
			if (ndims > 0)
				heads[first + i] =
					cknn_rotation_head(&guide->rotation, guide->copies, i, (int) ndims,
									   values + (first + i) * ndims);
		}
	cknn_boxes_init(&guide->boxes, sieve->frame.space->kernel.routines,
					box_dims(guide->rotation.ndims), points, nqueries, sieve->order,
					max_rows);
	cknn_sieve_follow_order(sieve);
	if (ndims == 0)
		return;
	cknn_sketch_init(sketch, &sieve->frame, CKNN_SKETCH_PANELS, (int) ndims, nqueries);
	for (int position = 0; position < nqueries; position++)
	{
		cknn_sketch_store(sketch, position, heads[sieve->order[position]]);
		cknn_sketch_set_span(sketch, position, sieve->lists[position].span);
	}
}

static bool
has_codes(const CknnSieve *sieve)
{
	return sieve->frame.space->kernel.filter == CKNN_FILTER_INT8;
}

static void
prepare_seeds(CknnGuide *guide)
{
	const CknnTopK *topk = guide->sieve->topk;
	int nrows = guide->sieve->buffer->nrows;
	int rank = cknn_seed_rank(topk);

	if (rank == 0)
		return;
	guide->nseeded = CKNN_MIN(SEED_SHARES * CKNN_PANEL * nrows / topk->nqueries +
								  SEED_PER_RANK * rank,
							  CKNN_MAX(nrows / 16, 4 * rank));
	guide->near =
		cknn_host_alloc(2 * guide->nseeded + CKNN_BOX_ROWS, sizeof(int) * TEAM_PANELS);
}

CknnGuide *
cknn_guide_create(CknnSieve *sieve, int max_rows)
{
	const CknnFrame *frame = &sieve->frame;
	int ndims = frame->space->ndims;
	int nqueries = sieve->topk->nqueries;
	int nheaded = has_codes(sieve) ? head_dims(ndims) : 0;
	int ncomponents = ndims <= CKNN_BOX_DIMS ? 0 : CKNN_MAX(nheaded, CKNN_BOX_DIMS) - 1;
	int nrows = sieve->buffer->nrows;
	CknnGuide *guide;

	if (nrows < MIN_ROWS ||
		(int64_t) nrows * nqueries < (int64_t) PAIRS_PER_COMPONENT * ncomponents)
		return NULL;
	guide = CKNN_ALLOC(CknnGuide, 1);
	*guide =
		(CknnGuide){sieve, .head_dims = nheaded,
					.places = cknn_host_alloc(CKNN_HEAD_BATCH, sizeof(float) * ndims)};
	if (!cknn_rotation_fit(&guide->rotation, frame, sieve->queries, nqueries,
						   ncomponents))
		return NULL;
	arrange_queries(guide, max_rows);
	if (has_codes(sieve))
		cknn_sketch_init(&guide->codes, frame, CKNN_SKETCH_CODES, ndims, max_rows);
	if (nheaded > 0)
	{
		cknn_sketch_init(&guide->heads, frame, CKNN_SKETCH_CODES, nheaded, max_rows);
		guide->codes.sums = CKNN_ALLOC_ZERO(int32_t, max_rows);
	}
	cknn_sketch_init(&guide->floats, frame, CKNN_SKETCH_FLOATS, ndims,
					 CKNN_GUIDE_SLOTS);
	for (int i = 0; i < CKNN_GUIDE_SLOTS; i++)
		guide->slots[i] = i;
	guide->balances[FILTER_HEADS] = nheaded > 0 ? 0 : -INFINITY;
	guide->balances[FILTER_CODES] = has_codes(sieve) ? 0 : -INFINITY;
	prepare_seeds(guide);
	return guide;
}

static void
sketch_rows(CknnGuide *guide)
{
	const CknnBuffer *buffer = guide->sieve->buffer;

	cknn_boxes_begin_rows(&guide->boxes, buffer->nrows);
	for (int first = 0; first < buffer->nrows; first += CKNN_HEAD_BATCH)
	{
		int count = rotate(guide, buffer->vectors, first, buffer->nrows);

		for (int i = 0; i < count; i++)
		{
			CknnPoint point = point_of(guide, i);
			float values[CKNN_MAX_HEAD_DIMS];

			cknn_boxes_set_row(&guide->boxes, first + i, &point);
			if (has_codes(guide->sieve))
				cknn_sketch_store(&guide->codes, first + i, guide->copies[i]);
			if (guide->head_dims > 0)
				cknn_sketch_store(&guide->heads, first + i,
								  cknn_rotation_head(&guide->rotation, guide->copies, i,
													 guide->head_dims, values));
		}
	}
}

static void
filter_with_floats(CknnGuide *guide, int first, int nqueries, CknnSlots selected)
{
	size_t ndims = guide->rotation.ndims;

	for (int start = 0; start < selected.count; start += CKNN_GUIDE_SLOTS)
	{
		CknnSlots floats = {&guide->floats, selected.slots + start, guide->slots,
							CKNN_MIN(selected.count - start, CKNN_GUIDE_SLOTS)};

		cknn_host_check_interrupts();
		for (int i = 0; i < floats.count; i++)
			cknn_sketch_set(&guide->floats, i,
							guide->sieve->buffer->vectors + floats.rows[i] * ndims);
		cknn_sieve_floats(guide->sieve, first, nqueries, floats);
	}
}

static int
count_members(const CknnGuide *guide, int panel)
{
	return CKNN_MIN(guide->sieve->topk->nqueries - panel * CKNN_PANEL, CKNN_PANEL);
}

static void
filter_rows(CknnGuide *guide, Filter filter, int panel, const int *rows, int count)
{
	CknnSlots selected = {&guide->codes, NULL, rows, count};

	if (filter == FILTER_HEADS)
		cknn_sieve_heads(guide->sieve, panel * CKNN_PANEL, selected, &guide->heads);
	else if (filter == FILTER_CODES)
		cknn_sieve_codes(guide->sieve, panel * CKNN_PANEL, selected);
	else
		filter_with_floats(guide, panel * CKNN_PANEL, count_members(guide, panel),
						   selected);
}

/*
 * Returns the given filter, or a later one if its balance is negative.  The filter on
 * heads passes its pairs to the one on codes, so it needs both balances.
 */
static Filter
choose_filter(const CknnGuide *guide, Filter filter)
{
	if (guide->balances[FILTER_CODES] < 0)
		return FILTER_FLOATS;
	return guide->balances[filter] < 0 ? FILTER_CODES : filter;
}

static void
seed_team(CknnGuide *guide, Team team)
{
	CknnSieve *sieve = guide->sieve;
	Filter filter = choose_filter(guide, FILTER_CODES);
	size_t room = 2 * guide->nseeded + CKNN_BOX_ROWS;
	float balls[TEAM_PANELS];
	int counts[TEAM_PANELS] = {0};

	for (int i = 0; i < team.npanels; i++)
		balls[i] = cknn_boxes_ball(&guide->boxes, team.first + i, guide->nseeded);
	for (int first = 0; first < sieve->buffer->nrows; first += CKNN_BOX_ROWS)
		for (int i = 0; i < team.npanels; i++)
			if (counts[i] <= 2 * guide->nseeded)
				counts[i] += cknn_boxes_near(&guide->boxes, team.first + i, balls[i],
											 first, guide->near + i * room + counts[i]);
	for (int i = 0; i < team.npanels; i++)
	{
		if (counts[i] == 0)
			continue;
		cknn_host_check_interrupts();
		cknn_sieve_begin_seed(sieve);
		filter_rows(guide, filter, team.first + i, guide->near + i * room, counts[i]);
		cknn_sieve_end_seed(sieve, (team.first + i) * CKNN_PANEL,
							filter == FILTER_CODES ? CKNN_FORM_PANELS
												   : CKNN_FORM_FLOATS);
	}
}

static void
credit(CknnGuide *guide, Filter filter, double saving, int next_cost)
{
	guide->balances[filter] =
		fmin(guide->balances[filter] + saving, (double) CREDIT_PAIRS * next_cost);
}

static void
count_yield(CknnGuide *guide, Filter filter, double npairs)
{
	const CknnYield *yield = &guide->sieve->yield;
	int ndims = guide->rotation.ndims;
	double by_blas = npairs * BLAS_COST(ndims);
	double by_codes = npairs * PANEL_COST(ndims);
	double spent = by_codes;

	if (filter == FILTER_FLOATS)
	{
		credit(guide, FILTER_CODES, RETRY_SHARE * by_blas, BLAS_COST(ndims));
		guide->work += TILE_BLAS_SPEED * npairs;
		return;
	}
	if (filter == FILTER_HEADS)
		spent = npairs * PANEL_COST(guide->head_dims) +
				(double) yield->npassed * LINE_COST(ndims);
	credit(guide, FILTER_HEADS,
		   filter == FILTER_HEADS ? by_codes - spent : RETRY_SHARE * spent,
		   PANEL_COST(ndims));
	credit(guide, FILTER_CODES,
		   by_blas - spent -
			   (double) (yield->nkept - yield->nuseful) * KEEP_COST(ndims),
		   BLAS_COST(ndims));
	guide->work += spent / PANEL_COST(ndims);
}

/* Returns the panel's span, which may have shrunk. */
static float
search_stretch(CknnGuide *guide, int panel, int first, float span)
{
	Filter filter = choose_filter(guide, FILTER_HEADS);
	int rows[CKNN_BOX_ROWS];
	int count = cknn_boxes_within(&guide->boxes, panel, span, first, rows);

	cknn_host_check_interrupts();
	if (count == 0)
		return span;
	guide->sieve->yield = (CknnYield){0};
	filter_rows(guide, filter, panel, rows, count);
	count_yield(guide, filter, (double) count * count_members(guide, panel));
	return cknn_sieve_span(guide->sieve, panel * CKNN_PANEL);
}

static void
search_team(CknnGuide *guide, Team team)
{
	CknnSieve *sieve = guide->sieve;
	int first_query = team.first * CKNN_PANEL;
	int nqueries =
		CKNN_MIN(sieve->topk->nqueries - first_query, TEAM_PANELS * CKNN_PANEL);
	float spans[TEAM_PANELS];

	cknn_sieve_open(sieve, first_query, nqueries);
	if (guide->nseeded > 0)
		seed_team(guide, team);
	for (int i = 0; i < team.npanels; i++)
		spans[i] = cknn_sieve_span(sieve, (team.first + i) * CKNN_PANEL);
	for (int first = 0; first < sieve->buffer->nrows; first += CKNN_BOX_ROWS)
		for (int i = 0; i < team.npanels; i++)
			spans[i] = search_stretch(guide, team.first + i, first, spans[i]);
	cknn_sieve_decide(sieve, first_query, nqueries);
}

bool
cknn_guide_search(CknnGuide *guide)
{
	const CknnTopK *topk = guide->sieve->topk;
	int npanels = CKNN_ROUND_UP(topk->nqueries, CKNN_PANEL) / CKNN_PANEL;

	sketch_rows(guide);
	guide->work = 0;
	for (int first = 0; first < npanels && !topk->room->ran_out; first += TEAM_PANELS)
		search_team(guide, (Team){first, CKNN_MIN(npanels - first, TEAM_PANELS)});
	guide->nseeded = 0;
	return guide->work <
		   (MAX_WORK_SHARE * topk->nqueries - ROW_PAIRS) * guide->sieve->buffer->nrows;
}

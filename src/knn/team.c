/*
 * team.c
 *		Filtering the rows of a part for a few panels of its queries.
 *
 * A team goes through the rows a stretch at a time, so that its queries and the stretch
 * stay in the CPU's cache.  If the part is pruned, two bounds go before the filter:
 * boxes.c skips a row for a whole panel, and a filter on prefixes skips the rest of a
 * pair's dimensions.  All need small radii, so some are first found among the rows that
 * are likely to be near.
 *
 * The search estimates the time that each filter saves, and stops using one for a while
 * if it loses time.
 */
#include "knn/team.h"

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
 * change in the rows is noticed soon.  Codes start with credit for FIRST_PAIRS, since
 * OpenBLAS takes long to load.
 */
#define RETRY_SHARE 0.02
#define CREDIT_PAIRS (16 * CKNN_PANEL * CKNN_STRETCH_ROWS)
#define FIRST_PAIRS (4 * CKNN_PANEL * CKNN_STRETCH_ROWS)

/* BLAS is this much faster without pruning, which gives it more queries at a time. */
#define UNPRUNED_BLAS_SPEED 1.5

/*
 * A pruned panel is seeded from SEED_SHARES times the part's rows per panel, plus
 * SEED_PER_RANK rows for each neighbor wanted.  Any other takes SEED_ROWS at least.
 */
#define SEED_SHARES 3
#define SEED_PER_RANK 8
#define SEED_ROWS 384

typedef enum Filter
{
	FILTER_PREFIXES,
	FILTER_CODES,
	FILTER_FLOATS,
} Filter;

struct CknnTeamRoom
{
	CknnFilterRoom *filters;
	CknnQuantized floats;			/* of the rows that the BLAS filter is given */
	int slots[CKNN_STRETCH_ROWS];	/* 0, 1, 2 and so on */
	double balances[FILTER_FLOATS]; /* the time that each has saved over the next */
};

struct CknnTeam
{
	CknnCandidateFilter filter;
	CknnTeamRoom *room;
	int npanels;
	bool is_seeded;
	CknnPanelBox boxes[CKNN_TEAM_PANELS];

	/* During a search */
	CknnPart part; /* in the team's frame, which is equal to the part's */
	double npairs;
};

CknnTeamRoom *
cknn_team_room_create(const CknnFrame *frame, int k, int nqueries, int float_rows)
{
	CknnTeamRoom *room = CKNN_ALLOC(CknnTeamRoom, 1);
	const CknnSpace *space = frame->space;

	room->filters = cknn_filter_room_create(k, nqueries, float_rows);
	cknn_quantized_init(&room->floats, frame, CKNN_QUANTIZED_FLOATS, space->ndims,
						float_rows);
	for (int i = 0; i < CKNN_STRETCH_ROWS; i++)
		room->slots[i] = i;
	room->balances[FILTER_PREFIXES] = 0;
	room->balances[FILTER_CODES] = space->kernel.filter == CKNN_FILTER_INT8
									   ? (double) FIRST_PAIRS * BLAS_COST(space->ndims)
									   : -INFINITY;
	return room;
}

static int
count_members(const CknnTeam *team, int panel, int npanels)
{
	return CKNN_MIN(team->filter.nqueries - panel * CKNN_PANEL, npanels * CKNN_PANEL);
}

static void
rotate_queries(CknnTeam *team, const CknnPart *part, CknnRotated *batch)
{
	CknnCandidateFilter *filter = &team->filter;
	CknnQuantized *prefixes = &filter->forms[CKNN_FORM_PREFIXES];
	int ndims = part->prefixes.ndims;
	CknnBoxPoint points[CKNN_TEAM_QUERIES];

	if (ndims > 0)
		cknn_quantized_init(prefixes, &filter->frame, CKNN_QUANTIZED_PANELS, ndims,
							filter->nqueries);
	for (int position = 0; position < filter->nqueries; position++)
	{
		int i = position % CKNN_PREFIX_BATCH;
		float values[CKNN_MAX_PREFIX_DIMS];

		if (i == 0)
			cknn_rotated_fill(batch, &filter->frame, &part->rotation, filter->queries,
							  filter->order + position,
							  CKNN_MIN(filter->nqueries - position, CKNN_PREFIX_BATCH));
		points[position] = cknn_box_point_of(batch, i);
		if (ndims == 0)
			continue;
		cknn_quantized_store(prefixes, position,
							 cknn_rotated_prefix(batch, i, ndims, values));
		cknn_quantized_set_radius(prefixes, position, filter->lists[position].radius);
	}
	for (int panel = 0; panel < team->npanels; panel++)
		team->boxes[panel] =
			cknn_box_around(points + (size_t) panel * CKNN_PANEL,
							count_members(team, panel, 1), part->points.ndims);
}

CknnTeam *
cknn_team_create(const CknnPart *part, int first, int count, CknnTopK *topk,
				 CknnTeamRoom *room, CknnRotated *batch)
{
	CknnTeam *team = CKNN_ALLOC(CknnTeam, 1);
	size_t center_nbytes = sizeof(double) * part->space->ndims;

	CKNN_ASSERT(first % CKNN_PANEL == 0 && count <= CKNN_TEAM_QUERIES);
	team->filter = (CknnCandidateFilter){.frame = *part->frame,
										 .queries = part->queries,
										 .order = part->order + first,
										 .nqueries = count,
										 .topk = topk,
										 .match_mask = part->match_mask,
										 .mask_first = first,
										 .room = room->filters,
										 .buffer = &team->part.buffer};
	team->filter.frame.center =
		memcpy(cknn_host_alloc(1, center_nbytes), part->frame->center, center_nbytes);
	team->room = room;
	team->is_seeded = false;
	team->npanels = CKNN_DIVIDE_UP(count, CKNN_PANEL);
	cknn_filter_init(&team->filter);
	if (part->method == CKNN_PART_PRUNE)
		rotate_queries(team, part, batch);
	return team;
}

static void
filter_floats(CknnTeam *team, int panel, int npanels, const int *slots, int count)
{
	const CknnBuffer *buffer = &team->part.buffer;
	CknnQuantized *floats = &team->room->floats;
	int step = team->filter.room->max_slots;

	for (int start = 0; start < count; start += step)
	{
		int numbers[CKNN_STRETCH_ROWS];
		CknnSlots copied = {floats, numbers, team->room->slots,
							CKNN_MIN(count - start, step)};

		cknn_host_check_interrupts();
		for (int i = 0; i < copied.count; i++)
		{
			numbers[i] = buffer->numbers[slots[start + i]];
			cknn_quantized_set(floats, i,
							   buffer->vectors + (size_t) numbers[i] * floats->ndims);
		}
		cknn_filter_floats(&team->filter, panel * CKNN_PANEL,
						   count_members(team, panel, npanels), copied);
	}
}

/* Only the BLAS filter takes more than one panel. */
static void
filter_slots(CknnTeam *team, Filter stage, int panel, int npanels, const int *slots,
			 int count)
{
	CknnCandidateFilter *filter = &team->filter;
	const CknnPart *part = &team->part;
	CknnSlots codes = {&part->codes, part->buffer.numbers, slots, count};

	cknn_host_check_interrupts();
	if (stage == FILTER_PREFIXES)
		cknn_filter_prefixes(filter, panel * CKNN_PANEL, codes, &part->prefixes,
							 1 + CKNN_PANEL * PANEL_COST(part->space->ndims) /
									 LINE_COST(part->space->ndims));
	else if (stage == FILTER_CODES)
		cknn_filter_codes(filter, panel * CKNN_PANEL, codes);
	else
		filter_floats(team, panel, npanels, slots, count);
}

/* Prefixes pass their pairs on to the codes, so they need both balances. */
static Filter
choose_filter(const CknnTeam *team, bool may_use_prefixes)
{
	const double *balances = team->room->balances;

	if (balances[FILTER_CODES] < 0)
		return FILTER_FLOATS;
	return may_use_prefixes && balances[FILTER_PREFIXES] >= 0 ? FILTER_PREFIXES
															  : FILTER_CODES;
}

static void
seed_panel(CknnTeam *team, int panel, const int *slots, int count)
{
	Filter stage = choose_filter(team, false);

	cknn_filter_begin_seed(&team->filter);
	filter_slots(team, stage, panel, 1, slots, count);
	cknn_filter_end_seed(&team->filter, panel * CKNN_PANEL,
						 stage == FILTER_CODES ? CKNN_FORM_PANELS : CKNN_FORM_FLOATS);
}

/* Seeds each panel from the rows around its box. */
static void
seed_near(CknnTeam *team, int rank)
{
	const CknnBoxRows *points = &team->part.points;
	int wanted =
		CKNN_MIN(SEED_SHARES * CKNN_PANEL * points->count / team->part.nqueries +
					 SEED_PER_RANK * rank,
				 CKNN_MAX(points->count / 16, 4 * rank));
	size_t room = 2 * wanted + CKNN_BOX_ROWS;
	int *near = CKNN_ALLOC(int, room * team->npanels);
	float balls[CKNN_TEAM_PANELS];
	int counts[CKNN_TEAM_PANELS] = {0};

	for (int i = 0; i < team->npanels; i++)
		balls[i] = cknn_box_ball(&team->boxes[i], points, wanted);
	for (int first = 0; first < points->count; first += CKNN_BOX_ROWS)
		for (int i = 0; i < team->npanels; i++)
			if (counts[i] <= 2 * wanted)
				counts[i] += cknn_box_near(&team->boxes[i], points, balls[i], first,
										   near + i * room + counts[i]);
	for (int i = 0; i < team->npanels; i++)
		if (counts[i] > 0)
			seed_panel(team, i, near + i * room, counts[i]);
}

static void
seed(CknnTeam *team)
{
	const CknnCandidateFilter *filter = &team->filter;
	int rank = cknn_filter_seed_rank(filter->topk);
	int nrows = CKNN_MIN(team->part.buffer.count, CKNN_MAX(SEED_ROWS, 4 * rank));

	if (rank == 0 || filter->match_mask != NULL || team->is_seeded ||
		!isinf(cknn_filter_max_radius(filter, 0)))
		return;
	team->is_seeded = true;
	if (team->part.method == CKNN_PART_PRUNE)
		seed_near(team, rank);
	else if (filter->nqueries >= CKNN_PANEL && nrows >= 3 * rank)
		for (int panel = 0; panel < team->npanels; panel++)
			seed_panel(team, panel, team->room->slots, nrows);
}

static void
credit(CknnTeam *team, Filter stage, double saving, int next_cost)
{
	double *balance = &team->room->balances[stage];

	*balance = fmin(*balance + saving, (double) CREDIT_PAIRS * next_cost);
}

static void
count_yield(CknnTeam *team, Filter stage, double npairs)
{
	const CknnYield *yield = &team->filter.yield;
	int ndims = team->part.space->ndims;
	double by_blas = npairs * BLAS_COST(ndims);
	double by_codes = npairs * PANEL_COST(ndims);
	double spent = by_codes;

	if (stage == FILTER_FLOATS)
	{
		credit(team, FILTER_CODES, RETRY_SHARE * by_blas, BLAS_COST(ndims));
		team->npairs += UNPRUNED_BLAS_SPEED * npairs;
		return;
	}
	if (stage == FILTER_PREFIXES)
		spent = npairs * PANEL_COST(team->part.prefixes.ndims) +
				(double) yield->npassed * LINE_COST(ndims);
	credit(team, FILTER_PREFIXES,
		   stage == FILTER_PREFIXES ? by_codes - spent : RETRY_SHARE * spent,
		   PANEL_COST(ndims));
	credit(team, FILTER_CODES,
		   by_blas - spent -
			   (double) (yield->nkept - yield->nuseful) * KEEP_COST(ndims),
		   BLAS_COST(ndims));
	team->npairs += spent / PANEL_COST(ndims);
}

static bool
may_admit(const CknnTeam *team, int panel, int npanels, int slot)
{
	const CknnCandidateFilter *filter = &team->filter;

	for (int i = panel; i < panel + npanels; i++)
		if (cknn_mask_panel_may_admit(
				filter->match_mask, filter->mask_first + i * CKNN_PANEL,
				team->part.spreads + (size_t) slot * team->part.nconditions))
			return true;
	return false;
}

/* Lists the slots of the stretch from first on that some panels must visit. */
static int
list_slots(const CknnTeam *team, int panel, int npanels, int first, int *slots)
{
	const CknnPart *part = &team->part;
	int end = CKNN_MIN(first + CKNN_STRETCH_ROWS, part->buffer.count);
	int ngroups = CKNN_DIVIDE_UP(end - first, CKNN_GROUP);
	int count = 0;

	if (part->method == CKNN_PART_PRUNE)
		return cknn_box_within(
			&team->boxes[panel], &part->points,
			cknn_filter_max_radius(&team->filter, panel * CKNN_PANEL), first, slots);
	if (part->nconditions == 0)
	{
		for (; count < end - first; count++)
			slots[count] = first + count;
		return count;
	}
	for (int turn = 0, step = cknn_scattering_step(ngroups); turn < ngroups; turn++)
	{
		int group = first + CKNN_GROUP * (turn * step % ngroups);

		if (may_admit(team, panel, npanels, group))
			for (int slot = group; slot < CKNN_MIN(group + CKNN_GROUP, end); slot++)
				slots[count++] = slot;
	}
	return count;
}

static void
search_stretch(CknnTeam *team, int first)
{
	bool is_pruned = team->part.method == CKNN_PART_PRUNE;
	int npanels;

	for (int panel = 0; panel < team->npanels; panel += npanels)
	{
		Filter stage = choose_filter(team, is_pruned && team->part.prefixes.ndims > 0);
		int slots[CKNN_STRETCH_ROWS];
		int count;

		npanels = stage == FILTER_FLOATS && !is_pruned
					  ? CKNN_MIN(team->npanels - panel, CKNN_BLAS_QUERIES / CKNN_PANEL)
					  : 1;
		count = list_slots(team, panel, npanels, first, slots);
		if (count == 0)
			continue;
		team->filter.yield = (CknnYield){0};
		filter_slots(team, stage, panel, npanels, slots, count);
		count_yield(team, stage, (double) count * count_members(team, panel, npanels));
	}
}

CknnTeamWork
cknn_team_search(CknnTeam *team, const CknnPart *part)
{
	CknnCandidateFilter *filter = &team->filter;
	int nstretches = CKNN_DIVIDE_UP(part->buffer.count, CKNN_STRETCH_ROWS);
	int step = part->method == CKNN_PART_PRUNE ? 1 : cknn_scattering_step(nstretches);

	team->part = *part;
	team->part.codes.frame = team->part.prefixes.frame = team->room->floats.frame =
		&filter->frame;
	team->npairs = 0;
	filter->nexact = 0;

	seed(team);
	for (int turn = 0; turn < nstretches && !filter->topk->room->ran_out; turn++)
		search_stretch(team, turn * step % nstretches * CKNN_STRETCH_ROWS);
	cknn_filter_decide(filter);
	return (CknnTeamWork){filter->nexact, team->npairs};
}

/*
 * candidate_filter.c
 *		From the pairs that a scan visits to its queries' nearest rows.
 *
 * A pair that the match mask does not admit never reaches a shortlist, where it would
 * shrink the query's radius.
 */
#include "knn/candidate_filter.h"

#include "kernel/host.h"

/*
 * Codes are too coarse when they keep more than one pair in TOLERATED_SHARE, plus
 * TOLERATED_MULTIPLE times those that were surely within the radius.
 */
#define TOLERATED_SHARE 32
#define TOLERATED_MULTIPLE 24

/* Prefetch the vector of the row this far ahead, up to this many floats of it. */
#define PREFETCH_ROWS 3
#define PREFETCH_FLOATS 384

/*
 * The rows whose prefixes have passed wait in batches, while their codes are fetched.
 */
#define MAX_PASSED_ROWS 24

typedef struct Passed
{
	int slot;
	uint64_t members;
} Passed;

void
cknn_filter_init(CknnCandidateFilter *filter, const CknnSpace *space,
				 const float *queries, CknnTopK *topk, const CknnBuffer *buffer,
				 int max_slots)
{
	int nqueries = topk->nqueries;
	size_t capacity = cknn_shortlist_capacity(topk->k);

	*filter = (CknnCandidateFilter){
		.queries = queries,
		.order = CKNN_ALLOC(int, nqueries),
		.members = CKNN_ALLOC(uint64_t, nqueries / CKNN_PANEL + 1),
		.topk = topk,
		.buffer = buffer,
		.lists = CKNN_ALLOC(CknnShortlist, nqueries),
		.listed = CKNN_ALLOC(CknnCandidateRow, nqueries * capacity),
		.hits = CKNN_ALLOC(CknnHit, capacity),
		.highs = cknn_host_alloc(nqueries,
								 sizeof(float) * cknn_shortlist_max_highs(topk->k)),
		.measured = CKNN_ALLOC(int, capacity),
		.list_capacity = (int) capacity,
		.max_slots = max_slots};
	cknn_frame_init(&filter->frame, space, queries, nqueries);
	for (int i = 0; i < nqueries; i++)
		filter->order[i] = i;
	cknn_filter_follow_order(filter);
}

void
cknn_filter_open(CknnCandidateFilter *filter, int first, int count)
{
	for (size_t i = 0; i < (size_t) count; i++)
	{
		filter->lists[first + i].rows = filter->listed + i * filter->list_capacity;
		filter->lists[first + i].highs =
			filter->highs + i * cknn_shortlist_max_highs(filter->topk->k);
	}
}

static const float *
query_vector(const CknnCandidateFilter *filter, int position)
{
	return filter->queries +
		   (size_t) filter->order[position] * filter->frame.space->ndims;
}

/* A query with no direction ties with every row, so no filter could help it. */
void
cknn_filter_follow_order(CknnCandidateFilter *filter)
{
	const CknnSpace *space = filter->frame.space;

	for (int position = 0; position < filter->topk->nqueries; position++)
	{
		CknnShortlist *list = &filter->lists[position];
		uint64_t *members = &filter->members[position / CKNN_PANEL];
		bool is_member = !cknn_lacks_direction(
			space->metric, query_vector(filter, position), space->ndims);

		if (position % CKNN_PANEL == 0)
			*members = 0;
		*members |= (uint64_t) is_member << position % CKNN_PANEL;
		list->span = is_member ? INFINITY : 0;
		cknn_shortlist_clear(list, &filter->frame, filter->topk,
							 filter->order[position]);
	}
}

/* Most scans use one form, so each is made only when it is first asked for. */
static const CknnQuantized *
get_form(CknnCandidateFilter *filter, CknnForm form, CknnQuantizedKind kind)
{
	CknnQuantized *quantized = &filter->forms[form];

	if (quantized->frame != NULL)
		return quantized;
	cknn_quantized_init(quantized, &filter->frame, kind, filter->frame.space->ndims,
						filter->topk->nqueries);
	for (int position = 0; position < filter->topk->nqueries; position++)
	{
		cknn_host_check_interrupts();
		cknn_quantized_set(quantized, position, query_vector(filter, position));
		cknn_quantized_set_span(quantized, position, filter->lists[position].span);
	}
	return quantized;
}

static void
follow_span(CknnCandidateFilter *filter, int position)
{
	for (int form = 0; form < CKNN_NFORMS; form++)
		if (filter->forms[form].frame != NULL)
			cknn_quantized_set_span(&filter->forms[form], position,
									filter->lists[position].span);
}

static inline void
prefetch(const float *vector, size_t ndims)
{
	for (size_t i = 0; i < CKNN_MIN(ndims, PREFETCH_FLOATS);
		 i += CKNN_CACHE_LINE / sizeof(float))
		__builtin_prefetch(vector + i);
}

/*
 * Gives rows their exact distances, and appends those within the radius to the hits.
 * Returns the new number of hits.
 */
static int
measure_rows(CknnCandidateFilter *filter, int position, const int *rows, int count,
			 double radius, int nhits)
{
	const CknnSpace *space = filter->frame.space;
	const float *vectors = filter->buffer->vectors;
	size_t ndims = space->ndims;

	for (int i = 0; i < CKNN_MIN(count, PREFETCH_ROWS); i++)
		prefetch(vectors + rows[i] * ndims, ndims);
	for (int i = 0; i < count; i++)
	{
		double distance;

		if (i + PREFETCH_ROWS < count)
			prefetch(vectors + rows[i + PREFETCH_ROWS] * ndims, ndims);
		distance = cknn_distance(space, query_vector(filter, position),
								 vectors + rows[i] * ndims);
		filter->hits[nhits] = (CknnHit){distance, filter->buffer->rows[rows[i]]};
		nhits += distance <= radius;
	}
	filter->nexact += count;
	return nhits;
}

/*
 * Empties the shortlist into the top k.  The rows that are surely within its span go
 * first, as their exact distances give a smaller radius, which spares some of the rest.
 */
static void
measure(CknnCandidateFilter *filter, int position)
{
	CknnShortlist *list = &filter->lists[position];
	int query = filter->order[position];
	double radius = fmin(cknn_topk_radius(filter->topk, query),
						 cknn_frame_distance(&filter->frame, list->span));
	int *rows = filter->measured;
	int count = 0;
	int nhits;
	float span;

	cknn_host_check_interrupts();
	for (int i = 0; i < list->count; i++)
	{
		rows[count] = list->rows[i].row;
		count += list->rows[i].spans.high <= list->span;
	}
	nhits = measure_rows(filter, position, rows, count, radius, 0);

	/*
	 * With k hits, the farthest gives a radius.  They are offered later with the rest,
	 * so that they are sorted only once.
	 */
	if (nhits >= filter->topk->k)
	{
		radius = 0;
		for (int i = 0; i < nhits; i++)
			radius = CKNN_MAX(radius, filter->hits[i].distance);
	}
	else
	{
		cknn_topk_offer_all(filter->topk, query, filter->hits, nhits);
		radius = fmin(radius, cknn_topk_radius(filter->topk, query));
		nhits = 0;
	}

	span = cknn_frame_span(&filter->frame, radius);
	count = 0;
	for (int i = 0; i < list->count; i++)
	{
		rows[count] = list->rows[i].row;
		count +=
			(list->rows[i].spans.high > list->span) & (list->rows[i].spans.low <= span);
	}
	nhits = measure_rows(filter, position, rows, count, radius, nhits);
	cknn_topk_offer_all(filter->topk, query, filter->hits, nhits);
	cknn_shortlist_clear(list, &filter->frame, filter->topk, query);
}

/* Tightens a list that is due, and makes room in one that is full. */
static void
tend(CknnCandidateFilter *filter, int position)
{
	CknnShortlist *list = &filter->lists[position];
	bool is_bounded = filter->topk->k <= CKNN_MAX_BOUNDED_K;
	bool is_full = list->count == filter->list_capacity;

	if (is_bounded)
		cknn_shortlist_tighten(list, &filter->frame, filter->topk,
							   filter->order[position]);
	if (is_full)
		cknn_shortlist_prune(list);
	if (!is_bounded || (is_full && list->count > filter->list_capacity * 3 / 4))
		measure(filter, position);
	follow_span(filter, position);
}

static inline bool
spans_hold(const CknnCandidateFilter *filter, int position, size_t row, CknnSpans spans)
{
	const CknnSpace *space = filter->frame.space;
	double distance = cknn_distance(space, query_vector(filter, position),
									filter->buffer->vectors + row * space->ndims);

	return spans.low <= cknn_frame_span(&filter->frame, distance) &&
		   distance <= cknn_frame_distance(&filter->frame, spans.high);
}

static inline void
shortlist(CknnCandidateFilter *filter, int position, int row, CknnSpans spans)
{
	CknnShortlist *list = &filter->lists[position];
	bool is_useful = spans.high < list->span;

	CKNN_ASSERT(list->count < filter->list_capacity);
	CKNN_ASSERT(spans_hold(filter, position, row, spans));
	filter->yield.nkept++;
	filter->yield.nuseful += is_useful;
	list->highs[list->nhighs] = spans.high;
	list->nhighs += is_useful;
	list->rows[list->count++] = (CknnCandidateRow){spans, row};
	if (list->nhighs == list->due || list->count == filter->list_capacity)
		tend(filter, position);
}

static uint64_t
members(const CknnCandidateFilter *filter, int first)
{
	return filter->members[first / CKNN_PANEL];
}

/* The members of the panel from first on that admit the buffer's row */
static uint64_t
admitting(const CknnCandidateFilter *filter, int first, int row)
{
	if (filter->match_mask == NULL)
		return UINT64_MAX;
	return cknn_mask_panel(filter->match_mask, first,
						   filter->buffer->ranks +
							   (size_t) row *
								   cknn_mask_nconditions(filter->match_mask));
}

/* Shortlists a row for the queries that kept it, in the panel from first on. */
static void
keep(CknnCandidateFilter *filter, const CknnQuantized *queries, int first,
	 const CknnSlots *rows, int slot, uint64_t kept, const float *dots)
{
	int row = rows->rows != NULL ? rows->rows[slot] : slot;

	if (filter->is_seeding)
	{
		cknn_seed_add(&filter->seed, rows->quantized, slot, dots);
		return;
	}
	for (kept &= members(filter, first) & admitting(filter, first, row); kept != 0;
		 kept &= kept - 1)
	{
		int member = __builtin_ctzll(kept);

		shortlist(filter, first + member, row,
				  cknn_quantized_spans(queries, first + member, rows->quantized, slot,
									   dots[member]));
	}
}

/* Tests the group of slots from start on.  Returns its size, or 0 if none is kept. */
static inline int
filter_group(const CknnCodes *panel, const CknnQuantized *rows, const CknnSlots *slots,
			 int start, uint64_t *kept, float *dots)
{
	int count = CKNN_MIN(slots->count - start, CKNN_GROUP);
	const int *group = slots->slots + start;
	int padded[CKNN_GROUP];

	if (count < CKNN_GROUP)
	{
		for (int i = 0; i < CKNN_GROUP; i++)
			padded[i] = group[CKNN_MIN(i, count - 1)];
		group = padded;
	}
	return rows->frame->space->kernel.routines->filter_codes(
			   panel, &rows->set, group, CKNN_GROUP, rows->nruns, kept, dots) != 0
			   ? count
			   : 0;
}

static void
count_tested(CknnCandidateFilter *filter, int first, int nrows)
{
	filter->yield.ntested +=
		(int64_t) nrows * CKNN_MIN(filter->topk->nqueries - first, CKNN_PANEL);
}

void
cknn_filter_codes(CknnCandidateFilter *filter, int first, CknnSlots codes)
{
	const CknnQuantized *queries =
		get_form(filter, CKNN_FORM_PANELS, CKNN_QUANTIZED_PANELS);
	CknnCodes panel = cknn_quantized_from(queries, first);
	_Alignas(CKNN_CACHE_LINE) float dots[CKNN_GROUP][CKNN_PANEL];
	uint64_t kept[CKNN_GROUP];

	count_tested(filter, first, codes.count);
	for (int start = 0; start < codes.count; start += CKNN_GROUP)
	{
		int count =
			filter_group(&panel, codes.quantized, &codes, start, kept, (float *) dots);

		for (int i = 0; i < count; i++)
			if (kept[i] != 0)
				keep(filter, queries, first, &codes, codes.slots[start + i], kept[i],
					 dots[i]);
	}
}

static void
test_passed(CknnCandidateFilter *filter, int first, const CknnSlots *codes,
			const Passed *passed, int count)
{
	const CknnRoutines *routines = filter->frame.space->kernel.routines;
	const CknnQuantized *lines = &filter->lines;
	CknnCodes panel = cknn_quantized_from(lines, first);

	for (const Passed *row = passed; row < passed + count; row++)
	{
		CknnCodes own = cknn_quantized_from(codes->quantized, row->slot);
		float dots[CKNN_PANEL];
		uint64_t kept = routines->filter_lines(
			&panel, row->members, lines->nruns * CKNN_CODE_RUN, own.codes,
			codes->quantized->sums[row->slot], own.bounds, dots);

		filter->yield.npassed += __builtin_popcountll(row->members);
		if (kept != 0)
			keep(filter, lines, first, codes, row->slot, kept, dots);
	}
}

void
cknn_filter_prefixes(CknnCandidateFilter *filter, int first, CknnSlots codes,
					 const CknnQuantized *prefixes)
{
	CknnCodes panel = cknn_quantized_from(&filter->forms[CKNN_FORM_PREFIXES], first);
	uint64_t present = members(filter, first);
	uint64_t kept[CKNN_GROUP];
	Passed passed[MAX_PASSED_ROWS + CKNN_GROUP];
	int npassed = 0;

	CKNN_ASSERT(filter->match_mask == NULL && codes.rows == NULL);
	if (filter->lines.frame == NULL)
		filter->lines = cknn_quantized_lines(
			get_form(filter, CKNN_FORM_PANELS, CKNN_QUANTIZED_PANELS),
			filter->topk->nqueries);
	count_tested(filter, first, codes.count);
	for (int start = 0; start < codes.count; start += CKNN_GROUP)
	{
		int count = filter_group(&panel, prefixes, &codes, start, kept, NULL);
		int nbefore = npassed;

		for (int i = 0; i < count; i++)
		{
			passed[npassed] = (Passed){codes.slots[start + i], kept[i] & present};
			npassed += passed[npassed].members != 0;
		}
		for (int i = nbefore; i < npassed; i++)
		{
			const int8_t *row =
				cknn_quantized_from(codes.quantized, passed[i].slot).codes;

			for (int j = 0; j < codes.quantized->ndims; j += CKNN_CACHE_LINE)
				__builtin_prefetch(row + j);
		}
		if (npassed < MAX_PASSED_ROWS)
			continue;
		test_passed(filter, first, &codes, passed, npassed);
		npassed = 0;
	}
	test_passed(filter, first, &codes, passed, npassed);
}

void
cknn_filter_floats(CknnCandidateFilter *filter, int first, int count, CknnSlots floats)
{
	const CknnQuantized *queries =
		get_form(filter, CKNN_FORM_FLOATS, CKNN_QUANTIZED_FLOATS);
	const CknnBounds *rows = &floats.quantized->set.bounds;
	size_t ndims = queries->ndims;
	int low = filter->max_slots;
	int end = 0;

	/* filter_dots() reads a whole panel, even past the last query. */
	if (filter->dots == NULL)
		filter->dots =
			CKNN_ALLOC_ZERO(float, (size_t) CKNN_BLAS_QUERIES * filter->max_slots);
	for (int i = 0; i < floats.count; i++)
	{
		low = CKNN_MIN(low, floats.slots[i]);
		end = CKNN_MAX(end, floats.slots[i] + 1);
	}
	CKNN_ASSERT(count <= CKNN_BLAS_QUERIES && end <= filter->max_slots);
	if (low >= end)
		return;
	cknn_blas_dots(floats.quantized->values + low * ndims, end - low,
				   queries->values + first * ndims, count, (int) ndims,
				   filter->dots + (size_t) low * count);
	for (int panel = first; panel < first + count; panel += CKNN_PANEL)
	{
		CknnBounds bounds = cknn_quantized_from(queries, panel).bounds;

		for (int i = 0; i < floats.count; i++)
		{
			int slot = floats.slots[i];
			const float *dots = filter->dots + (size_t) slot * count + (panel - first);
			uint64_t kept = filter->frame.space->kernel.routines->filter_dots(
				dots, bounds, rows->reach[slot], rows->offset[slot]);

			if (kept != 0)
				keep(filter, queries, panel, &floats, slot, kept, dots);
		}
	}
}

void
cknn_filter_begin_seed(CknnCandidateFilter *filter)
{
	CKNN_ASSERT(filter->match_mask == NULL);
	if (filter->seed.least == NULL)
		cknn_seed_init(&filter->seed, filter->topk);
	cknn_seed_clear(&filter->seed);
	filter->is_seeding = true;
}

void
cknn_filter_end_seed(CknnCandidateFilter *filter, int first, CknnForm form)
{
	filter->is_seeding = false;
	for (int position = first;
		 position < CKNN_MIN(first + CKNN_PANEL, filter->topk->nqueries); position++)
	{
		CknnShortlist *list = &filter->lists[position];

		list->span = fminf(list->span, cknn_seed_span(&filter->seed, filter->topk,
													  &filter->forms[form], position));
		cknn_shortlist_clear(list, &filter->frame, filter->topk,
							 filter->order[position]);
		follow_span(filter, position);
	}
}

bool
cknn_filter_wants_floats(const CknnCandidateFilter *filter)
{
	const CknnYield *yield = &filter->yield;

	return yield->nkept >
		   yield->ntested / TOLERATED_SHARE + TOLERATED_MULTIPLE * yield->nuseful;
}

float
cknn_filter_span(const CknnCandidateFilter *filter, int first)
{
	float largest = 0;

	for (int position = first;
		 position < CKNN_MIN(first + CKNN_PANEL, filter->topk->nqueries); position++)
		largest = CKNN_MAX(largest, filter->lists[position].span);
	return largest;
}

static void
offer_every_row(CknnCandidateFilter *filter, int position)
{
	int member = position % CKNN_PANEL;

	cknn_host_check_interrupts();
	for (int row = 0; row < filter->buffer->nrows; row++)
		if (admitting(filter, position - member, row) >> member & 1)
			cknn_topk_offer(filter->topk, filter->order[position], 1,
							filter->buffer->rows[row]);
}

void
cknn_filter_decide(CknnCandidateFilter *filter, int first, int count)
{
	for (int position = first; position < first + count; position++)
	{
		CknnShortlist *list = &filter->lists[position];

		if ((members(filter, position) >> position % CKNN_PANEL & 1) == 0)
			offer_every_row(filter, position);
		if (list->count == 0)
			continue;

		/*
		 * Tightening reads the whole heap, so skip it if it would save few distances.
		 */
		if (filter->topk->k <= CKNN_MAX_BOUNDED_K &&
			list->nhighs > filter->topk->k / 8 + 1)
			cknn_shortlist_tighten(list, &filter->frame, filter->topk,
								   filter->order[position]);
		measure(filter, position);
		follow_span(filter, position);
	}
}

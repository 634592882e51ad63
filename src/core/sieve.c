/*
 * sieve.c
 *		From the pairs that a scan visits to its queries' nearest rows.
 *
 * A pair that the gate does not admit never reaches a shortlist, where it would shrink
 * the query's radius.
 */
#include "core/sieve.h"

#include "core/host.h"

/*
 * Codes are too coarse when they keep more than one pair in TOLERATED_SHARE, plus
 * TOLERATED_MULTIPLE times those that were surely within the radius.
 */
#define TOLERATED_SHARE 32
#define TOLERATED_MULTIPLE 24

/* Prefetch the vector of the row this far ahead, up to this many floats of it. */
#define PREFETCH_ROWS 3
#define PREFETCH_FLOATS 384

/* The rows whose heads have passed wait in batches, while their codes are fetched. */
#define MAX_PASSED_ROWS 24

typedef struct Passed
{
	int slot;
	uint64_t members;
} Passed;

void
cknn_sieve_init(CknnSieve *sieve, const CknnSpace *space, const float *queries,
				CknnTopK *topk, const CknnBuffer *buffer, int max_slots)
{
	int nqueries = topk->nqueries;
	size_t capacity = cknn_shortlist_capacity(topk->k);

	*sieve =
		(CknnSieve){.queries = queries,
					.order = CKNN_ALLOC(int, nqueries),
					.members = CKNN_ALLOC(uint64_t, nqueries / CKNN_PANEL + 1),
					.topk = topk,
					.buffer = buffer,
					.lists = CKNN_ALLOC(CknnShortlist, nqueries),
					.listed = CKNN_ALLOC(CknnCandidateRow, nqueries * capacity),
					.hits = CKNN_ALLOC(CknnHit, capacity),
					.highs = cknn_host_alloc(
						nqueries, sizeof(float) * cknn_shortlist_max_highs(topk->k)),
					.measured = CKNN_ALLOC(int, capacity),
					.list_capacity = (int) capacity,
					.max_slots = max_slots};
	cknn_frame_init(&sieve->frame, space, queries, nqueries);
	for (int i = 0; i < nqueries; i++)
		sieve->order[i] = i;
	cknn_sieve_follow_order(sieve);
}

void
cknn_sieve_open(CknnSieve *sieve, int first, int count)
{
	for (size_t i = 0; i < (size_t) count; i++)
	{
		sieve->lists[first + i].rows = sieve->listed + i * sieve->list_capacity;
		sieve->lists[first + i].highs =
			sieve->highs + i * cknn_shortlist_max_highs(sieve->topk->k);
	}
}

static const float *
query_vector(const CknnSieve *sieve, int position)
{
	return sieve->queries + (size_t) sieve->order[position] * sieve->frame.space->ndims;
}

/* A query with no direction ties with every row, so no filter could help it. */
void
cknn_sieve_follow_order(CknnSieve *sieve)
{
	const CknnSpace *space = sieve->frame.space;

	for (int position = 0; position < sieve->topk->nqueries; position++)
	{
		CknnShortlist *list = &sieve->lists[position];
		uint64_t *members = &sieve->members[position / CKNN_PANEL];
		bool is_member = !cknn_lacks_direction(
			space->metric, query_vector(sieve, position), space->ndims);

		if (position % CKNN_PANEL == 0)
			*members = 0;
		*members |= (uint64_t) is_member << position % CKNN_PANEL;
		list->span = is_member ? INFINITY : 0;
		cknn_shortlist_clear(list, &sieve->frame, sieve->topk, sieve->order[position]);
	}
}

/* Most scans use one form, so each is made only when it is first asked for. */
static const CknnSketch *
get_form(CknnSieve *sieve, CknnForm form, CknnSketchKind kind)
{
	CknnSketch *sketch = &sieve->forms[form];

	if (sketch->frame != NULL)
		return sketch;
	cknn_sketch_init(sketch, &sieve->frame, kind, sieve->frame.space->ndims,
					 sieve->topk->nqueries);
	for (int position = 0; position < sieve->topk->nqueries; position++)
	{
		cknn_host_check_interrupts();
		cknn_sketch_set(sketch, position, query_vector(sieve, position));
		cknn_sketch_set_span(sketch, position, sieve->lists[position].span);
	}
	return sketch;
}

static void
follow_span(CknnSieve *sieve, int position)
{
	for (int form = 0; form < CKNN_NFORMS; form++)
		if (sieve->forms[form].frame != NULL)
			cknn_sketch_set_span(&sieve->forms[form], position,
								 sieve->lists[position].span);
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
measure_rows(CknnSieve *sieve, int position, const int *rows, int count, double radius,
			 int nhits)
{
	const CknnSpace *space = sieve->frame.space;
	const float *vectors = sieve->buffer->vectors;
	size_t ndims = space->ndims;

	for (int i = 0; i < CKNN_MIN(count, PREFETCH_ROWS); i++)
		prefetch(vectors + rows[i] * ndims, ndims);
	for (int i = 0; i < count; i++)
	{
		double distance;

		if (i + PREFETCH_ROWS < count)
			prefetch(vectors + rows[i + PREFETCH_ROWS] * ndims, ndims);
		distance = cknn_distance(space, query_vector(sieve, position),
								 vectors + rows[i] * ndims);
		sieve->hits[nhits] = (CknnHit){distance, sieve->buffer->rows[rows[i]]};
		nhits += distance <= radius;
	}
	sieve->nexact += count;
	return nhits;
}

/*
 * Empties the shortlist into the top k.  The rows that are surely within its span go
 * first, as their exact distances give a smaller radius, which spares some of the rest.
 */
static void
measure(CknnSieve *sieve, int position)
{
	CknnShortlist *list = &sieve->lists[position];
	int query = sieve->order[position];
	double radius = fmin(cknn_topk_radius(sieve->topk, query),
						 cknn_frame_distance(&sieve->frame, list->span));
	int *rows = sieve->measured;
	int count = 0;
	int nhits;
	float span;

	cknn_host_check_interrupts();
	for (int i = 0; i < list->count; i++)
	{
		rows[count] = list->rows[i].row;
		count += list->rows[i].spans.high <= list->span;
	}
	nhits = measure_rows(sieve, position, rows, count, radius, 0);

	/*
	 * With k hits, the farthest gives a radius.  They are offered later with the rest,
	 * so that they are sorted only once.
	 */
	if (nhits >= sieve->topk->k)
	{
		radius = 0;
		for (int i = 0; i < nhits; i++)
			radius = CKNN_MAX(radius, sieve->hits[i].distance);
	}
	else
	{
		cknn_topk_offer_all(sieve->topk, query, sieve->hits, nhits);
		radius = fmin(radius, cknn_topk_radius(sieve->topk, query));
		nhits = 0;
	}

	span = cknn_frame_span(&sieve->frame, radius);
	count = 0;
	for (int i = 0; i < list->count; i++)
	{
		rows[count] = list->rows[i].row;
		count +=
			(list->rows[i].spans.high > list->span) & (list->rows[i].spans.low <= span);
	}
	nhits = measure_rows(sieve, position, rows, count, radius, nhits);
	cknn_topk_offer_all(sieve->topk, query, sieve->hits, nhits);
	cknn_shortlist_clear(list, &sieve->frame, sieve->topk, query);
}

/* Tightens a list that is due, and makes room in one that is full. */
static void
tend(CknnSieve *sieve, int position)
{
	CknnShortlist *list = &sieve->lists[position];
	bool is_bounded = sieve->topk->k <= CKNN_MAX_BOUNDED_K;
	bool is_full = list->count == sieve->list_capacity;

	if (is_bounded)
		cknn_shortlist_tighten(list, &sieve->frame, sieve->topk,
							   sieve->order[position]);
	if (is_full)
		cknn_shortlist_prune(list);
	if (!is_bounded || (is_full && list->count > sieve->list_capacity * 3 / 4))
		measure(sieve, position);
	follow_span(sieve, position);
}

static inline bool
spans_hold(const CknnSieve *sieve, int position, size_t row, CknnSpans spans)
{
	const CknnSpace *space = sieve->frame.space;
	double distance = cknn_distance(space, query_vector(sieve, position),
									sieve->buffer->vectors + row * space->ndims);

	return spans.low <= cknn_frame_span(&sieve->frame, distance) &&
		   distance <= cknn_frame_distance(&sieve->frame, spans.high);
}

static inline void
shortlist(CknnSieve *sieve, int position, int row, CknnSpans spans)
{
	CknnShortlist *list = &sieve->lists[position];
	bool is_useful = spans.high < list->span;

	CKNN_ASSERT(list->count < sieve->list_capacity);
	CKNN_ASSERT(spans_hold(sieve, position, row, spans));
	sieve->yield.nkept++;
	sieve->yield.nuseful += is_useful;
	list->highs[list->nhighs] = spans.high;
	list->nhighs += is_useful;
	list->rows[list->count++] = (CknnCandidateRow){spans, row};
	if (list->nhighs == list->due || list->count == sieve->list_capacity)
		tend(sieve, position);
}

static uint64_t
members(const CknnSieve *sieve, int first)
{
	return sieve->members[first / CKNN_PANEL];
}

/* The members of the panel from first on that admit the buffer's row */
static uint64_t
admitting(const CknnSieve *sieve, int first, int row)
{
	if (sieve->gate == NULL)
		return UINT64_MAX;
	return cknn_gate_mask(sieve->gate, first,
						  sieve->buffer->ranks +
							  (size_t) row * cknn_gate_nconditions(sieve->gate));
}

/* Shortlists a row for the queries that kept it, in the panel from first on. */
static void
keep(CknnSieve *sieve, const CknnSketch *queries, int first, const CknnSlots *rows,
	 int slot, uint64_t kept, const float *dots)
{
	int row = rows->rows != NULL ? rows->rows[slot] : slot;

	if (sieve->is_seeding)
	{
		cknn_seed_add(&sieve->seed, rows->sketch, slot, dots);
		return;
	}
	for (kept &= members(sieve, first) & admitting(sieve, first, row); kept != 0;
		 kept &= kept - 1)
	{
		int member = __builtin_ctzll(kept);

		shortlist(sieve, first + member, row,
				  cknn_sketch_spans(queries, first + member, rows->sketch, slot,
									dots[member]));
	}
}

/* Tests the group of slots from start on.  Returns its size, or 0 if none is kept. */
static inline int
sift_group(const CknnCodes *panel, const CknnSketch *rows, const CknnSlots *slots,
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
	return rows->frame->space->kernel.routines->sift_codes(
			   panel, &rows->set, group, CKNN_GROUP, rows->nruns, kept, dots) != 0
			   ? count
			   : 0;
}

static void
count_tested(CknnSieve *sieve, int first, int nrows)
{
	sieve->yield.ntested +=
		(int64_t) nrows * CKNN_MIN(sieve->topk->nqueries - first, CKNN_PANEL);
}

void
cknn_sieve_codes(CknnSieve *sieve, int first, CknnSlots codes)
{
	const CknnSketch *queries = get_form(sieve, CKNN_FORM_PANELS, CKNN_SKETCH_PANELS);
	CknnCodes panel = cknn_sketch_from(queries, first);
	_Alignas(CKNN_CACHE_LINE) float dots[CKNN_GROUP][CKNN_PANEL];
	uint64_t kept[CKNN_GROUP];

	count_tested(sieve, first, codes.count);
	for (int start = 0; start < codes.count; start += CKNN_GROUP)
	{
		int count =
			sift_group(&panel, codes.sketch, &codes, start, kept, (float *) dots);

		for (int i = 0; i < count; i++)
			if (kept[i] != 0)
				keep(sieve, queries, first, &codes, codes.slots[start + i], kept[i],
					 dots[i]);
	}
}

static void
test_passed(CknnSieve *sieve, int first, const CknnSlots *codes, const Passed *passed,
			int count)
{
	const CknnRoutines *routines = sieve->frame.space->kernel.routines;
	const CknnSketch *lines = &sieve->lines;
	CknnCodes panel = cknn_sketch_from(lines, first);

	for (const Passed *row = passed; row < passed + count; row++)
	{
		CknnCodes own = cknn_sketch_from(codes->sketch, row->slot);
		float dots[CKNN_PANEL];
		uint64_t kept = routines->sift_lines(
			&panel, row->members, lines->nruns * CKNN_CODE_RUN, own.codes,
			codes->sketch->sums[row->slot], own.bounds, dots);

		sieve->yield.npassed += __builtin_popcountll(row->members);
		if (kept != 0)
			keep(sieve, lines, first, codes, row->slot, kept, dots);
	}
}

void
cknn_sieve_heads(CknnSieve *sieve, int first, CknnSlots codes, const CknnSketch *heads)
{
	CknnCodes panel = cknn_sketch_from(&sieve->forms[CKNN_FORM_HEADS], first);
	uint64_t present = members(sieve, first);
	uint64_t kept[CKNN_GROUP];
	Passed passed[MAX_PASSED_ROWS + CKNN_GROUP];
	int npassed = 0;

	CKNN_ASSERT(sieve->gate == NULL && codes.rows == NULL);
	if (sieve->lines.frame == NULL)
		sieve->lines =
			cknn_sketch_lines(get_form(sieve, CKNN_FORM_PANELS, CKNN_SKETCH_PANELS),
							  sieve->topk->nqueries);
	count_tested(sieve, first, codes.count);
	for (int start = 0; start < codes.count; start += CKNN_GROUP)
	{
		int count = sift_group(&panel, heads, &codes, start, kept, NULL);
		int nbefore = npassed;

		for (int i = 0; i < count; i++)
		{
			passed[npassed] = (Passed){codes.slots[start + i], kept[i] & present};
			npassed += passed[npassed].members != 0;
		}
		for (int i = nbefore; i < npassed; i++)
		{
			const int8_t *row = cknn_sketch_from(codes.sketch, passed[i].slot).codes;

			for (int j = 0; j < codes.sketch->ndims; j += CKNN_CACHE_LINE)
				__builtin_prefetch(row + j);
		}
		if (npassed < MAX_PASSED_ROWS)
			continue;
		test_passed(sieve, first, &codes, passed, npassed);
		npassed = 0;
	}
	test_passed(sieve, first, &codes, passed, npassed);
}

void
cknn_sieve_floats(CknnSieve *sieve, int first, int count, CknnSlots floats)
{
	const CknnSketch *queries = get_form(sieve, CKNN_FORM_FLOATS, CKNN_SKETCH_FLOATS);
	const CknnBounds *rows = &floats.sketch->set.bounds;
	size_t ndims = queries->ndims;
	int low = sieve->max_slots;
	int end = 0;

	/* sift() reads a whole panel, even past the last query. */
	if (sieve->dots == NULL)
		sieve->dots =
			CKNN_ALLOC_ZERO(float, (size_t) CKNN_BLAS_QUERIES * sieve->max_slots);
	for (int i = 0; i < floats.count; i++)
	{
		low = CKNN_MIN(low, floats.slots[i]);
		end = CKNN_MAX(end, floats.slots[i] + 1);
	}
	CKNN_ASSERT(count <= CKNN_BLAS_QUERIES && end <= sieve->max_slots);
	if (low >= end)
		return;
	cknn_blas_dots(floats.sketch->values + low * ndims, end - low,
				   queries->values + first * ndims, count, (int) ndims,
				   sieve->dots + (size_t) low * count);
	for (int panel = first; panel < first + count; panel += CKNN_PANEL)
	{
		CknnBounds bounds = cknn_sketch_from(queries, panel).bounds;

		for (int i = 0; i < floats.count; i++)
		{
			int slot = floats.slots[i];
			const float *dots = sieve->dots + (size_t) slot * count + (panel - first);
			uint64_t kept = sieve->frame.space->kernel.routines->sift(
				dots, bounds, rows->reach[slot], rows->offset[slot]);

			if (kept != 0)
				keep(sieve, queries, panel, &floats, slot, kept, dots);
		}
	}
}

void
cknn_sieve_begin_seed(CknnSieve *sieve)
{
	CKNN_ASSERT(sieve->gate == NULL);
	if (sieve->seed.least == NULL)
		cknn_seed_init(&sieve->seed, sieve->topk);
	cknn_seed_clear(&sieve->seed);
	sieve->is_seeding = true;
}

void
cknn_sieve_end_seed(CknnSieve *sieve, int first, CknnForm form)
{
	sieve->is_seeding = false;
	for (int position = first;
		 position < CKNN_MIN(first + CKNN_PANEL, sieve->topk->nqueries); position++)
	{
		CknnShortlist *list = &sieve->lists[position];

		list->span = fminf(list->span, cknn_seed_span(&sieve->seed, sieve->topk,
													  &sieve->forms[form], position));
		cknn_shortlist_clear(list, &sieve->frame, sieve->topk, sieve->order[position]);
		follow_span(sieve, position);
	}
}

bool
cknn_sieve_wants_floats(const CknnSieve *sieve)
{
	const CknnYield *yield = &sieve->yield;

	return yield->nkept >
		   yield->ntested / TOLERATED_SHARE + TOLERATED_MULTIPLE * yield->nuseful;
}

float
cknn_sieve_span(const CknnSieve *sieve, int first)
{
	float largest = 0;

	for (int position = first;
		 position < CKNN_MIN(first + CKNN_PANEL, sieve->topk->nqueries); position++)
		largest = CKNN_MAX(largest, sieve->lists[position].span);
	return largest;
}

static void
offer_every_row(CknnSieve *sieve, int position)
{
	int member = position % CKNN_PANEL;

	cknn_host_check_interrupts();
	for (int row = 0; row < sieve->buffer->nrows; row++)
		if (admitting(sieve, position - member, row) >> member & 1)
			cknn_topk_offer(sieve->topk, sieve->order[position], 1,
							sieve->buffer->rows[row]);
}

void
cknn_sieve_decide(CknnSieve *sieve, int first, int count)
{
	for (int position = first; position < first + count; position++)
	{
		CknnShortlist *list = &sieve->lists[position];

		if ((members(sieve, position) >> position % CKNN_PANEL & 1) == 0)
			offer_every_row(sieve, position);
		if (list->count == 0)
			continue;

		/*
		 * Tightening reads the whole heap, so skip it if it would save few distances.
		 */
		if (sieve->topk->k <= CKNN_MAX_BOUNDED_K &&
			list->nhighs > sieve->topk->k / 8 + 1)
			cknn_shortlist_tighten(list, &sieve->frame, sieve->topk,
								   sieve->order[position]);
		measure(sieve, position);
		follow_span(sieve, position);
	}
}

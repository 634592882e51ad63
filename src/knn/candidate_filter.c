/*
 * candidate_filter.c
 *		From the pairs that a scan visits to its queries' nearest rows.
 *
 * Most rows that are among the k nearest so far are displaced later.  A filter also
 * bounds their distances from above, and the k-th smallest of those bounds is a radius
 * nearly as good as the true one.  So exact distances can wait, and few are needed.
 * Candidates are appended to a list, and the radius is found again only after every
 * few.  That lets in some more rows than a heap would, but each costs far less.
 *
 * For the first radii, rows are dealt into bins, and each query remembers only its
 * nearest row in each.  That takes no branch, and works on the whole panel at once.
 * The bins hold different rows, so the k-th nearest bin bounds the k-th nearest row.
 * With three times as many bins as k, about 1.2 k of the rows are within that bound.
 *
 * A pair that the match mask does not admit never reaches a list, where it would shrink
 * the query's radius.
 */
#include "knn/candidate_filter.h"

#include "knn/select.h"

/* For a larger k, rows are measured as soon as a short list of them is full. */
#define MAX_BOUNDED_K 256
#define SHORT_CAPACITY 32

/* Coarse codes keep many rows that are just beyond the radius. */
#define EXTRA_CAPACITY 64

/* The upper bounds to add between one tightening and the next */
#define STEP(k) ((k) / 3 + 2)

/* The rows, and the upper bounds, that a list needs room for */
#define LIST_CAPACITY(k)                                                               \
	(SHORT_CAPACITY + ((k) <= MAX_BOUNDED_K ? 3 * (k) + EXTRA_CAPACITY : 0))
#define MAX_HIGHS(k)                                                                   \
	(CKNN_BOX_POINTS + ((k) <= MAX_BOUNDED_K ? (k) + 2 * STEP(k) : SHORT_CAPACITY))

#define BINS(rank) CKNN_ROUND_UP(3 * (rank), CKNN_BOX_POINTS)

/* Prefetch the vector of the row this far ahead, up to this many floats of it. */
#define PREFETCH_ROWS 3
#define PREFETCH_FLOATS 384

/* Rows whose prefixes have passed wait in batches, while their codes are fetched. */
#define MAX_PASSED_ROWS 64

typedef struct Passed
{
	int slot;
	uint64_t members;
} Passed;

size_t
cknn_filter_list_nbytes(int k)
{
	return sizeof(CknnCandidateList) + sizeof(CknnCandidateRow) * LIST_CAPACITY(k) +
		   sizeof(float) * MAX_HIGHS(k);
}

CknnFilterRoom *
cknn_filter_room_create(int k, int nqueries, int max_slots)
{
	CknnFilterRoom *room = CKNN_ALLOC(CknnFilterRoom, 1);
	size_t capacity = LIST_CAPACITY(k);

	*room = (CknnFilterRoom){
		.listed = CKNN_ALLOC(CknnCandidateRow, nqueries * capacity),
		.highs = cknn_host_alloc(nqueries, sizeof(float) * MAX_HIGHS(k)),
		.list_capacity = (int) capacity,
		.measured = CKNN_ALLOC(int, capacity),
		.hits = CKNN_ALLOC(CknnHit, capacity),
		.dots = CKNN_ALLOC(float, (size_t) CKNN_BLAS_QUERIES *max_slots),
		.max_slots = max_slots};
	room->seed.least = cknn_host_alloc(BINS(k <= MAX_BOUNDED_K ? k : CKNN_MIN_HITS),
									   sizeof(*room->seed.least));
	return room;
}

static const float *
query_vector(const CknnCandidateFilter *filter, int position)
{
	return filter->queries +
		   (size_t) filter->order[position] * filter->frame.space->ndims;
}

/* Without a max_distance, there is no radius to find until k rows are known. */
static int
next_due(const CknnCandidateList *list, const CknnTopK *topk, int query)
{
	int nuncounted = list->has_hits ? 0 : topk->heaps[query].count;
	int nmissing = isinf(topk->max_distance) ? topk->k - nuncounted - list->nhighs : 0;

	if (topk->k > MAX_BOUNDED_K)
		return isinf(list->radius) ? 2 * CKNN_MIN_HITS : SHORT_CAPACITY;
	return list->nhighs + CKNN_MAX(nmissing, 0) + STEP(topk->k);
}

/* Empties a list, once its rows have been offered to the top k. */
static void
clear_list(CknnCandidateFilter *filter, int position)
{
	CknnCandidateList *list = &filter->lists[position];
	int query = filter->order[position];

	list->radius =
		fminf(list->radius,
			  cknn_frame_scale(&filter->frame, cknn_topk_radius(filter->topk, query)));
	list->count = list->nhighs = 0;
	list->has_hits = false;
	list->due = next_due(list, filter->topk, query);
}

/* A query with no direction ties with every row, so no filter could help it. */
void
cknn_filter_init(CknnCandidateFilter *filter)
{
	const CknnSpace *space = filter->frame.space;
	const CknnFilterRoom *room = filter->room;

	filter->members =
		CKNN_ALLOC(uint64_t, CKNN_DIVIDE_UP(filter->nqueries, CKNN_PANEL));
	filter->lists = CKNN_ALLOC(CknnCandidateList, filter->nqueries);

	for (int position = 0; position < filter->nqueries; position++)
	{
		CknnCandidateList *list = &filter->lists[position];
		uint64_t *members = &filter->members[position / CKNN_PANEL];
		bool is_member = !cknn_lacks_direction(
			space->metric, query_vector(filter, position), space->ndims);

		if (position % CKNN_PANEL == 0)
			*members = 0;
		*members |= (uint64_t) is_member << position % CKNN_PANEL;
		list->rows = room->listed + (size_t) position * room->list_capacity;
		list->highs = room->highs + (size_t) position * MAX_HIGHS(filter->topk->k);
		list->radius = is_member ? INFINITY : 0;
		clear_list(filter, position);
	}
}

/* Most scans use one form, so each is made only when it is first asked for. */
static const CknnQuantized *
get_form(CknnCandidateFilter *filter, CknnForm form)
{
	CknnQuantizedKind kind =
		form == CKNN_FORM_FLOATS ? CKNN_QUANTIZED_FLOATS : CKNN_QUANTIZED_PANELS;
	CknnQuantized *quantized = &filter->forms[form];

	if (quantized->frame != NULL)
		return quantized;
	cknn_quantized_init(quantized, &filter->frame, kind, filter->frame.space->ndims,
						filter->nqueries);
	for (int position = 0; position < filter->nqueries; position++)
	{
		cknn_host_check_interrupts();
		cknn_quantized_set(quantized, position, query_vector(filter, position));
		cknn_quantized_set_radius(quantized, position, filter->lists[position].radius);
	}
	return quantized;
}

static void
follow_radius(CknnCandidateFilter *filter, int position)
{
	for (int form = 0; form < CKNN_NFORMS; form++)
		if (filter->forms[form].frame != NULL)
			cknn_quantized_set_radius(&filter->forms[form], position,
									  filter->lists[position].radius);
}

/*
 * An upper bound on a query's scaled radius, from upper bounds on some rows' scaled
 * distances.  highs needs room for the padding of cknn_bound_of_rank().
 */
static float
radius_from(const CknnCandidateFilter *filter, float *highs, int count)
{
	const CknnFrame *frame = &filter->frame;
	const CknnTopK *topk = filter->topk;
	const CknnRoutines *routines = frame->space->kernel.routines;
	float high = cknn_bound_of_rank(routines, highs, count, topk->k);
	double radius = cknn_frame_unscale(frame, high);

	if (radius > topk->max_distance && topk->k > CKNN_MIN_HITS)
	{
		high = fminf(high, cknn_bound_of_rank(routines, highs, count, CKNN_MIN_HITS));
		radius = fmax(topk->max_distance, cknn_frame_unscale(frame, high));
	}
	return cknn_frame_scale(frame, radius);
}

/*
 * Lowers a list's radius as far as its upper bounds allow.  If many of those tie, some
 * are dropped.  That is safe, as it can only make a later radius larger.
 */
static void
tighten(CknnCandidateFilter *filter, int position)
{
	CknnCandidateList *list = &filter->lists[position];
	const CknnTopK *topk = filter->topk;
	int query = filter->order[position];
	const CknnHeap *heap = &topk->heaps[query];
	int nkept = 0;

	CKNN_ASSERT(topk->k <= MAX_BOUNDED_K);
	for (int i = 0; !list->has_hits && i < heap->count; i++)
		list->highs[list->nhighs++] =
			cknn_frame_scale(&filter->frame, heap->hits[i].distance);
	list->has_hits = true;
	CKNN_ASSERT(list->nhighs + CKNN_BOX_POINTS <= MAX_HIGHS(topk->k));
	list->radius = fminf(list->radius, radius_from(filter, list->highs, list->nhighs));
	for (int i = 0; i < list->nhighs; i++)
	{
		list->highs[nkept] = list->highs[i];
		nkept += list->highs[i] <= list->radius;
	}
	list->nhighs = CKNN_MIN(nkept, topk->k + STEP(topk->k));
	list->due = next_due(list, topk, query);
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
		__builtin_prefetch(filter->buffer->rows + rows[i]);
		distance = cknn_distance(space, query_vector(filter, position),
								 vectors + rows[i] * ndims);
		if (distance <= radius)
			filter->room->hits[nhits++] =
				(CknnHit){distance, cknn_buffer_row(filter->buffer, rows[i])};
	}
	filter->nexact += count;
	return nhits;
}

/*
 * Empties a list into the top k.  The rows that are surely within its radius go first,
 * as their exact distances give a smaller radius, which spares some of the rest.
 */
static void
measure(CknnCandidateFilter *filter, int position)
{
	CknnCandidateList *list = &filter->lists[position];
	int query = filter->order[position];
	double radius = fmin(cknn_topk_radius(filter->topk, query),
						 cknn_frame_unscale(&filter->frame, list->radius));
	int *rows = filter->room->measured;
	int count = 0;
	int nhits;
	float scaled;

	cknn_host_check_interrupts();
	for (int i = 0; i < list->count; i++)
	{
		rows[count] = list->rows[i].row;
		count += list->rows[i].bounds.high <= list->radius;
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
			radius = CKNN_MAX(radius, filter->room->hits[i].distance);
	}
	else
	{
		cknn_topk_offer_all(filter->topk, query, filter->room->hits, nhits);
		radius = fmin(radius, cknn_topk_radius(filter->topk, query));
		nhits = 0;
	}

	scaled = cknn_frame_scale(&filter->frame, radius);
	count = 0;
	for (int i = 0; i < list->count; i++)
	{
		rows[count] = list->rows[i].row;
		count += (list->rows[i].bounds.high > list->radius) &
				 (list->rows[i].bounds.low <= scaled);
	}
	nhits = measure_rows(filter, position, rows, count, radius, nhits);
	cknn_topk_offer_all(filter->topk, query, filter->room->hits, nhits);
	clear_list(filter, position);
}

/* Tightens a list that is due, and makes room in one that is full. */
static void
tend(CknnCandidateFilter *filter, int position)
{
	CknnCandidateList *list = &filter->lists[position];
	bool is_bounded = filter->topk->k <= MAX_BOUNDED_K;
	bool is_full = list->count == filter->room->list_capacity;

	if (is_bounded)
		tighten(filter, position);
	if (is_full)
	{
		int nkept = 0;

		for (int i = 0; i < list->count; i++)
		{
			list->rows[nkept] = list->rows[i];
			nkept += list->rows[i].bounds.low <= list->radius;
		}
		list->count = nkept;
	}
	if (!is_bounded || (is_full && list->count > filter->room->list_capacity * 3 / 4))
		measure(filter, position);
	follow_radius(filter, position);
}

static inline bool
bounds_hold(const CknnCandidateFilter *filter, int position, size_t row,
			CknnScaledBounds bounds)
{
	const CknnSpace *space = filter->frame.space;
	double distance = cknn_distance(space, query_vector(filter, position),
									filter->buffer->vectors + row * space->ndims);

	return bounds.low <= cknn_frame_scale(&filter->frame, distance) &&
		   distance <= cknn_frame_unscale(&filter->frame, bounds.high);
}

/* The members of the panel from first on that admit the buffer's row */
static uint64_t
admitting(const CknnCandidateFilter *filter, int first, int row)
{
	if (filter->match_mask == NULL)
		return UINT64_MAX;
	return cknn_mask_panel(filter->match_mask, filter->mask_first + first,
						   filter->buffer->ranks, row);
}

static void
add_to_seed(CknnSeed *seed, const CknnQuantized *rows, int slot, const float *dots)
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

/* Makes a row a candidate for the queries that kept it, in the panel from first on. */
static void
keep(CknnCandidateFilter *filter, const CknnQuantized *queries, int first,
	 const CknnSlots *rows, int slot, uint64_t kept, const float *dots)
{
	int row = rows->rows[slot];

	if (filter->is_seeding)
	{
		add_to_seed(&filter->room->seed, rows->quantized, slot, dots);
		return;
	}
	for (kept &= filter->members[first / CKNN_PANEL] & admitting(filter, first, row);
		 kept != 0; kept &= kept - 1)
	{
		int member = __builtin_ctzll(kept);
		int position = first + member;
		CknnCandidateList *list = &filter->lists[position];
		CknnScaledBounds bounds = cknn_quantized_bounds(
			queries, position, rows->quantized, slot, dots[member]);
		bool is_useful = bounds.high < list->radius;

		CKNN_ASSERT(list->count < filter->room->list_capacity);
		CKNN_ASSERT(bounds_hold(filter, position, row, bounds));
		filter->yield.nkept++;
		filter->yield.nuseful += is_useful;
		list->highs[list->nhighs] = bounds.high;
		list->nhighs += is_useful;
		list->rows[list->count++] = (CknnCandidateRow){bounds, row};
		if (list->nhighs == list->due || list->count == filter->room->list_capacity)
			tend(filter, position);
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

void
cknn_filter_codes(CknnCandidateFilter *filter, int first, CknnSlots codes)
{
	const CknnQuantized *queries = get_form(filter, CKNN_FORM_PANELS);
	CknnCodes panel = cknn_quantized_from(queries, first);
	_Alignas(CKNN_CACHE_LINE) float dots[CKNN_GROUP][CKNN_PANEL];
	uint64_t kept[CKNN_GROUP];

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
			const Passed *passed, int count, int min_dense)
{
	const CknnRoutines *routines = filter->frame.space->kernel.routines;
	const CknnQuantized *lines = &filter->lines;
	CknnCodes panel = cknn_quantized_from(lines, first);
	int slots[MAX_PASSED_ROWS + CKNN_GROUP];
	CknnSlots dense = {codes->quantized, codes->rows, slots};

	for (const Passed *row = passed; row < passed + count; row++)
	{
		CknnCodes own = cknn_quantized_from(codes->quantized, row->slot);
		int nmembers = __builtin_popcountll(row->members);
		float dots[CKNN_PANEL];
		uint64_t kept;

		filter->yield.npassed += CKNN_MIN(nmembers, min_dense);
		if (nmembers >= min_dense)
		{
			slots[dense.count++] = row->slot;
			continue;
		}
		kept = routines->filter_lines(
			&panel, row->members, lines->nruns * CKNN_CODE_RUN, own.codes,
			codes->quantized->sums[row->slot], own.bounds, dots);
		if (kept != 0)
			keep(filter, lines, first, codes, row->slot, kept, dots);
	}
	cknn_filter_codes(filter, first, dense);
}

void
cknn_filter_prefixes(CknnCandidateFilter *filter, int first, CknnSlots codes,
					 const CknnQuantized *prefixes, int min_dense)
{
	CknnCodes panel = cknn_quantized_from(&filter->forms[CKNN_FORM_PREFIXES], first);
	uint64_t present = filter->members[first / CKNN_PANEL];
	uint64_t kept[CKNN_GROUP];
	Passed passed[MAX_PASSED_ROWS + CKNN_GROUP];
	int npassed = 0;

	CKNN_ASSERT(filter->match_mask == NULL);
	if (filter->lines.frame == NULL)
		filter->lines =
			cknn_quantized_lines(get_form(filter, CKNN_FORM_PANELS), filter->nqueries);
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
		test_passed(filter, first, &codes, passed, npassed, min_dense);
		npassed = 0;
	}
	test_passed(filter, first, &codes, passed, npassed, min_dense);
}

void
cknn_filter_floats(CknnCandidateFilter *filter, int first, int count, CknnSlots floats)
{
	const CknnQuantized *queries = get_form(filter, CKNN_FORM_FLOATS);
	const CknnBounds *rows = &floats.quantized->set.bounds;
	size_t ndims = queries->ndims;
	int low = filter->room->max_slots;
	int end = 0;

	/* filter_dots() reads a whole panel, even past the last query. */
	if (!filter->room->has_used_dots)
		memset(filter->room->dots, 0,
			   sizeof(float) * CKNN_BLAS_QUERIES * filter->room->max_slots);
	filter->room->has_used_dots = true;
	for (int i = 0; i < floats.count; i++)
	{
		low = CKNN_MIN(low, floats.slots[i]);
		end = CKNN_MAX(end, floats.slots[i] + 1);
	}
	CKNN_ASSERT(count <= CKNN_BLAS_QUERIES && end <= filter->room->max_slots);
	if (low >= end)
		return;
	cknn_blas_dots(floats.quantized->values + low * ndims, end - low,
				   queries->values + first * ndims, count, (int) ndims,
				   filter->room->dots + (size_t) low * count);
	for (int panel = first; panel < first + count; panel += CKNN_PANEL)
	{
		CknnBounds bounds = cknn_quantized_from(queries, panel).bounds;

		for (int i = 0; i < floats.count; i++)
		{
			int slot = floats.slots[i];
			const float *dots =
				filter->room->dots + (size_t) slot * count + (panel - first);
			uint64_t kept = filter->frame.space->kernel.routines->filter_dots(
				dots, bounds, rows->reach[slot], rows->offset[slot]);

			if (kept != 0)
				keep(filter, queries, panel, &floats, slot, kept, dots);
		}
	}
}

int
cknn_filter_seed_rank(const CknnTopK *topk)
{
	if (topk->k <= MAX_BOUNDED_K)
		return topk->k;
	return isinf(topk->max_distance) ? 0 : CKNN_MIN_HITS;
}

void
cknn_filter_begin_seed(CknnCandidateFilter *filter)
{
	CknnSeed *seed = &filter->room->seed;

	CKNN_ASSERT(filter->match_mask == NULL);
	*seed = (CknnSeed){BINS(cknn_filter_seed_rank(filter->topk)), seed->least};
	for (int bin = 0; bin < seed->nbins; bin++)
		for (int i = 0; i < CKNN_PANEL; i++)
			seed->least[bin][i] = INFINITY;
	filter->is_seeding = true;
}

/*
 * Bounds distances as cknn_quantized_bounds() does, but in float4, so with twice the
 * margin.
 */
void
cknn_filter_end_seed(CknnCandidateFilter *filter, int first, CknnForm form)
{
	const CknnSeed *seed = &filter->room->seed;
	const CknnQuantized *queries = &filter->forms[form];
	int end = CKNN_MIN(first + CKNN_PANEL, filter->nqueries);

	filter->is_seeding = false;
	for (int position = first; position < end; position++)
	{
		CknnCandidateList *list = &filter->lists[position];
		double norm_sq = queries->norm_sq[position];
		double norms_sq = norm_sq + seed->norm_sq;
		double error = queries->error[position] + seed->error;
		float doubt_sq = (float) (4 * (queries->margin * norms_sq + CKNN_TINY_SQ));
		float highs[BINS(MAX_BOUNDED_K)];

		if (norms_sq + error * error < CKNN_HUGE_SQ)
		{
			for (int bin = 0; bin < seed->nbins; bin++)
				highs[bin] = seed->least[bin][position % CKNN_PANEL] + (float) norm_sq;
			for (int bin = 0; bin < seed->nbins; bin++)
				highs[bin] = (sqrtf(highs[bin] + doubt_sq) + (float) error) *
							 (float) (1 + 8 * CKNN_ROUNDOFF);
			list->radius = fminf(list->radius, radius_from(filter, highs, seed->nbins));
		}
		clear_list(filter, position);
		follow_radius(filter, position);
	}
}

float
cknn_filter_max_radius(const CknnCandidateFilter *filter, int first)
{
	float largest = 0;

	for (int position = first;
		 position < CKNN_MIN(first + CKNN_PANEL, filter->nqueries); position++)
		largest = CKNN_MAX(largest, filter->lists[position].radius);
	return largest;
}

void
cknn_filter_decide(CknnCandidateFilter *filter)
{
	const CknnBuffer *buffer = filter->buffer;

	for (int position = 0; position < filter->nqueries; position++)
	{
		CknnCandidateList *list = &filter->lists[position];
		int member = position % CKNN_PANEL;

		/* A query with no direction is at distance 1 from every row. */
		if ((filter->members[position / CKNN_PANEL] >> member & 1) == 0)
		{
			cknn_host_check_interrupts();
			for (const int *row = buffer->numbers;
				 row < buffer->numbers + buffer->count; row++)
				if (admitting(filter, position - member, *row) >> member & 1)
					cknn_topk_offer(filter->topk, filter->order[position], 1,
									cknn_buffer_row(buffer, *row));
		}

		/*
		 * A list that has lost all its rows may still have bounds, in room that the
		 * next filter will use.
		 */
		if (list->count == 0 && !list->has_hits)
			continue;

		/* Tightening reads the whole heap, so skip it if it would save little. */
		if (filter->topk->k <= MAX_BOUNDED_K && list->nhighs > filter->topk->k / 8 + 1)
			tighten(filter, position);
		measure(filter, position);
		follow_radius(filter, position);
	}
}

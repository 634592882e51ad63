/*
 * part.c
 *		Preparing the queries of one scope, and their rows.
 *
 * Where a few components hold much of the variance, queries are sorted into panels of
 * near ones, and each row gets a point for boxes.c and a prefix.
 *
 * Otherwise every pair meets the filter.  In a sorted table each row could then be
 * nearer than the last, and none would be discarded, so a stretch's rows are scattered.
 * With conditions they are sorted by rank instead, which lets a panel skip whole
 * groups.
 */
#include "knn/part.h"

#define MIN_PRUNED_QUERIES (4 * CKNN_PANEL)
#define MIN_PRUNED_ROWS 1024

/* Pruning pays only with this many pairs for each component that must be found. */
#define PAIRS_PER_COMPONENT 160000

/* Vectors of at least so many dimensions get a short prefix, or a long one. */
#define SHORT_PREFIX_FROM 96
#define LONG_PREFIX_FROM 320

/* With more dimensions, the sample for the components would take too much memory. */
#define MAX_PRUNED_DIMS 4096

/*
 * Pruning stops if its work reaches MAX_WORK_SHARE of a plain filter's.  Rotating and
 * boxing one row counts as much as testing ROW_PAIRS pairs.
 */
#define MAX_WORK_SHARE 0.7
#define ROW_PAIRS 400

#define GOLDEN_SECTION 0.618

int
cknn_part_prefix_dims(const CknnSpace *space)
{
	if (space->kernel.filter != CKNN_FILTER_INT8 || space->ndims < SHORT_PREFIX_FROM)
		return 0;
	return space->ndims < LONG_PREFIX_FROM ? CKNN_MAX_PREFIX_DIMS / 2
										   : CKNN_MAX_PREFIX_DIMS;
}

int
cknn_part_ncomponents(const CknnSpace *space)
{
	return space->ndims <= CKNN_BOX_DIMS
			   ? 0
			   : CKNN_MAX(cknn_part_prefix_dims(space), CKNN_BOX_DIMS) - 1;
}

bool
cknn_part_pruning_paid(int nqueries, int nrows, double work)
{
	return work < (MAX_WORK_SHARE * nqueries - ROW_PAIRS) * nrows;
}

bool
cknn_part_may_prune(const CknnSpace *space, int nqueries)
{
	return nqueries >= MIN_PRUNED_QUERIES && space->ndims <= MAX_PRUNED_DIMS &&
		   (cknn_part_ncomponents(space) == 0 ||
			cknn_part_pruning_paid(nqueries, 1, 0));
}

bool
cknn_part_try_pruning(CknnPart *part, double nrows, CknnRotated *batch)
{
	const float *own = part->queries + (size_t) part->first * part->space->ndims;
	int ncomponents = cknn_part_ncomponents(part->space);
	CknnBoxPoint *points;

	if (nrows < MIN_PRUNED_ROWS ||
		nrows * part->nqueries < (double) PAIRS_PER_COMPONENT * ncomponents ||
		!cknn_prefixes_may_pay(part->frame, own, part->nqueries) ||
		!cknn_rotation_fit(&part->rotation, part->frame, own, part->nqueries,
						   ncomponents))
		return false;

	points = CKNN_ALLOC(CknnBoxPoint, part->nqueries);
	for (int first = 0; first < part->nqueries; first += CKNN_PREFIX_BATCH)
	{
		int count = CKNN_MIN(part->nqueries - first, CKNN_PREFIX_BATCH);

		cknn_rotated_fill(batch, part->frame, &part->rotation, part->queries,
						  part->order + first, count);
		for (int i = 0; i < count; i++)
			points[first + i] = cknn_box_point_of(batch, i);
	}
	cknn_boxes_sort(points, part->nqueries, part->order);
	for (int i = 0; i < part->nqueries; i++)
		part->order[i] += part->first;
	return true;
}

static int
greatest_common_divisor(int a, int b)
{
	return b == 0 ? a : greatest_common_divisor(b, a % b);
}

int
cknn_scattering_step(int count)
{
	int step = (int) (GOLDEN_SECTION * count) + 1;

	while (greatest_common_divisor(step, count) != 1)
		step++;
	return step;
}

static const int32_t *
ranks_of(const CknnPart *part, int number)
{
	return part->buffer.ranks + (size_t) number * part->nconditions;
}

/* Rows of equal ranks go by a hash, and so stay scattered. */
static int
compare_ranks(const void *left, const void *right, void *arg)
{
	const CknnPart *part = arg;
	int a = *(const int *) left;
	int b = *(const int *) right;
	uint32_t a_hash = a * UINT32_C(0x9E3779B9);
	uint32_t b_hash = b * UINT32_C(0x9E3779B9);

	for (int i = 0; i < part->nconditions; i++)
		if (ranks_of(part, a)[i] != ranks_of(part, b)[i])
			return ranks_of(part, a)[i] < ranks_of(part, b)[i] ? -1 : 1;
	return (a_hash > b_hash) - (a_hash < b_hash);
}

static void
sort_by_ranks(CknnPart *part, int first, int count)
{
	cknn_host_sort(part->buffer.numbers + first, count, sizeof(int), compare_ranks,
				   part);
	for (int i = 0; i < count; i++)
	{
		const int32_t *ranks = ranks_of(part, part->buffer.numbers[first + i]);
		CknnRankRange *spread =
			part->spreads + (size_t) (first + i - i % CKNN_GROUP) * part->nconditions;

		for (int c = 0; c < part->nconditions; c++)
		{
			if (i % CKNN_GROUP == 0)
				spread[c] = (CknnRankRange){CKNN_END_RANK, 0};
			spread[c].low = CKNN_MIN(spread[c].low, ranks[c]);
			spread[c].end = CKNN_MAX(spread[c].end, ranks[c] + 1);
		}
	}
}

static void
rotate_rows(CknnPart *part, int first, int count, CknnRotated *batch)
{
	cknn_rotated_fill(batch, part->frame, &part->rotation, part->buffer.vectors,
					  part->buffer.numbers + first, count);
	for (int i = 0; i < count; i++)
	{
		CknnBoxPoint point = cknn_box_point_of(batch, i);
		float values[CKNN_MAX_PREFIX_DIMS];

		cknn_boxes_set_row(&part->points, first + i, &point);
		if (part->codes.ndims > 0)
			cknn_quantized_store(&part->codes, first + i, batch->copies[i]);
		if (part->prefixes.ndims > 0)
			cknn_quantized_store(
				&part->prefixes, first + i,
				cknn_rotated_prefix(batch, i, part->prefixes.ndims, values));
	}
}

void
cknn_part_quantize(CknnPart *part, int first, CknnRotated *batch)
{
	const CknnBuffer *buffer = &part->buffer;
	int end = CKNN_MIN(first + CKNN_STRETCH_ROWS, buffer->count);

	if (part->method == CKNN_PART_PRUNE)
	{
		for (int slot = first; slot < end; slot += CKNN_PREFIX_BATCH)
			rotate_rows(part, slot, CKNN_MIN(end - slot, CKNN_PREFIX_BATCH), batch);
		return;
	}
	if (part->nconditions > 0)
		sort_by_ranks(part, first, end - first);
	else
	{
		int count = end - first;
		int step = cknn_scattering_step(count);
		int old[CKNN_STRETCH_ROWS];

		memcpy(old, buffer->numbers + first, sizeof(int) * count);
		for (int i = 0; i < count; i++)
			buffer->numbers[first + i] = old[i * step % count];
	}
	for (int slot = first; part->codes.ndims > 0 && slot < end; slot++)
	{
		cknn_host_check_interrupts();
		cknn_quantized_set(&part->codes, slot,
						   buffer->vectors +
							   (size_t) buffer->numbers[slot] * part->space->ndims);
	}
}

/*
 * boxes.c
 *		Which rows a panel of near queries must visit.
 *
 * The queries are sorted into panels as by a k-d tree (Bentley, 1975), and each panel
 * has a box that holds its queries' points.  A row's point is at least as far from each
 * of those as from the box.  Points are rounded copies of prefixes, so the distance to
 * the box, minus the row's and the query's errors, is a lower bound on the pair's
 * scaled distance.  A row whose bound is beyond the panel's largest radius is skipped.
 *
 * The test is in float4.  A half side is widened by 4 roundoffs, so that subtracting it
 * from a rounded offset errs upward only in proportion to the result.  Every later step
 * errs in proportion too, by under 16 roundoffs in all, and TEST_FACTOR allows for that
 * on the errors and on the radius.
 */
#include "knn/boxes.h"

#include "knn/select.h"

#define TEST_FACTOR (1 + 64 * CKNN_ROUNDOFF)

/* The widest dimension is found from about this many of a node's queries. */
#define SPLIT_SAMPLE 64

/* A prefix's last value predicts its query's radius, so it weighs more in a split. */
#define TAIL_WEIGHT 3

CknnBoxPoint
cknn_box_point_make(CknnCopy prefix, int ndims)
{
	CknnBoxPoint point = {.error = (float) (prefix.error * TEST_FACTOR + 0x1p-60)};

	memcpy(point.values, prefix.values, sizeof(float) * ndims);
	return point;
}

static void
sort_into_panels(const CknnBoxPoint *points, CknnKeyed *items, int count)
{
	int nleft = CKNN_ROUND_UP(count / 2, CKNN_PANEL);
	float widths[CKNN_BOX_DIMS] = {0};
	int widest = 0;

	if (count <= CKNN_PANEL)
		return;
	for (int i = 0; i < count / 2; i += count / (2 * SPLIT_SAMPLE) + 1)
		for (int j = 0; j < CKNN_BOX_DIMS; j++)
			widths[j] += fabsf(points[items[i].item].values[j] -
							   points[items[i + count / 2].item].values[j]);
	widths[CKNN_BOX_DIMS - 1] *= TAIL_WEIGHT;
	for (int j = 0; j < CKNN_BOX_DIMS; j++)
		widest = widths[j] > widths[widest] ? j : widest;

	for (int i = 0; i < count; i++)
		items[i].key = points[items[i].item].values[widest];
	cknn_partition(items, count, nleft);
	sort_into_panels(points, items, nleft);
	sort_into_panels(points, items + nleft, count - nleft);
}

/* Fits the box around the queries' points, and returns the largest of their errors. */
static float
enclose(CknnBox *box, const CknnBoxPoint *points, const int *queries, int count)
{
	CknnBoxPoint low = points[queries[0]];
	CknnBoxPoint high = low;

	for (int i = 1; i < count; i++)
	{
		const CknnBoxPoint *point = &points[queries[i]];

		for (int j = 0; j < CKNN_BOX_DIMS; j++)
		{
			low.values[j] = CKNN_MIN(low.values[j], point->values[j]);
			high.values[j] = CKNN_MAX(high.values[j], point->values[j]);
		}
		high.error = CKNN_MAX(high.error, point->error);
	}
	for (int j = 0; j < CKNN_BOX_DIMS; j++)
	{
		double middle = box->middle[j] = (low.values[j] + high.values[j]) / 2;

		box->half[j] = (float) (fmax(high.values[j] - middle, middle - low.values[j]) *
								(1 + 4 * CKNN_ROUNDOFF));
	}
	return high.error;
}

void
cknn_boxes_init(CknnBoxes *boxes, const CknnRoutines *routines, int ndims,
				const CknnBoxPoint *queries, int nqueries, int *order, int max_rows)
{
	int npanels = CKNN_DIVIDE_UP(nqueries, CKNN_PANEL);
	size_t nslots = CKNN_ROUND_UP(max_rows, CKNN_BOX_POINTS);
	CknnKeyed *items = CKNN_ALLOC(CknnKeyed, nqueries);

	*boxes = (CknnBoxes){routines,
						 ndims,
						 CKNN_ALLOC(CknnBox, npanels),
						 CKNN_ALLOC(float, npanels),
						 cknn_host_alloc(nslots, sizeof(float) * (ndims + 1)),
						 cknn_host_alloc(CKNN_BOX_ROWS, sizeof(float) * (ndims + 1))};
	for (int i = 0; i < nqueries; i++)
		items[i].item = i;
	sort_into_panels(queries, items, nqueries);
	for (int i = 0; i < nqueries; i++)
		order[i] = items[i].item;
	for (int panel = 0; panel < npanels; panel++)
	{
		int first = panel * CKNN_PANEL;

		boxes->boxes[panel].ndims = ndims;
		boxes->errors[panel] = enclose(&boxes->boxes[panel], queries, order + first,
									   CKNN_MIN(nqueries - first, CKNN_PANEL));
	}
}

void
cknn_boxes_begin_rows(CknnBoxes *boxes, int nrows)
{
	boxes->nrows = nrows;
	boxes->stride = CKNN_DIVIDE_UP(nrows, CKNN_BOX_ROWS);
}

static void
set_point(float *blocks, size_t ndims, int slot, const CknnBoxPoint *point)
{
	size_t lane = slot % CKNN_BOX_POINTS;
	float *block = blocks + (slot - lane) * (ndims + 1);

	if (lane == 0)
		memset(block, 0, sizeof(float) * CKNN_BOX_POINTS * (ndims + 1));
	for (size_t j = 0; j < ndims; j++)
		block[j * CKNN_BOX_POINTS + lane] = point->values[j];
	block[ndims * CKNN_BOX_POINTS + lane] = point->error;
}

void
cknn_boxes_set_row(CknnBoxes *boxes, int row, const CknnBoxPoint *point)
{
	CKNN_ASSERT(row < boxes->nrows);
	set_point(boxes->blocks, boxes->ndims, row, point);
	if (row % boxes->stride == 0)
		set_point(boxes->sample, boxes->ndims, row / boxes->stride, point);
}

static void
measure(const CknnBoxes *boxes, int panel, const float *blocks, int count, bool is_gap,
		float *out)
{
	CKNN_ASSERT(count <= CKNN_BOX_ROWS);
	boxes->routines->measure_box(&boxes->boxes[panel], blocks,
								 CKNN_DIVIDE_UP(count, CKNN_BOX_POINTS), is_gap, out);
}

float
cknn_boxes_ball(const CknnBoxes *boxes, int panel, int count)
{
	int nsampled = (boxes->nrows - 1) / boxes->stride + 1;
	_Alignas(CKNN_CACHE_LINE) float measures[CKNN_BOX_ROWS];

	measure(boxes, panel, boxes->sample, nsampled, false, measures);
	return cknn_bound_of_rank(boxes->routines, measures, nsampled,
							  count / boxes->stride + 1);
}

static int
list_rows(const CknnBoxes *boxes, int panel, bool is_gap, float limit, int first,
		  int *rows)
{
	int nrows = CKNN_MIN(boxes->nrows - first, CKNN_BOX_ROWS);
	_Alignas(CKNN_CACHE_LINE) float measures[CKNN_BOX_ROWS];
	int count;

	measure(boxes, panel, boxes->blocks + (size_t) first * (boxes->ndims + 1), nrows,
			is_gap, measures);
	count = cknn_list_within(boxes->routines, measures, nrows, limit, rows);
	for (int i = 0; i < count; i++)
		rows[i] += first;
	return count;
}

int
cknn_boxes_near(const CknnBoxes *boxes, int panel, float ball, int first, int *rows)
{
	return list_rows(boxes, panel, false, ball, first, rows);
}

int
cknn_boxes_within(const CknnBoxes *boxes, int panel, float radius, int first, int *rows)
{
	return list_rows(boxes, panel, true,
					 (radius + boxes->errors[panel]) * (float) TEST_FACTOR, first,
					 rows);
}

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

CknnBoxPoint
cknn_box_point_of(const CknnRotated *batch, int i)
{
	int ndims = CKNN_MIN(batch->rotation->ndims, CKNN_BOX_DIMS);
	float values[CKNN_BOX_DIMS];

	return cknn_box_point_make(cknn_rotated_prefix(batch, i, ndims, values), ndims);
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

void
cknn_boxes_sort(const CknnBoxPoint *queries, int count, int *order)
{
	CknnKeyed *items = CKNN_ALLOC(CknnKeyed, count);

	for (int i = 0; i < count; i++)
		items[i].item = i;
	sort_into_panels(queries, items, count);
	for (int i = 0; i < count; i++)
		order[i] = items[i].item;
}

CknnPanelBox
cknn_box_around(const CknnBoxPoint *queries, int count, int ndims)
{
	CknnBoxPoint low = queries[0];
	CknnBoxPoint high = low;
	CknnBox box = {ndims};

	for (const CknnBoxPoint *point = queries; point < queries + count; point++)
	{
		for (int j = 0; j < CKNN_BOX_DIMS; j++)
		{
			low.values[j] = CKNN_MIN(low.values[j], point->values[j]);
			high.values[j] = CKNN_MAX(high.values[j], point->values[j]);
		}
		high.error = CKNN_MAX(high.error, point->error);
	}
	for (int j = 0; j < CKNN_BOX_DIMS; j++)
	{
		double middle = box.middle[j] = (low.values[j] + high.values[j]) / 2;

		box.half[j] = (float) (fmax(high.values[j] - middle, middle - low.values[j]) *
							   (1 + 4 * CKNN_ROUNDOFF));
	}
	return (CknnPanelBox){box, high.error};
}

/* first is a multiple of CKNN_BOX_POINTS. */
static float *
block_of(const CknnBoxRows *rows, size_t first)
{
	return rows->blocks + first * (rows->ndims + 1);
}

void
cknn_boxes_set_row(const CknnBoxRows *rows, int row, const CknnBoxPoint *point)
{
	size_t ndims = rows->ndims;
	size_t lane = row % CKNN_BOX_POINTS;
	float *block = block_of(rows, row - lane);

	CKNN_ASSERT(row < rows->count);
	if (lane == 0)
		memset(block, 0, sizeof(float) * CKNN_BOX_POINTS * (ndims + 1));
	for (size_t j = 0; j < ndims; j++)
		block[j * CKNN_BOX_POINTS + lane] = point->values[j];
	block[ndims * CKNN_BOX_POINTS + lane] = point->error;
}

/* It judges by evenly spaced blocks of rows. */
float
cknn_box_ball(const CknnPanelBox *panel, const CknnBoxRows *rows, int count)
{
	int stride = CKNN_DIVIDE_UP(rows->count, CKNN_BOX_ROWS);
	_Alignas(CKNN_CACHE_LINE) float measures[CKNN_BOX_ROWS];
	int nsampled = 0;

	for (int first = 0; first < rows->count; first += stride * CKNN_BOX_POINTS)
	{
		rows->routines->measure_box(&panel->box, block_of(rows, first), 1, false,
									measures + nsampled);
		nsampled += CKNN_MIN(rows->count - first, CKNN_BOX_POINTS);
	}
	return cknn_bound_of_rank(rows->routines, measures, nsampled, count / stride + 1);
}

static int
list_rows(const CknnBox *box, const CknnBoxRows *rows, bool is_gap, float limit,
		  int first, int *passed)
{
	int nrows = CKNN_MIN(rows->count - first, CKNN_BOX_ROWS);
	_Alignas(CKNN_CACHE_LINE) float measures[CKNN_BOX_ROWS];
	int count;

	rows->routines->measure_box(box, block_of(rows, first),
								CKNN_DIVIDE_UP(nrows, CKNN_BOX_POINTS), is_gap,
								measures);
	count = cknn_list_within(rows->routines, measures, nrows, limit, passed);
	for (int i = 0; i < count; i++)
		passed[i] += first;
	return count;
}

int
cknn_box_near(const CknnPanelBox *panel, const CknnBoxRows *rows, float ball, int first,
			  int *passed)
{
	return list_rows(&panel->box, rows, false, ball, first, passed);
}

int
cknn_box_within(const CknnPanelBox *panel, const CknnBoxRows *rows, float radius,
				int first, int *passed)
{
	return list_rows(&panel->box, rows, true,
					 (radius + panel->error) * (float) TEST_FACTOR, first, passed);
}

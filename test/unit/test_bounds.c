/*
 * test_bounds.c
 *		Prefixes and boxes skip no pair that could be a hit, whatever the data.
 */
#include "unit.h"

#include "knn/boxes.h"
#include "knn/flat.h"
#include "knn/prefix.h"
#include "shapes.h"

#define NFACTORS 3

/* A scan's answers are compared with the portable kernel's for one query in so many. */
#define CHECKED_ONE_IN 13

typedef enum Spectrum
{
	STEEP,
	DEFICIENT, /* of rank NFACTORS */
	DRIFTING,  /* the rows have other components than the queries */
	NSPECTRA,
} Spectrum;

typedef struct Data
{
	CknnSpace space;
	int nqueries;
	int nrows;
	float *vectors; /* the queries, then the rows */
} Data;

static float *
vector(const Data *data, int index)
{
	return data->vectors + (size_t) index * data->space.ndims;
}

static void
generate(Data *data, Shape shape, Spectrum spectrum)
{
	int ndims = data->space.ndims;
	const float *loadings = unit_random_floats((size_t) 2 * NFACTORS * ndims);

	data->vectors = CKNN_ALLOC(float, (size_t) (data->nqueries + data->nrows) * ndims);
	for (int i = 0; i < data->nqueries + data->nrows; i++)
	{
		const float *own = loadings;
		double factors[NFACTORS] = {unit_random(), unit_random() / 2,
									unit_random() / 4};

		if (spectrum == DRIFTING && i >= data->nqueries + data->nrows / 2)
			own += (size_t) NFACTORS * ndims;
		for (int j = 0; j < ndims; j++)
		{
			double x = spectrum == DEFICIENT ? 0 : unit_random() / 50;

			for (int f = 0; f < NFACTORS; f++)
				x += factors[f] * own[j * NFACTORS + f] / 1.8;
			vector(data, i)[j] = (float) shape(x, i, j);
		}
	}
}

static CknnCopy
make_prefix(const CknnFrame *frame, CknnRotation *rotation, const float *vector,
			int ndims)
{
	CknnRotated *batch = cknn_rotated_create(rotation->ndims);

	cknn_rotated_fill(batch, frame, rotation, vector, (int[]){0}, 1);
	return cknn_rotated_prefix(batch, 0, ndims, CKNN_ALLOC(float, ndims));
}

static float
scaled_distance(const CknnFrame *frame, const Data *data, int query, int row)
{
	return cknn_frame_scale(frame, cknn_distance(&data->space, vector(data, query),
												 vector(data, data->nqueries + row)));
}

/* Each query's radius is exactly its distance from the row. */
static void
check_prefixes(const Data *data, const CknnFrame *frame, CknnRotation *rotation)
{
	int ndims = rotation->ncomponents + 1;
	CknnQuantized panel;
	CknnQuantized rows;

	cknn_quantized_init(&panel, frame, CKNN_QUANTIZED_PANELS, ndims, CKNN_PANEL);
	cknn_quantized_init(&rows, frame, CKNN_QUANTIZED_CODES, ndims, 1);
	for (int i = 0; i < CKNN_PANEL; i++)
		cknn_quantized_store(&panel, i,
							 make_prefix(frame, rotation, vector(data, i), ndims));
	for (int row = 0; row < data->nrows; row++)
	{
		float dots[CKNN_PANEL];
		uint64_t kept;

		cknn_quantized_store(
			&rows, 0,
			make_prefix(frame, rotation, vector(data, data->nqueries + row), ndims));
		for (int i = 0; i < CKNN_PANEL; i++)
			cknn_quantized_set_radius(&panel, i, scaled_distance(frame, data, i, row));
		data->space.kernel.routines->filter_codes(&panel.set, &rows.set, (int[]){0}, 1,
												  rows.nruns, &kept, dots);
		assert_true(kept == UINT64_MAX);
	}
}

static bool
is_within(const CknnRoutines *routines, const CknnPanelBox *box,
		  const CknnBoxPoint *point, float radius)
{
	float block[CKNN_BOX_POINTS * (CKNN_BOX_DIMS + 1)];
	CknnBoxRows rows = {routines, CKNN_BOX_DIMS, 1, block};
	int listed[CKNN_BOX_ROWS];

	cknn_boxes_set_row(&rows, 0, point);
	return cknn_box_within(box, &rows, radius, 0, listed) == 1;
}

/* A box around one query is the tightest, and its points are not rounded to codes. */
static void
check_boxes(const Data *data, const CknnFrame *frame, CknnRotation *rotation)
{
	CknnBoxPoint *points = CKNN_ALLOC(CknnBoxPoint, data->nqueries + data->nrows);

	for (int i = 0; i < data->nqueries + data->nrows; i++)
		points[i] = cknn_box_point_make(
			make_prefix(frame, rotation, vector(data, i), CKNN_BOX_DIMS),
			CKNN_BOX_DIMS);
	for (int count = 1; count <= CKNN_PANEL; count *= 4)
	{
		CknnPanelBox box = cknn_box_around(points, count, CKNN_BOX_DIMS);

		for (int row = 0; row < data->nrows; row++)
		{
			float radius = INFINITY;

			for (int query = 0; query < count; query++)
				radius = fminf(radius, scaled_distance(frame, data, query, row));
			assert_true(is_within(data->space.kernel.routines, &box,
								  &points[data->nqueries + row], radius));
		}
	}
}

/* Returns how many kernels found components. */
static int
check_bounds(Data *data, int ncomponents)
{
	CknnKernel kernels[MAX_KERNELS];
	int nfitted = 0;

	for (int i = unit_kernels(kernels) - 1; i >= 0; i--)
	{
		CknnRotation rotation;
		CknnFrame frame;

		data->space.kernel = kernels[i];
		cknn_frame_init(&frame, &data->space, data->vectors, data->nqueries);
		if (!cknn_rotation_fit(&rotation, &frame, data->vectors, data->nqueries,
							   ncomponents))
			continue;
		nfitted++;
		check_boxes(data, &frame, &rotation);
		if (kernels[i].filter == CKNN_FILTER_INT8)
			check_prefixes(data, &frame, &rotation);
	}
	return nfitted;
}

static void
bounds_keep_pairs_at_the_radius(void **state)
{
	for (int i = 0; i < lengthof(hard_shapes) * NSPECTRA * 2;
		 i += unit_is_reduced ? 11 : 1)
	{
		Data data = {{.metric = i % 2 == 0 ? CKNN_METRIC_EUCLIDEAN : CKNN_METRIC_COSINE,
					  .ndims = i % 5 == 0 ? 70 : 33},
					 CKNN_PANEL,
					 40};

		generate(&data, hard_shapes[i / 2 / NSPECTRA], i / 2 % NSPECTRA);
		assert_true(check_bounds(&data, data.space.ndims > 64 ? 63 : 31) > 0);
	}
}

/* Each copy is off its true point by all of its error, and away from the other. */
static void
boxes_allow_for_both_errors(void **state)
{
	CknnKernel kernels[MAX_KERNELS];

	for (int i = unit_kernels(kernels) * 200 - 1; i >= 0; i--)
	{
		float *values = unit_random_floats((size_t) 2 * CKNN_BOX_DIMS);
		double errors[2] = {i % 2 * 0.25, i % 3 * 0.125};
		const CknnRoutines *routines = kernels[i / 200].routines;
		double radius =
			sqrt(routines->l2sq(values, values + CKNN_BOX_DIMS, CKNN_BOX_DIMS)) -
			errors[0] - errors[1];
		CknnBoxPoint query =
			cknn_box_point_make((CknnCopy){values, 0, errors[0]}, CKNN_BOX_DIMS);
		CknnBoxPoint row = cknn_box_point_make(
			(CknnCopy){values + CKNN_BOX_DIMS, 0, errors[1]}, CKNN_BOX_DIMS);
		CknnPanelBox box = cknn_box_around(&query, 1, CKNN_BOX_DIMS);

		assert_true(is_within(routines, &box, &row, (float) radius));
		assert_false(is_within(routines, &box, &row, (float) (radius * 0.999)));
	}
}

static int
compare_rows(const CknnRowMethods *self, const CknnRow *a, const CknnRow *b)
{
	return (a > b) - (a < b);
}

static void
discard_row(CknnRowMethods *self, CknnRow *row)
{
}

static CknnRow *
make_row(void *row, int number)
{
	((CknnRow *) row)->nrefs++;
	return row;
}

/* The last rows go through a second scan, as those of another partition would. */
static int64_t
scan(const Data *data, const float *queries, CknnTopK *topk, CknnRow *rows)
{
	int ends[] = {0, data->nrows * 5 / 8, data->nrows};
	int64_t nexact = 0;

	for (int part = 0; part < 2; part++)
	{
		CknnFlatScan *scan =
			cknn_flat_begin_plain(&data->space, queries, topk, 16 << 20);

		for (int i = ends[part]; i < ends[part + 1]; i++)
			cknn_flat_add(scan, 0, vector(data, data->nqueries + i), NULL, make_row,
						  &rows[i]);
		cknn_flat_flush(scan);
		nexact += cknn_flat_nexact(scan);
	}
	return nexact;
}

/* Returns the share of pairs that were measured. */
static double
check_scan(Data *data, int k, CknnKernel kernel)
{
	static CknnRowMethods methods = {compare_rows, discard_row};
	CknnRow *rows = CKNN_ALLOC_ZERO(CknnRow, data->nrows);
	CknnTopK found;
	int64_t nexact;

	data->space.kernel = kernel;
	cknn_topk_init(&found, &methods, data->nqueries, k, INFINITY);
	nexact = scan(data, data->vectors, &found, rows);
	cknn_kernel_choose(CKNN_KERNEL_PORTABLE, &data->space.kernel);
	for (int query = 0; query < data->nqueries; query += CHECKED_ONE_IN)
	{
		CknnTopK expected;

		cknn_topk_init(&expected, &methods, 1, k, INFINITY);
		scan(data, vector(data, query), &expected, rows);
		assert_int_equal(found.heaps[query].count, k);
		assert_memory_equal(cknn_topk_rank(&found, query), cknn_topk_rank(&expected, 0),
							sizeof(CknnHit) * k);
	}
	return (double) nexact / data->nqueries / data->nrows;
}

typedef struct Trial
{
	Data data;
	Shape shape;
	int turn; /* chooses the rest */
	double share;
} Trial;

static void
try_scan(void *arg)
{
	const int ks[] = {1, 5, 60, 300, 12};
	Trial *trial = arg;
	CknnKernel kernels[MAX_KERNELS];
	int nfiltering = unit_kernels(kernels) - 1;

	trial->data.space.metric =
		trial->turn % 4 == 3 ? CKNN_METRIC_COSINE : CKNN_METRIC_EUCLIDEAN;
	generate(&trial->data, trial->shape, trial->turn % NSPECTRA);
	trial->share = check_scan(&trial->data, ks[trial->turn % lengthof(ks)],
							  kernels[nfiltering - trial->turn / 2 % nfiltering]);
}

/*
 * These are enough pairs for boxes around the vectors, around prefixes, and for
 * prefixes.
 */
static const Data sizes[] = {
	{{.ndims = 9}, 300, 2000},
	{{.ndims = 20}, 600, 8000},
	{{.ndims = 97}, 600, 16000},
	{{.ndims = 321}, 2000, 10000},
};

static void
pruned_scans_of_any_data(void **state)
{
	for (int i = 0; i < lengthof(hard_shapes); i += unit_is_reduced ? 5 : 1)
	{
		cknn_host_with_scratch(try_scan, &(Trial){sizes[0], hard_shapes[i], i});
		if (!unit_is_reduced)
			cknn_host_with_scratch(
				try_scan,
				&(Trial){sizes[hard_shapes[i] == identical ? 1 : 2 - i % 3 / 2],
						 hard_shapes[i], i + 1});
	}
}

static void
pruned_scans_measure_few_pairs(void **state)
{
	for (int i = 0; i < (unit_is_reduced ? 1 : lengthof(sizes)); i++)
	{
		Trial trial = {sizes[i], plain, 6 * (i % 2)};

		cknn_host_with_scratch(try_scan, &trial);
		assert_true(trial.share < 0.02);
	}
}

int
test_bounds(void)
{
	const struct CMUnitTest tests[] = {
		UNIT_TEST(bounds_keep_pairs_at_the_radius),
		UNIT_TEST(boxes_allow_for_both_errors),
		UNIT_TEST(pruned_scans_of_any_data),
		UNIT_TEST(pruned_scans_measure_few_pairs),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

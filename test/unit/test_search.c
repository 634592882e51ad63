/*
 * test_search.c
 *		Every kernel's search finds what sorting all the reference distances finds.
 */
#include "unit.h"

#include <math.h>
#include <stdlib.h>

#include "knn/flat.h"
#include "quantize/store.h"
#include "shapes.h"

#define REDUCED_QUERIES 9

typedef struct Problem
{
	Shape shape;
	int ndims;
	int nrows;
	int nqueries;
	int k;
	CknnMetric metric;
	double power;
	int radius_rank; /* if not 0, the first query's distance of this rank is
						max_distance */
	bool is_split;

	float *vectors; /* the rows, then the queries */
	CknnHit *expected;
	CknnRow *rows; /* their order in memory stands for their ids */
} Problem;

static int nlive_rows;

static int
compare_rows(const CknnRowMethods *self, const CknnRow *a, const CknnRow *b)
{
	return (a > b) - (a < b);
}

static void
discard_row(CknnRowMethods *self, CknnRow *row)
{
	nlive_rows--;
}

static CknnRowMethods methods = {compare_rows, discard_row};

static CknnRow *
make_row(void *row, int number)
{
	nlive_rows++;
	((CknnRow *) row)->nrefs = 1;
	return row;
}

static int
by_rank(const void *left, const void *right)
{
	const CknnHit *a = left;
	const CknnHit *b = right;

	if (a->distance != b->distance)
		return a->distance < b->distance ? -1 : 1;
	return compare_rows(NULL, a->row, b->row);
}

static const float *
vector(const Problem *problem, int index)
{
	return problem->vectors + (size_t) index * problem->ndims;
}

static void
pose(Problem *problem)
{
	int nvectors = problem->nrows + problem->nqueries;
	CknnSpace space = {
		.metric = problem->metric, .power = problem->power, .ndims = problem->ndims};
	float *value = problem->vectors =
		CKNN_ALLOC(float, (size_t) nvectors * problem->ndims);

	for (int i = 0; i < nvectors; i++)
		for (int j = 0; j < problem->ndims; j++)
			*value++ = (float) problem->shape(unit_random(), i, j);

	cknn_kernel_choose(CKNN_KERNEL_PORTABLE, &space.kernel);
	problem->rows = CKNN_ALLOC(CknnRow, problem->nrows);
	problem->expected =
		CKNN_ALLOC(CknnHit, (size_t) problem->nqueries * problem->nrows);
	for (int query = 0; query < problem->nqueries; query++)
	{
		CknnHit *hits = problem->expected + (size_t) query * problem->nrows;

		for (int i = 0; i < problem->nrows; i++)
			hits[i] =
				(CknnHit){cknn_distance(&space, vector(problem, problem->nrows + query),
										vector(problem, i)),
						  &problem->rows[i]};
		qsort(hits, problem->nrows, sizeof(CknnHit), by_rank);
	}
}

static double
max_distance(const Problem *problem)
{
	return problem->radius_rank > 0 ? problem->expected[problem->radius_rank].distance
									: INFINITY;
}

/* Also lets go of the hits. */
static void
check_hits(const Problem *problem, int query, CknnTopK *topk, int point)
{
	const CknnHit *expected = problem->expected + (size_t) query * problem->nrows;
	CknnHit *hits = cknn_topk_rank(topk, point);
	int count = CKNN_MIN(problem->k, problem->nrows);

	while (count > CKNN_MIN_HITS &&
		   expected[count - 1].distance > max_distance(problem))
		count--;
	assert_int_equal(topk->heaps[point].count, count);
	assert_memory_equal(hits, expected, sizeof(CknnHit) * count);
	for (int i = 0; i < count; i++)
		cknn_row_release(&methods, hits[i].row);
}

/*
 * Rows arrive in falling order of id, so each tie must displace an earlier row.  If the
 * problem is split, the last third goes through a second scan, as the rows of another
 * partition would.
 */
static int64_t
check_scan(const Problem *problem, const CknnSpace *space)
{
	int ends[] = {problem->nrows, problem->is_split ? problem->nrows / 3 : 0, 0};
	int64_t nexact = 0;
	CknnTopK topk;

	cknn_topk_init(&topk, &methods, problem->nqueries, problem->k,
				   max_distance(problem));
	for (int part = 0; part < 1 + problem->is_split; part++)
	{
		CknnFlatScan *scan = cknn_flat_begin_plain(
			space, vector(problem, problem->nrows), &topk, 16 << 20);

		for (int i = ends[part] - 1; i >= ends[part + 1]; i--)
			cknn_flat_add(scan, 0, vector(problem, i), NULL, make_row,
						  &problem->rows[i]);
		cknn_flat_flush(scan);
		nexact += cknn_flat_nexact(scan);
	}
	for (int query = 0; query < problem->nqueries; query++)
		check_hits(problem, query, &topk, query);
	assert_int_equal(nlive_rows, 0);
	return nexact;
}

static CknnStore *
fill_store(const Problem *problem, const CknnSpace *space)
{
	CknnStore *store = cknn_store_create(space);

	for (int i = problem->nrows - 1; i >= 0; i--)
		cknn_store_add(store, vector(problem, i), make_row(&problem->rows[i], 0));
	cknn_store_finish(store);
	return store;
}

static int64_t
check_store(const Problem *problem, CknnStore *store)
{
	int64_t nexact = 0;

	for (int query = 0; query < problem->nqueries; query++)
	{
		CknnTopK topk;

		cknn_topk_init(&topk, &methods, 1, problem->k, max_distance(problem));
		nexact += cknn_store_search(
			store, &(CknnStoreQuery){vector(problem, problem->nrows + query)}, &topk);
		check_hits(problem, query, &topk, 0);
	}
	assert_int_equal(nlive_rows, problem->nrows);
	return nexact;
}

/* The largest share of pairs that any kernel's filter let through */
typedef struct Shares
{
	double scan;
	double store;
} Shares;

static Shares
check(Problem problem)
{
	CknnKernel kernels[MAX_KERNELS];
	Shares most = {0};
	double npairs;

	if (unit_is_reduced)
		problem.nqueries = CKNN_MIN(problem.nqueries, REDUCED_QUERIES);
	npairs = (double) CKNN_MAX(problem.nrows, 1) * problem.nqueries;
	pose(&problem);
	for (int i = unit_kernels(kernels) - 1; i >= 0; i--)
	{
		CknnSpace space = {.kernel = kernels[i],
						   .metric = problem.metric,
						   .power = problem.power,
						   .ndims = problem.ndims};
		double scan = (double) check_scan(&problem, &space) / npairs;
		double store =
			(double) check_store(&problem, fill_store(&problem, &space)) / npairs;

		nlive_rows = 0;
		if (kernels[i].filter != CKNN_FILTER_NONE)
			most.scan = fmax(most.scan, scan);
		if (kernels[i].filter == CKNN_FILTER_INT8)
			most.store = fmax(most.store, store);
	}
	return most;
}

/*
 * Searches a store before and after clustering it.  Returns the largest share of pairs
 * that were measured after.
 */
static double
check_clustered(Problem problem)
{
	CknnKernel kernels[MAX_KERNELS];
	double most = 0;

	pose(&problem);
	for (int i = unit_kernels(kernels) - 1; i >= 0; i--)
	{
		CknnSpace space = {
			.kernel = kernels[i], .metric = problem.metric, .ndims = problem.ndims};
		CknnStore *store;

		if (kernels[i].filter == CKNN_FILTER_NONE)
			continue;
		store = fill_store(&problem, &space);
		check_store(&problem, store);
		cknn_store_cluster(store);
		most = fmax(most, (double) check_store(&problem, store));
		nlive_rows = 0;
	}
	return most / problem.nrows / problem.nqueries;
}

/* clang-format off */
SHAPE(extreme_codes, x < -0.98 ? vector % 2 : 1 - vector % 2)
SHAPE(one_huge_flag, feature == 0 ? 200 * (vector % 2) : x)
SHAPE(approaching, vector < 5000 ? vector : x)
/* clang-format on */

static void
any_dimensions(void **state)
{
	for (int ndims = 1; ndims != 0; ndims = unit_next_ndims(ndims))
	{
		bool is_wide = ndims > 1000;

		check((Problem){plain, ndims, is_wide ? 70 : 150, is_wide ? 9 : 70, 3});
		check((Problem){extreme_codes, ndims, 70, 9, 3});
	}
}

static void
any_counts(void **state)
{
	const int counts[] = {1, 3, 4, 17, 63, 64, 65, 257, 800};

	for (int i = 0; i < lengthof(counts); i++)
	{
		check((Problem){plain, 7, counts[i] - 1, 20, 5});
		check((Problem){plain, 7, 500, counts[i], 5});
		check((Problem){plain, 7, 500, 20, counts[i]});
	}
}

static void
any_data(void **state)
{
	for (int i = 0; i < lengthof(hard_shapes); i++)
	{
		check((Problem){hard_shapes[i], 2, 2000, 70, 4});
		check((Problem){hard_shapes[i], 33, 2000, 70, 4});
	}
}

static void
any_data_by_cosine(void **state)
{
	const int ndims[] = {1, 2, 33, 130};

	for (int i = 0; i < lengthof(hard_shapes); i++)
		for (int j = 0; j < lengthof(ndims); j++)
			check((Problem){hard_shapes[i], ndims[j], 600, 70, 4, CKNN_METRIC_COSINE});
}

static void
any_data_by_the_other_metrics(void **state)
{
	for (int i = 0; i < lengthof(hard_shapes); i++)
	{
		check((Problem){hard_shapes[i], 19, 200, 9, 4, CKNN_METRIC_MANHATTAN});
		check((Problem){hard_shapes[i], 19, 200, 9, 4, CKNN_METRIC_CHEBYSHEV});
		check((Problem){hard_shapes[i], 19, 200, 9, 4, CKNN_METRIC_MINKOWSKI, 3});
		check((Problem){hard_shapes[i], 2, 200, 9, 4, CKNN_METRIC_MINKOWSKI, 1.5});
		check((Problem){hard_shapes[i], 2, 200, 9, 4, CKNN_METRIC_MINKOWSKI,
						CKNN_MAX_POWER});
	}
}

static void
any_data_in_a_tree(void **state)
{
	const CknnMetric metrics[] = {CKNN_METRIC_EUCLIDEAN, CKNN_METRIC_MANHATTAN,
								  CKNN_METRIC_CHEBYSHEV, CKNN_METRIC_MINKOWSKI};

	for (int i = 0; i < lengthof(hard_shapes); i++)
	{
		check((Problem){hard_shapes[i], 2, 300, 256, 4});
		check((Problem){hard_shapes[i], 1 + i % 4, 33 + i, 256, 1 + 3 * i,
						metrics[i / 3], 3, .is_split = true});
	}
	assert_true(unit_is_reduced ||
				check((Problem){plain, 2, 2000, 256, 3}).scan < 0.01);
}

/*
 * From no row within the radius to more than k, in a tree, filtered, pruned, and
 * alone
 */
static void
any_radius(void **state)
{
	const int ks[] = {2, 5, 40, 100000};

	for (int i = 0; i < 2 * lengthof(ks); i++)
	{
		Shape shape = i < lengthof(ks) ? plain : grid;
		int k = ks[i % lengthof(ks)];
		int rank = 1 + i * i * i;

		check((Problem){shape, 3, 500, 256, k, .radius_rank = rank});
		check(
			(Problem){shape, 20, 500, 70, k, CKNN_METRIC_COSINE, .radius_rank = rank});
		check((Problem){shape, 6, 1100, 256, k, .radius_rank = rank});
		check((Problem){shape, 6, 500, 2, k, .radius_rank = rank, .is_split = true});
	}
}

static void
filters_discard_most_pairs_by_cosine(void **state)
{
	const Shape shapes[] = {plain, huge, tiny};

	for (int i = 0; i < lengthof(shapes); i++)
	{
		Shares kept = check((Problem){shapes[i], 16, 5000, 70, 3, CKNN_METRIC_COSINE});

		assert_true(kept.scan < 0.03 && kept.store < 0.03);
	}
}

static void
filters_discard_most_pairs(void **state)
{
	const Shape shapes[] = {plain, far_from_origin, huge, tiny};

	for (int i = 0; i < lengthof(shapes); i++)
	{
		Shares kept = check((Problem){shapes[i], 16, 5000, 70, 3});

		assert_true(kept.scan < 0.03 && kept.store < 0.03);
	}
}

/* One feature takes all the codes' range, and the others all the distance. */
static void
coarse_codes_fall_back_to_blas(void **state)
{
	/* It takes many queries to notice. */
	if (unit_is_reduced)
		skip();
	assert_true(check((Problem){one_huge_flag, 16, 5000, 640, 3}).scan < 0.05);
}

/* Each row is nearer to every query than the row before it. */
static void
sorted_rows_are_still_filtered(void **state)
{
	assert_true(check((Problem){approaching, 4, 5000, 70, 3}).scan < 0.1);
}

static void
any_data_in_clusters(void **state)
{
	for (int i = 0; i < lengthof(hard_shapes); i += unit_is_reduced ? 3 : 1)
	{
		check_clustered((Problem){hard_shapes[i], 2, 1100, 128, 4});
		check_clustered((Problem){hard_shapes[i], 2, 1100, 128, 4, CKNN_METRIC_COSINE});
	}
}

static void
any_counts_in_clusters(void **state)
{
	check_clustered((Problem){plain, 33, 511, 128, 1});
	check_clustered((Problem){plain, 33, 512, 128, 1});
	check_clustered((Problem){plain, 1, 769, 128, 400});
	check_clustered((Problem){plain, 3, 513, 128, 514, CKNN_METRIC_COSINE});
}

/* The BLAS kernel has no other filter in a store. */
static void
clusters_rule_out_most_rows(void **state)
{
	assert_true(check_clustered((Problem){plain, 2, 4000, 128, 3}) < 0.2);
	assert_true(check_clustered((Problem){plain, 3, 4000, 128, 3, CKNN_METRIC_COSINE}) <
				0.2);
}

#define NCONDITIONS 2
#define NRANKS 200
#define MOST_RANGES 3

/* Random conditions, and each row's ranks */
typedef struct Conditions
{
	CknnRankRanges ranges[NCONDITIONS];
	int32_t (*ranks)[NCONDITIONS];
	const Problem *problem;
	int query; /* for admits_row() */
} Conditions;

static int
random_below(int end)
{
	return (int) (fabs(unit_random()) * 1e6) % end;
}

/* The first condition's windows rise with the query.  The second's may be empty. */
static Conditions
make_conditions(const Problem *problem, int width)
{
	Conditions made = {.ranks = cknn_host_alloc(problem->nrows, sizeof(*made.ranks)),
					   .problem = problem};

	for (int c = 0; c < NCONDITIONS; c++)
	{
		CknnRankRanges *out = &made.ranges[c];
		int count = 0;

		*out = (CknnRankRanges){
			CKNN_ALLOC_ZERO(int, problem->nqueries + 1),
			CKNN_ALLOC(CknnRankRange, (size_t) problem->nqueries * MOST_RANGES)};
		for (int query = 0; query < problem->nqueries; query++)
		{
			int32_t end = c == 0 ? query * NRANKS / problem->nqueries : 0;

			for (int left = c == 0 ? 1 : random_below(MOST_RANGES + 1); left > 0;
				 left--)
			{
				int32_t low = end + random_below(3);

				end = low + random_below(c == 0 ? width : NRANKS);
				out->ranges[count++] = (CknnRankRange){low, end};
			}
			out->starts[query + 1] = count;
		}
		for (int row = 0; row < problem->nrows; row++)
			made.ranks[row][c] = random_below(NRANKS);
	}
	return made;
}

static bool
admits_row(const CknnRow *row, void *arg)
{
	const Conditions *conditions = arg;
	const int32_t *ranks = conditions->ranks[row - conditions->problem->rows];
	int nmet = 0;

	for (int c = 0; c < NCONDITIONS; c++)
	{
		const CknnRankRanges *in = &conditions->ranges[c];

		for (int i = in->starts[conditions->query];
			 i < in->starts[conditions->query + 1]; i++)
			nmet += ranks[c] >= in->ranges[i].low && ranks[c] < in->ranges[i].end;
	}
	return nmet == NCONDITIONS;
}

/* Also lets go of the hits. */
static void
check_admitted_hits(Conditions *conditions, CknnTopK *topk, int point)
{
	const Problem *problem = conditions->problem;
	const CknnHit *all =
		problem->expected + (size_t) conditions->query * problem->nrows;
	CknnHit *hits = cknn_topk_rank(topk, point);
	int count = 0;

	for (int i = 0; i < problem->nrows && count < problem->k; i++)
		if (admits_row(all[i].row, conditions))
		{
			assert_true(count < topk->heaps[point].count);
			assert_memory_equal(&hits[count], &all[i], sizeof(CknnHit));
			cknn_row_release(&methods, hits[count++].row);
		}
	assert_int_equal(topk->heaps[point].count, count);
}

static void
check_gated(Conditions *conditions, const CknnSpace *space, size_t buffer_nbytes)
{
	const Problem *problem = conditions->problem;
	CknnStore *store;
	CknnTopK topk;
	CknnFlatScan *scan;

	cknn_topk_init(&topk, &methods, problem->nqueries, problem->k, INFINITY);
	scan = cknn_flat_begin(&(CknnQuerySet){*space, vector(problem, problem->nrows), 1,
										   &problem->nqueries, NCONDITIONS,
										   conditions->ranges, &topk},
						   buffer_nbytes);
	for (int i = problem->nrows - 1; i >= 0; i--)
		cknn_flat_add(scan, 0, vector(problem, i), conditions->ranks[i], make_row,
					  &problem->rows[i]);
	cknn_flat_flush(scan);
	for (conditions->query = 0; conditions->query < problem->nqueries;
		 conditions->query++)
		check_admitted_hits(conditions, &topk, conditions->query);
	assert_int_equal(nlive_rows, 0);

	store = fill_store(problem, space);
	cknn_store_cluster(store);
	for (conditions->query = 0; conditions->query < problem->nqueries;
		 conditions->query += 7)
	{
		CknnStoreQuery query = {vector(problem, problem->nrows + conditions->query),
								admits_row, conditions};

		cknn_topk_init(&topk, &methods, 1, problem->k, INFINITY);
		cknn_store_search(store, &query, &topk);
		check_admitted_hits(conditions, &topk, 0);
	}
	nlive_rows = 0;
}

static void
only_admitted_rows_are_hits(void **state)
{
	const int nqueries[] = {1, 5, unit_is_reduced ? 65 : 330};
	CknnKernel kernels[MAX_KERNELS];

	for (int n = 0; n < 3; n++)
	{
		Problem problem = {plain, 9, 901, nqueries[n], 3};

		pose(&problem);
		for (int width = 4; width < 2 * NRANKS; width *= 8)
		{
			Conditions conditions = make_conditions(&problem, width);

			for (int i = unit_kernels(kernels) - 1; i >= 0; i--)
			{
				CknnSpace space = {.kernel = kernels[i], .ndims = problem.ndims};

				check_gated(&conditions, &space, 16 << 20);
				check_gated(&conditions, &space, 40 << 10);
			}
		}
	}
}

#define NPROCESSES 3
#define NPARTS 4

/* One of several that share chunks.  They take turns here, in place of a barrier. */
typedef struct Process
{
	CknnChunks *chunks;
	CknnTopK topk;
	const Problem *problem;
	CknnRow *rows;		/* its own copies */
	const int *loaded;	/* the problem's row, for each of the chunk's */
	const int *part_of; /* each query */
	int nfinished;
} Process;

static CknnRow *
make_loaded_row(void *arg, int number)
{
	Process *process = arg;
	CknnRow *row = &process->rows[process->loaded[number]];

	nlive_rows += row->nrefs++ == 0;
	return row;
}

/* Parts have runs of rows, so that some get none in the first chunk. */
static int
part_of_row(const Problem *problem, int row)
{
	return row < problem->nrows / 2 ? row % 2 : row % NPARTS;
}

static void
check_team(void *arg, const int *queries, int count, bool is_final)
{
	Process *process = arg;
	const Problem *problem = process->problem;

	for (const int *query = queries; is_final && query < queries + count; query++)
	{
		const CknnHit *all = problem->expected + (size_t) *query * problem->nrows;
		const CknnHit *hits = cknn_topk_rank(&process->topk, *query);
		int nchecked = 0;

		assert_int_equal(process->topk.heaps[*query].count, problem->k);
		for (; nchecked < problem->k; all++)
			if (part_of_row(problem, (int) (all->row - problem->rows)) ==
				process->part_of[*query])
			{
				assert_same_bits(hits[nchecked].distance, all->distance);
				assert_int_equal(hits[nchecked].row - process->rows,
								 all->row - problem->rows);
				cknn_row_release(&methods, hits[nchecked++].row);
			}
		process->nfinished++;
	}
}

/* The last process joins only at the second chunk. */
static void
check_shared(const Problem *problem, CknnKernel kernel, const int *counts,
			 size_t nbytes)
{
	CknnQuerySet queries = {{kernel, problem->metric, 0, problem->ndims},
							vector(problem, problem->nrows),
							NPARTS,
							counts};
	int *part_of = CKNN_ALLOC(int, problem->nqueries);
	int *loaded = CKNN_ALLOC(int, problem->nrows + NPROCESSES * 64);
	Process processes[NPROCESSES];
	CknnChunkPlan plan;
	void *memory = NULL;
	int row = 0;

	for (int part = 0, query = 0; part < NPARTS; part++)
		for (int i = 0; i < counts[part]; i++)
			part_of[query++] = part;
	for (Process *process = processes; process < processes + NPROCESSES; process++)
	{
		*process = (Process){.problem = problem,
							 .rows = CKNN_ALLOC_ZERO(CknnRow, (size_t) problem->nrows),
							 loaded,
							 part_of};
		cknn_topk_init(queries.topk = &process->topk, &methods, problem->nqueries,
					   problem->k, INFINITY);
		plan = cknn_chunks_plan(&queries, NPROCESSES, 0, 0, nbytes);
		memory = memory != NULL
					 ? memory
					 : memset(cknn_host_alloc(1, plan.nbytes), 0x7F, plan.nbytes);
		process->chunks =
			cknn_chunks_open(&queries, plan, memory, process == processes,
							 (CknnChunkCaller){make_loaded_row, check_team, process});
	}
	for (int chunk = 0; row < problem->nrows; chunk++)
	{
		int npresent = chunk == 0 ? NPROCESSES - 1 : NPROCESSES;
		int number;

		while (row < problem->nrows &&
			   (number = cknn_chunks_add(processes[row % npresent].chunks, chunk,
										 part_of_row(problem, row),
										 vector(problem, row), NULL)) >= 0)
			loaded[number] = row++;
		if (row < problem->nrows)
			cknn_chunks_continue(processes->chunks);
		for (int step = CKNN_STEP_ARRANGE; step < CKNN_NSTEPS; step++)
			for (int i = 0; i < npresent; i++)
			{
				CknnChunks *chunks = processes[(i + step + chunk) % npresent].chunks;

				cknn_chunks_work(chunks, chunk, step, npresent);
			}
		assert_int_equal(cknn_chunks_are_done(processes->chunks),
						 row == problem->nrows);
	}
	assert_int_equal(processes[0].nfinished + processes[1].nfinished +
						 processes[2].nfinished,
					 problem->nqueries);
	assert_true(plan.capacity >= problem->nrows ||
				(processes[0].nfinished > 0 && processes[1].nfinished > 0));
	assert_int_equal(nlive_rows, 0);
}

/* The parts are pruned or have trees, are filtered, and are measured exactly. */
static void
processes_share_rows_and_divide_queries(void **state)
{
	const int counts[NPARTS] = {300, 2, 70, 260};
	CknnKernel kernels[MAX_KERNELS];

	for (int i = 0; i < (unit_is_reduced ? 1 : 4); i++)
	{
		Problem problem = {i % 2 == 0 ? plain : grid,
						   i < 2 ? 6 : 3,
						   5000,
						   632,
						   4,
						   i == 1 ? CKNN_METRIC_COSINE : CKNN_METRIC_EUCLIDEAN};

		pose(&problem);
		for (int k = unit_kernels(kernels) - 1; k >= 0; k--)
		{
			check_shared(&problem, kernels[k], counts, 40 << 10);
			check_shared(&problem, kernels[k], counts, 16 << 20);
		}
	}
}

int
test_search(void)
{
	const struct CMUnitTest tests[] = {
		UNIT_TEST(any_dimensions),
		UNIT_TEST(any_counts),
		UNIT_TEST(any_data),
		UNIT_TEST(any_data_by_cosine),
		UNIT_TEST(any_data_by_the_other_metrics),
		UNIT_TEST(any_data_in_a_tree),
		UNIT_TEST(any_radius),
		UNIT_TEST(filters_discard_most_pairs_by_cosine),
		UNIT_TEST(filters_discard_most_pairs),
		UNIT_TEST(coarse_codes_fall_back_to_blas),
		UNIT_TEST(sorted_rows_are_still_filtered),
		UNIT_TEST(any_data_in_clusters),
		UNIT_TEST(any_counts_in_clusters),
		UNIT_TEST(clusters_rule_out_most_rows),
		UNIT_TEST(only_admitted_rows_are_hits),
		UNIT_TEST(processes_share_rows_and_divide_queries),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

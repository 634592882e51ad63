/*
 * batches.c
 *		Drawing examples that are to predict each other.
 *
 * In a random batch, a row's nearest other is much farther than in the table, so only a
 * coarse distance is learned.  A local batch has the table's own density.  Its clusters
 * are the leaves of a random projection tree (Dasgupta and Freund, 2008), which is
 * built again when they are used up.
 *
 * Rows predict only those of their scope, so each scope's rows lie together.
 */
#include "learn/batches.h"

#include "kernel/elementary.h"
#include "kernel/host.h"
#include "learn/loops.h"

#define LEAF_ROWS 64

/* Bounds the points that a tree is built on. */
#define MAX_TREE_NUMBERS (8 * 1024 * 1024)

typedef struct Keyed
{
	float key;
	int position;
} Keyed;

struct CknnBatches
{
	const int *scopes;
	int count;
	uint64_t key;

	/* For random batches.  Those before next have been drawn. */
	CknnSubset order;
	int next;
	uint64_t scope_key;

	/* For local ones.  A position is that of a row and of its point. */
	int *rows;
	CknnRows points;
	float *direction;
	Keyed *tree; /* its leaves, one after another */
	int *leaves;
	int nleaves;
	int nleft; /* of the leaves */
	int *batch;
};

CknnBatches *
cknn_batches_begin(const CknnExamples *examples, CknnSubset subset, int count,
				   uint64_t seed)
{
	CknnBatches *batches = CKNN_ALLOC(CknnBatches, 1);

	*batches = (CknnBatches){examples->scopes, count, cknn_mix(seed + 1),
							 cknn_subset_sort(subset, examples->scopes), subset.count};
	return batches;
}

static int
draw_below(CknnBatches *batches, int limit)
{
	return (int) (cknn_mix(batches->key++) % limit);
}

static void
shuffle(CknnBatches *batches, int *items, int count)
{
	for (int i = count - 1; i > 0; i--)
	{
		int other = draw_below(batches, i + 1);
		int item = items[i];

		items[i] = items[other];
		items[other] = item;
	}
}

static int
by_scope_at_random(const void *left, const void *right, void *arg)
{
	const CknnBatches *batches = arg;
	uint64_t a = cknn_mix(batches->scope_key + batches->scopes[*(const int *) left]);
	uint64_t b = cknn_mix(batches->scope_key + batches->scopes[*(const int *) right]);

	return (a > b) - (a < b);
}

/* The number of leading rows that share the first one's scope */
static int
count_scope(const CknnBatches *batches, const int *rows, int count)
{
	int end = 1;

	while (end < count && batches->scopes[rows[end]] == batches->scopes[rows[0]])
		end++;
	return end;
}

/* Shuffles the scopes, and the rows within each. */
static void
shuffle_scopes(CknnBatches *batches)
{
	CknnSubset order = batches->order;

	batches->scope_key = cknn_mix(batches->key++);
	if (count_scope(batches, order.rows, order.count) < order.count)
		cknn_host_sort(order.rows, order.count, sizeof(int), by_scope_at_random,
					   batches);
	for (int first = 0, count; first < order.count; first += count)
	{
		count = count_scope(batches, order.rows + first, order.count - first);
		shuffle(batches, order.rows + first, count);
	}
	batches->next = 0;
}

const int *
cknn_batches_random(CknnBatches *batches)
{
	int nbatches = batches->order.count / batches->count;
	int turn;

	if (batches->next >= nbatches)
		shuffle_scopes(batches);

	/* A step that is prime to nbatches keeps a large scope's batches apart. */
	turn = (int) ((uint64_t) batches->next++ * 1000003 % nbatches);
	return batches->order.rows + (size_t) turn * batches->count +
		   batches->scope_key % (batches->order.count % batches->count + 1);
}

/* Hoare's selection: puts the nlow least keys first. */
static void
select_lowest(Keyed *items, int count, int nlow)
{
	for (int low = 0, high = count - 1; low < high;)
	{
		float pivot = items[(low + high) / 2].key;
		int i = low;
		int j = high;

		while (i <= j)
		{
			while (items[i].key < pivot)
				i++;
			while (items[j].key > pivot)
				j--;
			if (i <= j)
			{
				Keyed item = items[i];

				items[i++] = items[j];
				items[j--] = item;
			}
		}
		low = nlow > j ? i : low;
		high = nlow < i ? j : high;
	}
}

/* Halves the items again and again, along the line between two of their points. */
static void
split(CknnBatches *batches, Keyed *items, int count)
{
	CknnRows points = batches->points;
	const float *a = cknn_rows_at(points, items[draw_below(batches, count)].position);
	const float *b = cknn_rows_at(points, items[draw_below(batches, count)].position);
	int nlow = (count / LEAF_ROWS + draw_below(batches, 2)) / 2 * LEAF_ROWS;

	if (count < 2 * LEAF_ROWS)
		return;
	for (int j = 0; j < points.ndims; j++)
		batches->direction[j] = a[j] - b[j];
	for (int i = 0; i < count; i++)
		items[i].key = cknn_dot(batches->direction,
								cknn_rows_at(points, items[i].position), points.ndims);
	select_lowest(items, count, nlow);
	split(batches, items, nlow);
	split(batches, items + nlow, count - nlow);
}

static void
build_tree(CknnBatches *batches, CknnPass *pass)
{
	CknnRows points = batches->points;
	int nrows = batches->nleaves * LEAF_ROWS;

	shuffle_scopes(batches);
	memcpy(batches->rows,
		   batches->order.rows + draw_below(batches, batches->order.count - nrows + 1),
		   sizeof(int) * nrows);
	for (int done = 0; done < nrows; done += batches->count)
	{
		int first = CKNN_MIN(done, nrows - batches->count);

		cknn_host_check_interrupts();
		memcpy(cknn_rows_at(points, first),
			   cknn_pass_forward(pass, batches->rows + first, NULL),
			   sizeof(float) * batches->count * points.ndims);
	}
	for (int i = 0; i < nrows; i++)
		batches->tree[i].position = i;
	for (int first = 0, count; first < nrows; first += count)
	{
		count = count_scope(batches, batches->rows + first, nrows - first);
		split(batches, batches->tree + first, count);
	}
	for (int i = 0; i < batches->nleaves; i++)
		batches->leaves[i] = i;
	shuffle(batches, batches->leaves, batches->nleaves);
	batches->nleft = batches->nleaves;
}

const int *
cknn_batches_local(CknnBatches *batches, CknnPass *pass, int noutputs)
{
	int nrows = CKNN_MIN(batches->order.count, MAX_TREE_NUMBERS / noutputs);

	if (nrows < 2 * batches->count || batches->count % LEAF_ROWS != 0)
		return cknn_batches_random(batches);
	if (batches->tree == NULL)
	{
		batches->rows = CKNN_ALLOC(int, nrows);
		batches->points =
			(CknnRows){noutputs, cknn_host_alloc(nrows, sizeof(float) * noutputs)};
		batches->direction = CKNN_ALLOC(float, noutputs);
		batches->tree = CKNN_ALLOC(Keyed, nrows);
		batches->nleaves = nrows / LEAF_ROWS;
		batches->leaves = CKNN_ALLOC(int, batches->nleaves);
		batches->batch = CKNN_ALLOC(int, batches->count);
	}
	if (batches->nleft * LEAF_ROWS < batches->count)
		build_tree(batches, pass);
	for (int first = 0; first < batches->count; first += LEAF_ROWS)
	{
		const Keyed *leaf =
			batches->tree + (size_t) batches->leaves[--batches->nleft] * LEAF_ROWS;

		for (int i = 0; i < LEAF_ROWS; i++)
			batches->batch[first + i] = batches->rows[leaf[i].position];
	}
	return batches->batch;
}

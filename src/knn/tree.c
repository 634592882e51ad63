/*
 * tree.c
 *		Searching a buffer of rows that have very few dimensions.
 *
 * This is the k-d tree of Friedman, Bentley and Finkel (1977), with a tight box for
 * each node.  In so few dimensions, near rows are too close together for int8 codes to
 * tell apart, and a pair costs less than a filter's bookkeeping would.
 *
 * Under every metric but cosine, a distance grows with the difference in each
 * dimension.  So no row in a box is nearer than the box's nearest point.  MARGIN covers
 * the rounding of both distances.
 */
#include "knn/tree.h"

#include <float.h>

#include "knn/select.h"

#define MAX_DIMS 4
#define MIN_QUERIES 256
#define LEAF_ROWS 16
#define MAX_FOUND 256
#define MARGIN (1 + 0x1p-30)

/* The widest dimension is found from about this many of a node's rows. */
#define SPLIT_SAMPLE 16

/* Node i has the children 2i + 1 and 2i + 2, which halve its rows. */
typedef struct Node
{
	float low[MAX_DIMS];
	float high[MAX_DIMS];

	/* Unless it is a leaf */
	float split;
	int dimension;
} Node;

typedef struct Tree
{
	const CknnSpace *space;
	const float *queries;
	CknnTopK *topk;
	const CknnBuffer *buffer;
	int64_t nexact;

	Node *nodes;
	CknnKeyed *items;		   /* the buffer's rows, leaf by leaf */
	float (*points)[MAX_DIMS]; /* their vectors, padded with zeros */

	/* Of the current query */
	int query;
	float point[MAX_DIMS];
	double reach; /* its radius, with the margin */
	CknnHit found[MAX_FOUND];
	int nfound;
} Tree;

bool
cknn_tree_pays(const CknnSpace *space, int nqueries)
{
	return space->ndims <= MAX_DIMS && space->metric != CKNN_METRIC_COSINE &&
		   space->kernel.filter != CKNN_FILTER_NONE && nqueries >= MIN_QUERIES;
}

static const float *
row_vector(const Tree *tree, CknnKeyed item)
{
	return tree->buffer->vectors + (size_t) item.item * tree->space->ndims;
}

static void
enclose(Node *node, const float *low, const float *high)
{
	for (int j = 0; j < MAX_DIMS; j++)
	{
		node->low[j] = CKNN_MIN(node->low[j], low[j]);
		node->high[j] = CKNN_MAX(node->high[j], high[j]);
	}
}

static void
build(Tree *tree, int number, int first, int count)
{
	CknnKeyed *items = tree->items + first;
	Node *node = &tree->nodes[number];
	double widths[MAX_DIMS] = {0};

	for (int j = 0; j < MAX_DIMS; j++)
	{
		node->low[j] = INFINITY;
		node->high[j] = -INFINITY;
	}
	if (count <= LEAF_ROWS)
	{
		for (int i = 0; i < count; i++)
		{
			float *point = tree->points[first + i];

			for (int j = 0; j < MAX_DIMS; j++)
				point[j] = j < tree->space->ndims ? row_vector(tree, items[i])[j] : 0;
			enclose(node, point, point);
		}
		return;
	}

	for (int i = 0; i < count / 2; i += count / SPLIT_SAMPLE)
		for (int j = 0; j < tree->space->ndims; j++)
			widths[j] += fabs((double) row_vector(tree, items[i])[j] -
							  row_vector(tree, items[count - 1 - i])[j]);
	node->dimension = 0;
	for (int j = 0; j < MAX_DIMS; j++)
		node->dimension = widths[j] > widths[node->dimension] ? j : node->dimension;

	for (int i = 0; i < count; i++)
		items[i].key = row_vector(tree, items[i])[node->dimension];
	cknn_partition(items, count, count / 2);
	node->split = items[count / 2].key;
	build(tree, 2 * number + 1, first, count / 2);
	build(tree, 2 * number + 2, first + count / 2, count - count / 2);
	for (int child = 2 * number + 1; child <= 2 * number + 2; child++)
		enclose(node, tree->nodes[child].low, tree->nodes[child].high);
}

/* A lower bound on the squared distance, which is exact under the Euclidean metric */
static inline double
least_distance_sq(const Tree *tree, const float *point)
{
	double largest = 0;
	double sum = 0;

	for (int j = 0; j < MAX_DIMS; j++)
	{
		double difference = (double) point[j] - tree->point[j];

		largest = CKNN_MAX(largest, difference * difference);
		sum += difference * difference;
	}
	return tree->space->metric == CKNN_METRIC_EUCLIDEAN ? sum : largest;
}

static void
offer_found(Tree *tree)
{
	cknn_topk_offer_all(tree->topk, tree->query, tree->found, tree->nfound);
	tree->nexact += tree->nfound;
	tree->nfound = 0;
	tree->reach = cknn_topk_radius(tree->topk, tree->query) * MARGIN;
}

static void
search_leaf(Tree *tree, int first, int count)
{
	double distances_sq[LEAF_ROWS];
	double reach_sq = tree->reach * tree->reach;
	int near[LEAF_ROWS] = {0};
	int nnear = 0;

	for (int i = 0; i < count; i++)
		distances_sq[i] = least_distance_sq(tree, tree->points[first + i]);

	/* A query that has no reach yet takes one from its first leaf. */
	if (isinf(reach_sq) && tree->topk->k < count &&
		tree->space->metric == CKNN_METRIC_EUCLIDEAN)
	{
		float highs[LEAF_ROWS];

		for (int i = 0; i < count; i++)
			highs[i] =
				(float) (CKNN_MIN(distances_sq[i], FLT_MAX) * (1 + 2 * CKNN_ROUNDOFF)) +
				FLT_MIN;
		reach_sq = cknn_bound_of_rank(tree->space->kernel.routines, highs, count,
									  tree->topk->k);
	}
	for (int i = 0; i < count; i++)
	{
		near[nnear] = first + i;
		nnear += distances_sq[i] <= reach_sq;
	}
	for (int i = 0; i < nnear; i++)
		tree->found[tree->nfound++] =
			(CknnHit){cknn_distance(tree->space, tree->point, tree->points[near[i]]),
					  tree->buffer->rows[tree->items[near[i]].item]};

	/*
	 * Offering hits together is cheaper.  So they wait while the radius is
	 * max_distance, which a few more hits are unlikely to shrink.
	 */
	if (tree->nfound > 0 &&
		(tree->reach != tree->topk->max_distance * MARGIN || isinf(tree->reach) ||
		 tree->nfound > MAX_FOUND - LEAF_ROWS))
		offer_found(tree);
}

static bool
is_beyond_reach(const Tree *tree, const Node *node)
{
	float nearest[MAX_DIMS];

	if (isinf(tree->reach))
		return false;
	for (int j = 0; j < MAX_DIMS; j++)
		nearest[j] = CKNN_MIN(CKNN_MAX(tree->point[j], node->low[j]), node->high[j]);
	if (tree->space->metric == CKNN_METRIC_EUCLIDEAN)
		return least_distance_sq(tree, nearest) > tree->reach * tree->reach;
	return cknn_distance(tree->space, tree->point, nearest) > tree->reach;
}

static void
search_node(Tree *tree, int number, int first, int count)
{
	while (!is_beyond_reach(tree, &tree->nodes[number]))
	{
		const Node *node = &tree->nodes[number];
		int counts[2] = {count / 2, count - count / 2};
		double offset;
		int side;

		if (count <= LEAF_ROWS)
		{
			search_leaf(tree, first, count);
			return;
		}
		offset = (double) tree->point[node->dimension] - node->split;
		side = offset >= 0;
		search_node(tree, 2 * number + 1 + side, first + side * counts[0],
					counts[side]);
		if (fabs(offset) > tree->reach)
			return;
		number = 2 * number + 2 - side;
		first += !side * counts[0];
		count = counts[!side];
	}
}

static void
build_and_search(void *arg)
{
	Tree *tree = arg;
	size_t ndims = tree->space->ndims;
	int nrows = tree->buffer->nrows;

	tree->nodes = CKNN_ALLOC(Node, 4 * nrows / LEAF_ROWS + 3);
	tree->items = CKNN_ALLOC(CknnKeyed, nrows);
	tree->points = cknn_host_alloc(nrows, sizeof(*tree->points));
	for (int i = 0; i < nrows; i++)
		tree->items[i].item = i;
	build(tree, 0, 0, nrows);

	for (; tree->query < tree->topk->nqueries && !tree->topk->room->ran_out;
		 tree->query++)
	{
		cknn_host_check_interrupts();
		memcpy(tree->point, tree->queries + tree->query * ndims, sizeof(float) * ndims);
		tree->reach = cknn_topk_radius(tree->topk, tree->query) * MARGIN;
		search_node(tree, 0, 0, nrows);
		offer_found(tree);
	}
}

int64_t
cknn_tree_search(const CknnSpace *space, const float *queries, CknnTopK *topk,
				 const CknnBuffer *buffer)
{
	Tree tree = {space, queries, topk, buffer};

	cknn_host_with_scratch(build_and_search, &tree);
	return tree.nexact;
}

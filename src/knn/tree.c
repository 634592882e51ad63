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
#include <float.h>

#include "knn/tree.h"

#define MIN_QUERIES 256
#define LEAF_ROWS 16
#define SLOTS_PER_NODE (LEAF_ROWS / 4)
#define MAX_FOUND 256
#define MARGIN (1 + 0x1p-30)

/* The widest dimension is found from about this many of a node's rows. */
#define SPLIT_SAMPLE 16

/* Node i has the children 2i + 1 and 2i + 2, which halve its rows. */
typedef struct CknnTreeNode
{
	float low[CKNN_TREE_DIMS];
	float high[CKNN_TREE_DIMS];

	/* Unless it is a leaf */
	float split;
	int dimension;
} Node;

/* A tree that is being built, or searched for one query */
typedef struct Tree
{
	CknnTree own;
	const CknnSpace *space;
	const CknnBuffer *buffer;

	CknnTopK *topk;
	int query;
	float point[CKNN_TREE_DIMS];
	double reach; /* its radius, with the margin */
	CknnHit *found;
	int nfound;
	int64_t nexact;
} Tree;

bool
cknn_tree_pays(const CknnSpace *space, int nqueries)
{
	return space->ndims <= CKNN_TREE_DIMS && space->metric != CKNN_METRIC_COSINE &&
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
	for (int j = 0; j < CKNN_TREE_DIMS; j++)
	{
		node->low[j] = CKNN_MIN(node->low[j], low[j]);
		node->high[j] = CKNN_MAX(node->high[j], high[j]);
	}
}

static void
build(Tree *tree, int number, int first, int count)
{
	CknnKeyed *items = tree->own.items + first;
	Node *node = &tree->own.nodes[number];
	double widths[CKNN_TREE_DIMS] = {0};

	for (int j = 0; j < CKNN_TREE_DIMS; j++)
	{
		node->low[j] = INFINITY;
		node->high[j] = -INFINITY;
	}
	if (count <= LEAF_ROWS)
	{
		for (int i = 0; i < count; i++)
		{
			float *point = tree->own.points[first + i];

			for (int j = 0; j < CKNN_TREE_DIMS; j++)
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
	for (int j = 0; j < CKNN_TREE_DIMS; j++)
		node->dimension = widths[j] > widths[node->dimension] ? j : node->dimension;

	for (int i = 0; i < count; i++)
		items[i].key = row_vector(tree, items[i])[node->dimension];
	cknn_partition(items, count, count / 2);
	node->split = items[count / 2].key;
	build(tree, 2 * number + 1, first, count / 2);
	build(tree, 2 * number + 2, first + count / 2, count - count / 2);
	for (int child = 2 * number + 1; child <= 2 * number + 2; child++)
		enclose(node, tree->own.nodes[child].low, tree->own.nodes[child].high);
}

/* A lower bound on the squared distance, which is exact under the Euclidean metric */
static inline double
least_distance_sq(const Tree *tree, const float *point)
{
	double largest = 0;
	double sum = 0;

	for (int j = 0; j < CKNN_TREE_DIMS; j++)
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
		distances_sq[i] = least_distance_sq(tree, tree->own.points[first + i]);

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
		tree->found[tree->nfound++] = (CknnHit){
			cknn_distance(tree->space, tree->point, tree->own.points[near[i]]),
			cknn_buffer_row(tree->buffer, tree->own.items[near[i]].item)};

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
	float nearest[CKNN_TREE_DIMS];

	if (isinf(tree->reach))
		return false;
	for (int j = 0; j < CKNN_TREE_DIMS; j++)
		nearest[j] = CKNN_MIN(CKNN_MAX(tree->point[j], node->low[j]), node->high[j]);
	if (tree->space->metric == CKNN_METRIC_EUCLIDEAN)
		return least_distance_sq(tree, nearest) > tree->reach * tree->reach;
	return cknn_distance(tree->space, tree->point, nearest) > tree->reach;
}

static void
search_node(Tree *tree, int number, int first, int count)
{
	while (!is_beyond_reach(tree, &tree->own.nodes[number]))
	{
		const Node *node = &tree->own.nodes[number];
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

CknnTree
cknn_tree_place(CknnArena *arena, int nslots)
{
	CknnTree tree;

	tree.nodes = CKNN_TAKE(arena, Node, nslots / SLOTS_PER_NODE);
	tree.items = CKNN_TAKE(arena, CknnKeyed, nslots);
	tree.points = cknn_arena_take(arena, nslots, sizeof(*tree.points));
	return tree;
}

CknnTree
cknn_tree_slice(const CknnTree *all, int first)
{
	return (CknnTree){all->nodes + first / SLOTS_PER_NODE, all->items + first,
					  all->points + first};
}

void
cknn_tree_build(CknnTree tree, const CknnSpace *space, const CknnBuffer *buffer)
{
	for (int i = 0; i < buffer->count; i++)
		tree.items[i].item = buffer->numbers[i];
	build(&(Tree){tree, space, buffer}, 0, 0, buffer->count);
}

int64_t
cknn_tree_search(CknnTree tree, const CknnSpace *space, const CknnBuffer *buffer,
				 const float *vector, CknnTopK *topk, int query)
{
	CknnHit found[MAX_FOUND];
	Tree search = {tree,		  space,
				   buffer,		  topk,
				   query,		  .reach = cknn_topk_radius(topk, query) * MARGIN,
				   .found = found};

	for (int j = 0; j < space->ndims; j++)
		search.point[j] = vector[j];
	search_node(&search, 0, 0, buffer->count);
	offer_found(&search);
	return search.nexact;
}

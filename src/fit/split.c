/*
 * split.c
 *		A sample of a model's rows, cut into folds.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "fit/objective.h"
#include "fit/split.h"

/* Folds are predicted until about so many rows have been. */
#define MIN_FOLDS 4
#define MAX_FOLDS 32
#define ENOUGH_ROWS 1500
#define MAX_FOLD_ROWS 3000

/* Rows within a run of this many time buckets do not predict each other. */
#define SPELL_BUCKETS 4

/* Bounds the neighbors that a job returns, if k is large. */
#define MAX_HITS (1024 * 1024)

/* If the objective weighs classes equally, each has an equal share of the queries. */
static CknnFold *
make_fold(const CknnTrainingSet *set, const Bitmapset *members, int max_queries)
{
	const CknnExamples *examples = &set->examples;
	bool is_balanced =
		examples->nclasses > 0 &&
		examples->nclasses <=
			cknn_objective_of(set->predictor->model)->max_balanced_classes;
	int quota = is_balanced ? Max(max_queries / examples->nclasses, 1) : max_queries;
	int *ntaken = palloc0(sizeof(int) * (examples->nclasses + 1));
	CknnFold *fold = palloc(sizeof(CknnFold));

	*fold = (CknnFold){{0, palloc(sizeof(int) * examples->nrows)},
					   {0, palloc(sizeof(int) * max_queries)}};
	for (int i = 0; i < examples->nrows; i++)
		if (!bms_is_member(set->buckets[i], members))
			fold->others.rows[fold->others.count++] = i;
		else if (fold->queries.count < max_queries &&
				 ntaken[is_balanced ? examples->labels[i] : 0]++ < quota)
			fold->queries.rows[fold->queries.count++] = i;

	/* If there are no other rows, learn from the fold itself. */
	if (fold->others.count == 0)
		fold->others = cknn_subset_all(examples);
	return fold;
}

CknnSplit *
cknn_split_begin(const CknnModel *model, const CknnBuckets *buckets,
				 const Bitmapset *held_out, CknnFreedom freedom, const char *what)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "cknn split",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Bitmapset *visible = cknn_buckets_except(held_out);
	const CknnTrainingSet *set = cknn_training_set_load(model, buckets, visible, what);
	int nrows = set->examples.nrows;
	int nfolds = cknn_objective_of(model)->max_balanced_classes > 0
					 ? MIN_FOLDS
					 : Min(Max(nrows / MAX_FOLD_ROWS, MIN_FOLDS), MAX_FOLDS);
	int max_queries =
		Min(MAX_FOLD_ROWS, MAX_HITS / Min(Max(model->k, model->candidates), nrows));
	CknnBuckets *sampled = palloc0(sizeof(CknnBuckets));
	CknnSplit *split = palloc(sizeof(CknnSplit));
	const Bitmapset *first = NULL;
	int nqueries = 0;
	ListCell *cell;

	*split = (CknnSplit){context, held_out, set, NIL, freedom};
	sampled->total = nrows;
	for (int i = 0; i < nrows; i++)
		sampled->nrows[set->buckets[i]]++;
	foreach(cell, cknn_buckets_cut(sampled, visible, nfolds))
		if (model->time != NULL ? nqueries == 0
								: nqueries < Min(ENOUGH_ROWS, max_queries))
		{
			split->folds =
				lappend(split->folds, make_fold(set, lfirst(cell), max_queries));
			nqueries += ((CknnFold *) llast(split->folds))->queries.count;
			first = first != NULL ? first : lfirst(cell);
		}

	/*
	 * Copies share a bucket, and must not predict each other.  Nor may the rows of the
	 * latest fold, or those of any short time.
	 */
	for (int i = 0; i < nrows && model->groups == NULL; i++)
		if (model->time != NULL)
			set->examples.groups[i] = bms_is_member(set->buckets[i], first)
										  ? 0
										  : 1 + set->buckets[i] / SPELL_BUCKETS;
		else if (model->holdout.ncopies > 0)
			set->examples.groups[i] = set->buckets[i];
	MemoryContextSwitchTo(caller);
	return split;
}

void
cknn_split_end(CknnSplit *split)
{
	MemoryContextDelete(split->context);
}

CknnQueries
cknn_split_sample(const CknnModel *model, const Bitmapset *set, int max_rows)
{
	return (CknnQueries){.filter = cknn_buckets_sql(model, set),
						 .with_targets = true,
						 .sample = max_rows,
						 .seed = model->holdout.seed};
}

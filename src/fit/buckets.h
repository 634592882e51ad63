/*
 * buckets.h
 *		Dividing a model's rows, so that some can be kept from what is learned.
 *
 * A row's bucket is a hash of its id, or of its group if it has one, or of its values
 * if rows have copies.  If they have a time, it goes by that, the latest first.  So the
 * division needs little storage, and holds through dumps and for rows that come later.
 * A model's first few buckets are held out: their targets took no part in learning or
 * choosing.
 */
#ifndef CKNN_BUCKETS_H
#define CKNN_BUCKETS_H

#include "nodes/bitmapset.h"

#include "model/model.h"

#define CKNN_HELD_OUT_ONE_IN 5

/*
 * The columns in which copies of a row agree: the features and then the target.  Times
 * are left out, as a copy may be loaded later.
 */
extern List *cknn_copied_columns(const CknnModel *model);

/* A row's time as float8, or NULL; and where to cut the times into buckets */
extern char *cknn_time_sql(const CknnColumn *column);
extern CknnDoubles cknn_time_cuts(const CknnModel *model, const CknnColumn *column);

/* The training rows in each bucket */
typedef struct CknnBuckets
{
	int64 total;
	int64 nrows[CKNN_ROW_BUCKETS];
} CknnBuckets;

/* If the model has a time, this first gives it any cuts that it lacks. */
extern CknnBuckets *cknn_buckets_count(CknnModel *model);
extern int64 cknn_buckets_nrows(const CknnBuckets *buckets, const Bitmapset *set);

/* A row's bucket, as int8 */
extern char *cknn_bucket_sql(const CknnModel *model);

/* The condition that a row is in one of these buckets */
extern char *cknn_buckets_sql(const CknnModel *model, const Bitmapset *set);

/* A copy of the model that has only those rows */
extern CknnModel *cknn_buckets_restrict(const CknnModel *model, const Bitmapset *set);

/*
 * The model whose rows predict those of a set.  That is the whole, unless the set's
 * rows would flatter each other, as copies and neighbors in time do.
 */
extern const CknnModel *cknn_buckets_voters(const CknnModel *model,
											const Bitmapset *set);

/* Says which rows are held out, for the report of a training. */
extern char *cknn_buckets_describe(const CknnModel *model);

static inline Bitmapset *
cknn_buckets_all(void)
{
	return bms_add_range(NULL, 0, CKNN_ROW_BUCKETS - 1);
}

static inline Bitmapset *
cknn_buckets_except(const Bitmapset *set)
{
	return bms_difference(cknn_buckets_all(), set);
}

static inline Bitmapset *
cknn_buckets_held_out(const CknnModel *model)
{
	return bms_add_range(NULL, 0, model->holdout.nbuckets - 1);
}

/*
 * A row identified by its ctid changes buckets when it moves.  This is a hash of such
 * held-out rows, by which a move can be detected.  It is 0 if there are none.
 */
extern int64 cknn_buckets_digest(const CknnModel *whole);

/*
 * Cuts a set into a list of at most count runs, with about equally many rows.  None is
 * empty, so there are fewer if too few buckets have rows.
 */
extern List *cknn_buckets_cut(const CknnBuckets *buckets, const Bitmapset *set,
							  int count);

/*
 * Cuts all the buckets into a list of sets, and holds out the first, unless the model
 * has held-out buckets already.  "what" names the thing being fitted, for errors.
 */
extern List *cknn_hold_out(CknnModel *model, const CknnBuckets *buckets,
						   const char *what);

#endif

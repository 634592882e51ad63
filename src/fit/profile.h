/*
 * profile.h
 *		What a column holds, from one pass over all the training rows.
 *
 * A sample of rows would miss a rare flag, a rare class or one bad value.  A profile
 * has a fixed size, and its verdicts do not depend on the rows' order.
 */
#ifndef CKNN_PROFILE_H
#define CKNN_PROFILE_H

#include "fit/summary.h"

/* 16 kB for each column, and a standard error under 1% */
#define CKNN_DISTINCT_BITS 14

#define CKNN_MAX_LEVELS 1024

/* One value of the target, and what a column holds in its rows */
typedef struct CknnLevel
{
	uint64 hash;
	double target;
	int64 nrows;
	int64 nvalues; /* rows in which the column is not NULL */
	double value;  /* NaN if those differ */
} CknnLevel;

typedef struct CknnLevels
{
	uint64 mask; /* a level is kept if its hash has none of these bits */
	int64 count;
	CknnLevel items[CKNN_MAX_LEVELS + 1]; /* in order of hash */
} CknnLevels;

typedef struct CknnProfile
{
	int64 nnull;
	int64 nblank;
	int64 nvalues;	/* the rest */
	int64 nwords;	/* values that are categories, not numbers */
	int64 nphrases; /* those with a space in them */
	CknnTexts texts;

	/* Of the values that could be read */
	int64 nhashed;
	uint64 least_hash;
	uint64 most_hash;

	/* Of the values that are numbers or vectors */
	int least_ndims;
	int most_ndims;
	char error[256]; /* why one could not be read */

	/* Of the single numbers that are whole */
	int64 nwhole;
	double least;
	double most;

	/* HyperLogLog's registers, for categories and single numbers */
	uint8 registers[1 << CKNN_DISTINCT_BITS];

	CknnLevels levels;
} CknnProfile;

static inline bool
cknn_profile_varies(const CknnProfile *profile)
{
	return profile->least_hash != profile->most_hash;
}

/* usable_profile.c */

extern double cknn_profile_ndistinct(const CknnProfile *profile);

/* usable_copies.c: finding the columns that the target determines, and the reverse */

/* A category's value is any number that stands for it, and a vector's is NaN. */
extern void cknn_levels_add(CknnLevels *levels, const CknnLevel *level);
extern void cknn_levels_merge(CknnLevels *levels, const CknnLevels *other);

/*
 * Whether this column, one of ncolumns, is the target in another form.  With
 * is_ordered, it must also rise or fall with the target.
 */
extern bool cknn_levels_leak_target(const CknnLevels *levels, int ncolumns,
									bool is_ordered);

#endif

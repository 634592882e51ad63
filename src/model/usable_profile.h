/*
 * usable_profile.h
 *		What a source's columns hold, from one pass over all its training rows.
 *
 * A sample of rows would miss a rare flag, a rare class or one bad value.  The
 * summaries have a fixed size, and their verdicts do not depend on the rows' order.
 */
#ifndef CKNN_USABLE_PROFILE_H
#define CKNN_USABLE_PROFILE_H

#include "lib/hyperloglog.h"

#include "model/model.h"

typedef struct CknnProfile
{
	const CknnColumn *column;
	CknnReader *reader; /* NULL if the column's type makes it a category */

	int64 nnull;
	int64 nblank;
	int64 nvalues;	/* the rest */
	int64 nwords;	/* values that are categories, not numbers */
	int64 nphrases; /* those with a space in them */
	char *example[CKNN_TEXT_WORDS + 1];

	uint64 first_hash;
	bool varies;
	hyperLogLogState distinct; /* of categories and single numbers */

	/* Of the values that are numbers or vectors */
	int least_ndims;
	int most_ndims;
	char *error; /* why one could not be read */

	/* Of the single numbers */
	double least;
	double most;
	bool has_fraction;

	bool copies_target;
} CknnProfile;

/* usable_profile.c */

/* Each of the list's CknnProfiles has just its column and reader.  Counts the rows. */
extern int64 cknn_profile_columns(const CknnModel *model, List *profiles, int64 seed);

/* usable_copies.c: finding the columns that the target determines, and the reverse */

typedef struct CknnCopies CknnCopies;

extern CknnCopies *cknn_copies_begin(int ncolumns);

/*
 * Starts a row, and then gives its values that are not NULL.  A category is given as
 * any number that stands for it, and a vector as NaN.
 */
extern void cknn_copies_add_row(CknnCopies *copies, uint64 target_hash, double target);
extern void cknn_copies_add_value(CknnCopies *copies, int column, double value);

/* With is_ordered, a copy must also rise or fall with the target. */
extern bool cknn_copies_include(const CknnCopies *copies, int column, bool is_ordered);

#endif

/*
 * summary.h
 *		What a column's values come to, in a fixed size.
 *
 * A summary's data is one piece of memory with no pointers, and starts as all zeros.
 * Two can be merged, so a shard sends its summary in place of its rows.
 */
#ifndef CKNN_SUMMARY_H
#define CKNN_SUMMARY_H

#include "fit/leakage.h"
#include "model/model.h"

/* Shards are sent these numbers.  A summary that changes its layout needs a new one. */
typedef enum CknnSummaryKind
{
	CKNN_SUMMARY_MOMENTS, /* the data is a CknnSpread for each dimension */
	CKNN_SUMMARY_TEXTS,	  /* CknnProfile, but numbers and targets are not read */
	CKNN_SUMMARY_PROFILE, /* CknnProfile */
	CKNN_NSUMMARY_KINDS,
} CknnSummaryKind;

/* What is to be summarized, and how */
typedef struct CknnSummary
{
	CknnSummaryKind kind;
	const char *sql;	/* NULL for all the features, joined */
	const char *column; /* for errors; NULL if it is not one column */

	int ndims;			/* of moments */
	bool allows_gaps;	/* NULL elements are passed over */
	bool is_category;	/* in a profile, whatever it holds */
	bool is_regression; /* a profile's target is a number */
	int64 seed;			/* of a profile's hashes */

	void *data;

	/* While rows are read.  The types are base types. */
	CknnColumn value;
	CknnColumn target;
	CknnReader *reader; /* NULL for a category */
	const List *id;		/* CknnColumns */
	const NullableDatum *id_values;
} CknnSummary;

typedef struct CknnSpread
{
	int64 count;
	double mean;
	double sum_sq; /* of deviations from it */
	double least;
	double most;
} CknnSpread;

#define CKNN_EXAMPLE_NBYTES 40

/* Of each kind of text: how many there are, and the start of the first in byte order */
typedef struct CknnTexts
{
	int64 counts[CKNN_NTEXT_KINDS];
	char of[CKNN_NTEXT_KINDS][CKNN_EXAMPLE_NBYTES + 1];
	int64 nvectors; /* the numbers that are more than one, or in brackets */
} CknnTexts;

/* 16 kB for each column, and a standard error under 1% */
#define CKNN_DISTINCT_BITS 14

/* What a column holds.  The conclusions from it do not depend on the rows' order. */
typedef struct CknnProfile
{
	int64 nnull;
	int64 nblank;
	int64 nvalues;	   /* the rest */
	int64 nwords;	   /* values that are categories, not numbers */
	int64 nword_parts; /* in all texts, by cknn_words_estimate() */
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

extern double cknn_profile_ndistinct(const CknnProfile *profile);

extern Size cknn_summary_nbytes(const CknnSummary *summary);

/* Gives it empty data. */
extern void cknn_summary_reset(CknnSummary *summary);

/* Prepares for rows.  others lists the CknnColumns of the target and then the id. */
extern void cknn_summary_begin(CknnSummary *summary, const CknnColumn *value,
							   const List *others);
extern void cknn_summary_add(CknnSummary *summary, NullableDatum value,
							 const NullableDatum *others);

/* The other data has the right size, but may hold anything. */
extern void cknn_summary_merge(CknnSummary *summary, const void *other);

/* Raises an error unless what a shard sent is valid. */
extern void cknn_summary_require(bool is_valid);

#endif

/*
 * summary.h
 *		Summarizing values from all of a model's rows, on the servers that hold them.
 *
 * A summary is one piece of memory with no pointers, and starts as all zeros.  Two can
 * be merged, so a shard sends its summary in place of its rows.
 */
#ifndef CKNN_SUMMARY_H
#define CKNN_SUMMARY_H

#include "model/model.h"

/* Shards are sent these numbers.  A summary that changes its layout needs a new one. */
typedef enum CknnSummaryKind
{
	CKNN_SUMMARY_MOMENTS,
	CKNN_SUMMARY_TEXTS,
	CKNN_SUMMARY_PROFILE,
	CKNN_NSUMMARY_KINDS,
} CknnSummaryKind;

/* What is to be summarized, and how */
typedef struct CknnSummary
{
	CknnSummaryKind kind;
	const char *sql;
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
	CknnReader *reader; /* NULL for a category, and for texts */
	const List *id;		/* CknnColumns */
	const NullableDatum *id_values;
} CknnSummary;

typedef struct CknnSummarizer
{
	Size (*nbytes)(const CknnSummary *summary);
	void (*add)(CknnSummary *summary, NullableDatum value, NullableDatum target);

	/* The other summary has the right size, but may hold anything. */
	void (*merge)(CknnSummary *summary, const void *other);
} CknnSummarizer;

/* summary.c */

/* Gives each CknnSummary of the list its summary of the model's training rows. */
extern void cknn_summarize(const CknnModel *model, List *summaries);

/* Gives the summary an empty summary. */
extern void cknn_summary_reset(CknnSummary *summary);

/* Merges what shards sent.  False if one has another byte order or encoding. */
extern bool cknn_summary_receive(CknnSummary *summary, const bytea *pieces);

/* For summarizers */
extern char *cknn_summary_describe_row(const CknnSummary *summary);
extern void cknn_summary_require(bool is_valid);

/* summary_moments.c: the summary is an array, with one of these for each dimension */

typedef struct CknnSpread
{
	int64 count;
	double mean;
	double sum_sq; /* of deviations from it */
	double least;
	double most;
} CknnSpread;

extern const CknnSummarizer cknn_moments_summarizer;

/* That array, for an expression on the model's training rows */
extern const CknnSpread *cknn_summarize_moments(const CknnModel *model,
												const char *vector_sql, int ndims);

/* summary_texts.c: of each kind of text, the start of the first in byte order */

#define CKNN_EXAMPLE_NBYTES 40

typedef struct CknnTexts
{
	char of[CKNN_TEXT_WORDS + 1][CKNN_EXAMPLE_NBYTES + 1]; /* empty if there is none */
} CknnTexts;

static inline bool
cknn_texts_have(const CknnTexts *texts, CknnTextKind kind)
{
	return texts->of[kind][0] != '\0';
}

extern CknnTextKind cknn_texts_add(CknnTexts *texts, const char *string);
extern void cknn_texts_merge(CknnTexts *texts, const CknnTexts *other);

/* Keeps the lesser of two strings, clipped to fit.  Empty ones do not count. */
extern void cknn_texts_keep_least(char *kept, const char *string, int size);
extern void cknn_texts_merge_least(char *kept, const char *other, int size);

extern const CknnSummarizer cknn_texts_summarizer;

/* usable_profile.c: the summary is a CknnProfile */

extern const CknnSummarizer cknn_profile_summarizer;

#endif

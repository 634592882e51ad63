/*
 * profile.h
 *		Finding out what a model's columns hold.
 *
 * These read the training rows with the caller's privileges.  The view need not exist.
 */
#ifndef CKNN_PROFILE_H
#define CKNN_PROFILE_H

#include "fit/summary.h"

typedef enum CknnValueOrder
{
	CKNN_TOTALS_ONLY, /* no value is listed */
	CKNN_BY_VALUE,
	CKNN_BY_COUNT, /* the commonest first, and then by value */
} CknnValueOrder;

typedef struct CknnValueCounts
{
	int64 nrows;   /* including those with NULL */
	int64 nvalues; /* distinct, and not NULL */
	double sum_sq; /* of the rows of each value, and of NULL */

	/* For each of those values */
	Datum *values;
	int64 *counts;
} CknnValueCounts;

extern bool cknn_has_rows_where(Oid relid, const char *condition_sql);
extern bool cknn_has_training_rows(const CknnModel *model);
extern int64 cknn_count_training_rows(const CknnModel *model);

/* Counts the rows of each value.  A limit other than 0 leaves out the later values. */
extern CknnValueCounts cknn_count_values(const CknnModel *model,
										 const CknnColumn *column, CknnValueOrder order,
										 int limit);

/* Passes on the column's values that are not NULL, for a seeded sample of rows. */
extern void cknn_sample_values(const CknnModel *model, const CknnColumn *column,
							   int nrows, CknnReceiveRow receive, void *arg);

/*
 * Fills a list of CknnSummary, all of one kind, in one pass over all the rows.  A
 * sample would miss a rare flag, a rare class or one bad value.
 */
extern void cknn_summarize(const CknnModel *model, List *summaries);

/* The same for one expression's moments, or if that is NULL, for all the features' */
extern const CknnSpread *cknn_summarize_moments(const CknnModel *model, const char *sql,
												int ndims);

/* The numbers that a feature column gives, and that each does; 0 where no row says */
extern int cknn_profile_width(const CknnModel *model, const CknnFeature *feature);
extern int *cknn_profile_widths(const CknnModel *model);

/* From the columns' types, or else the commonest length among a few rows, or else 0 */
extern int cknn_profile_input_dims(const CknnModel *model);

#endif

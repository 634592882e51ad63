/*
 * pitfalls.h
 *		Notices about an evaluation whose figures would mislead.
 */
#ifndef CKNN_PITFALLS_H
#define CKNN_PITFALLS_H

#include "search/search.h"

typedef struct CknnPitfalls
{
	CknnPredictor *predictor;
	const CknnQueries *test;
	bool test_overlaps_source; /* by the catalogs; filters may still part their rows */

	/* Counts of tested rows */
	int64 nrows;
	int64 nincomplete; /* with a NULL feature, scope or field for match */
	int64 nisolated;   /* complete, but with no training row to compare */
	int64 nduplicated; /* with a neighbor at distance 0 */
	int64 ntwinned;	   /* with such a neighbor that has their target */
	int64 nfound_self; /* with one that has their id too */
} CknnPitfalls;

/* May set test->id, so that the ids of tested rows compare with the model's. */
extern CknnPitfalls cknn_pitfalls_begin(CknnPredictor *predictor, CknnQueries *test);

/* Counts one tested row.  arg is a CknnPitfalls. */
extern void cknn_pitfalls_note(const CknnQuery *query, void *arg);

typedef struct CknnCause
{
	const char *detail;
	const char *hint;
} CknnCause;

/* Why no row was tested, or else why rows got no prediction */
extern CknnCause cknn_pitfalls_explain(const CknnPitfalls *pitfalls,
									   int64 nunpredicted);

/* Whether the model holds rows of the test */
extern bool cknn_pitfalls_found_training_rows(const CknnPitfalls *pitfalls, int k);

/* Sends at most one notice. */
extern void cknn_pitfalls_report(const CknnPitfalls *pitfalls, int64 nunpredicted,
								 int k);

/* The rows that the filters select, but that lack a value and so are not tested */
extern int64 cknn_count_skipped(const CknnModel *model, const CknnQueries *test);

/* Sends a notice if some rows were tested, but most were not. */
extern void cknn_pitfalls_report_skipped(const CknnModel *model, int64 ntested,
										 int64 nskipped);

#endif

/*
 * roc_auc.c
 *		How well vote shares rank each class's rows above the rest: the ROC AUC.
 *
 * Of the pairs of a row in a class (a positive) and a row outside it (a negative), the
 * class's AUC is the share in which the positive gave the class more of its vote.  A
 * tie counts half, and a pair that has an unpredicted row is lost.  The score is the
 * mean over the true classes.
 *
 * A row votes for at most k classes, however many there are.  So only those shares and
 * that of its true class are sorted, and the other zeros are merely counted.
 *
 * The standard error is that of DeLong, DeLong and Clarke-Pearson (1988), for a mean of
 * correlated areas.  Their rows are positive or negative for all areas alike; here the
 * variance is summed over the true classes instead of over those two groups.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/tuplesort.h"

#include "fit/roc_auc.h"
#include "pg/map.h"

/* A label that is true of some row, or got a vote */
typedef struct Class
{
	CknnMapEntry label;
	int number; /* its place in CknnRocAuc.classes */
	int64 support;
	int64 nunpredicted; /* of its own rows */
	int64 nfalse_votes; /* negatives that gave it a share */

	/* Once all rows are in */
	double nwon;		/* of its pairs; halves add exactly, so equal areas are equal */
	double pair_weight; /* what a pair that is won adds to the score */
	double unvoted_credit;	/* of a negative that gave it no share */
	CknnMoments credits;	/* of its own rows */
	CknnMoments precisions; /* at each of its own rows */
} Class;

struct CknnRocAuc
{
	MemoryContext context;
	CknnFieldMap *by_label;
	List *classes;
	int64 nrows;
	int64 npredicted;
	Tuplesortstate *sort;
	TupleTableSlot *slot;
};

/* The sort's columns.  The first two are its keys. */
enum
{
	CLASS_NUMBER,
	SHARE,
	ROW_NUMBER, /* among the predicted rows */
	IS_POSITIVE,
	NCOLUMNS
};

/* A row's credit is the part of the score that comes from the pairs it is in. */
typedef struct Row
{
	Class *truth;
	double credit;
	int64 next_tied; /* the number of another row in the current tie, or -1 */
} Row;

/* The rows that gave one class the same share */
typedef struct Tie
{
	Class *class;
	double share;
	int64 npositives;
	int64 nnegatives;
	int64 npositives_below;
	int64 nnegatives_below;
	int64 first_row; /* or -1 */
} Tie;

CknnRocAuc *
cknn_roc_auc_begin(CknnField *target, Size budget_nbytes)
{
	static const Oid types[NCOLUMNS] = {INT4OID, FLOAT8OID, INT8OID, BOOLOID};
	CknnRocAuc *auc = palloc0(sizeof(CknnRocAuc));
	TupleDesc desc = CreateTemplateTupleDesc(NCOLUMNS);

	for (int i = 0; i < NCOLUMNS; i++)
		TupleDescInitEntry(desc, (AttrNumber) (i + 1), NULL, types[i], -1, 0);
	auc->context = CurrentMemoryContext;
	auc->by_label = cknn_map_create(target, sizeof(Class), CurrentMemoryContext);
	auc->slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	auc->sort = tuplesort_begin_heap(
		desc, 2, (AttrNumber[]){CLASS_NUMBER + 1, SHARE + 1},
		(Oid[]){Int4LessOperator, Float8LessOperator}, (Oid[]){InvalidOid, InvalidOid},
		(bool[]){false, false}, (int) (budget_nbytes / 1024), NULL, TUPLESORT_NONE);
	return auc;
}

static Class *
enter_class(CknnRocAuc *auc, Datum label)
{
	Class *class = cknn_map_find(auc->by_label, label);
	MemoryContext caller;

	if (class != NULL)
		return class;
	class = cknn_map_enter(auc->by_label, label);
	class->number = list_length(auc->classes);
	caller = MemoryContextSwitchTo(auc->context);
	auc->classes = lappend(auc->classes, class);
	MemoryContextSwitchTo(caller);
	return class;
}

static void
put_share(CknnRocAuc *auc, const Class *class, double share, bool is_positive)
{
	TupleTableSlot *slot = ExecClearTuple(auc->slot);

	slot->tts_values[CLASS_NUMBER] = Int32GetDatum(class->number);
	slot->tts_values[SHARE] = Float8GetDatum(share);
	slot->tts_values[ROW_NUMBER] = Int64GetDatum(auc->npredicted);
	slot->tts_values[IS_POSITIVE] = BoolGetDatum(is_positive);
	memset(slot->tts_isnull, 0, sizeof(bool) * NCOLUMNS);
	tuplesort_puttupleslot(auc->sort, ExecStoreVirtualTuple(slot));
}

void
cknn_roc_auc_add(CknnRocAuc *auc, Datum truth, const Datum *labels,
				 const double *shares, int nclasses)
{
	Class *actual = enter_class(auc, truth);
	double true_share = 0;

	auc->nrows++;
	actual->support++;
	actual->nunpredicted += nclasses == 0;
	if (nclasses == 0)
		return;
	for (int i = 0; i < nclasses; i++)
	{
		Class *voted = enter_class(auc, labels[i]);

		if (voted == actual)
			true_share = shares[i];
		else if (shares[i] > 0)
		{
			voted->nfalse_votes++;
			put_share(auc, voted, shares[i], false);
		}
	}
	put_share(auc, actual, true_share, true);
	auc->npredicted++;
}

static double
npairs(const CknnRocAuc *auc, const Class *class)
{
	return (double) class->support * (double) (auc->nrows - class->support);
}

/* The classes that are true of some row, or NIL if there are fewer than two */
static List *
list_true_classes(const CknnRocAuc *auc)
{
	List *classes = NIL;
	ListCell *cell;

	foreach(cell, cknn_map_entries(auc->by_label))
		if (((Class *) lfirst(cell))->support > 0)
			classes = lappend(classes, lfirst(cell));
	return list_length(classes) < 2 ? NIL : classes;
}

/* A class's lowest tie is at 0, and has the negatives that were not sorted. */
static Tie
lowest_tie(const CknnRocAuc *auc, Class *class)
{
	return (Tie){.class = class,
				 .nnegatives = auc->npredicted - class->nfalse_votes -
							   (class->support - class->nunpredicted),
				 .first_row = -1};
}

/*
 * Counts the pairs that the tie's positives win, and credits its rows unless rows is
 * NULL.  A negative gets only what exceeds the class's unvoted_credit.
 */
static void
close_tie(const CknnRocAuc *auc, const Tie *tie, Row *rows)
{
	Class *class = tie->class;
	int64 npositives_from_here =
		class->support - class->nunpredicted - tie->npositives_below;
	double nbeaten = (double) tie->nnegatives_below + (double) tie->nnegatives / 2;
	double positive = class->pair_weight * nbeaten;
	double negative = class->pair_weight *
					  ((double) npositives_from_here - (double) tie->npositives / 2);

	class->nwon += nbeaten * (double) tie->npositives;
	if (tie->npositives > 0)
		cknn_moments_repeat(&class->precisions,
							(double) npositives_from_here /
								(double) (auc->nrows - class->nunpredicted -
										  tie->npositives_below -
										  tie->nnegatives_below),
							tie->npositives);
	if (tie->share == 0)
		class->unvoted_credit = negative;
	for (int64 i = tie->first_row; rows != NULL && i >= 0; i = rows[i].next_tied)
		rows[i].credit +=
			rows[i].truth == class ? positive : negative - class->unvoted_credit;
}

/* Reads the shares in order.  rows may be NULL. */
static void
count_pairs(CknnRocAuc *auc, Row *rows)
{
	const Datum *values = auc->slot->tts_values;
	Tie tie = lowest_tie(auc, linitial(auc->classes));

	tuplesort_performsort(auc->sort);
	while (tuplesort_gettupleslot(auc->sort, true, false, auc->slot, NULL))
	{
		Class *class;
		int64 number;
		bool is_positive;

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(auc->slot);
		class = list_nth(auc->classes, DatumGetInt32(values[CLASS_NUMBER]));
		if (class != tie.class)
		{
			close_tie(auc, &tie, rows);
			tie = lowest_tie(auc, class);
		}
		if (DatumGetFloat8(values[SHARE]) != tie.share)
		{
			close_tie(auc, &tie, rows);
			tie = (Tie){.class = class,
						.share = DatumGetFloat8(values[SHARE]),
						.npositives_below = tie.npositives_below + tie.npositives,
						.nnegatives_below = tie.nnegatives_below + tie.nnegatives,
						.first_row = -1};
		}

		number = DatumGetInt64(values[ROW_NUMBER]);
		is_positive = DatumGetBool(values[IS_POSITIVE]);
		tie.npositives += is_positive;
		tie.nnegatives += !is_positive;
		if (rows == NULL)
			continue;
		if (is_positive)
			rows[number].truth = class;
		rows[number].next_tied = tie.first_row;
		tie.first_row = number;
	}
	close_tie(auc, &tie, rows);
}

static double
std_error(const CknnRocAuc *auc, const Row *rows)
{
	double unvoted_credit = 0;
	double variance = 0;
	ListCell *cell;

	foreach(cell, auc->classes)
		unvoted_credit += ((Class *) lfirst(cell))->unvoted_credit;
	for (int64 i = 0; i < auc->npredicted; i++)
		cknn_moments_add(&rows[i].truth->credits, rows[i].credit + unvoted_credit -
													  rows[i].truth->unvoted_credit);
	foreach(cell, auc->classes)
	{
		Class *class = lfirst(cell);

		cknn_moments_repeat(&class->credits, 0, class->nunpredicted);
		variance += class->credits.sum_sq;
	}
	return sqrt(variance);
}

CknnScore
cknn_roc_auc_end(CknnRocAuc *auc, bool with_error)
{
	List *scored = list_true_classes(auc);
	CknnScore score = {NAN, NAN};

	/*
	 * Where there are just two labels, scikit-learn goes by the greater alone.  The
	 * other's area differs only by rounding, but rounding can make or break a tie.
	 */
	if (list_length(auc->classes) == 2)
		scored = list_delete_first(scored);

	if (scored != NIL)
	{
		Row *rows = with_error ? palloc_extended(sizeof(Row) * auc->npredicted,
												 MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO)
							   : NULL;
		CknnMoments areas = {0};
		ListCell *cell;

		foreach(cell, scored)
			((Class *) lfirst(cell))->pair_weight =
				1 / (npairs(auc, lfirst(cell)) * list_length(scored));
		count_pairs(auc, rows);
		foreach(cell, scored)
			cknn_moments_add(&areas, ((Class *) lfirst(cell))->nwon /
										 npairs(auc, lfirst(cell)));
		score.value = cknn_moments_mean(&areas);
		if (rows != NULL)
		{
			score.std_error = std_error(auc, rows);
			pfree(rows);
		}
	}

	ExecDropSingleTupleTableSlot(auc->slot);
	tuplesort_end(auc->sort);
	return score;
}

/*
 * Of two classes this goes by the rarer, and otherwise by the mean.  A row with no
 * prediction has precision 0, and comes first among other classes' rows.  The standard
 * error is that of a proportion among the class's rows (Boyd, Eng and Page, 2013).
 */
CknnScore
cknn_roc_auc_precision(const CknnRocAuc *auc)
{
	List *classes = list_true_classes(auc);
	CknnMoments means = {0};
	double variance = 0;
	ListCell *cell;

	if (classes == NIL)
		return (CknnScore){NAN, NAN};
	if (list_length(classes) == 2)
		classes =
			list_delete_nth_cell(classes, ((Class *) linitial(classes))->support <
											  ((Class *) lsecond(classes))->support);
	foreach(cell, classes)
	{
		const Class *class = lfirst(cell);
		double mean = class->precisions.sum / (double) class->support;

		cknn_moments_add(&means, mean);
		variance += mean * fmax(1 - mean, 0) / (double) class->support;
	}
	return (CknnScore){cknn_moments_mean(&means),
					   sqrt(variance) / (double) means.count};
}

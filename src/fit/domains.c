/*
 * domains.c
 *		Noting what each feature column holds, so that a query's new values can be told.
 */
#include "postgres.h"

#include <math.h>

#include "lib/qunique.h"
#include "utils/memutils.h"

#include "fit/domains.h"
#include "fit/importance.h"
#include "fit/profile.h"
#include "fit/symbols.h"

/* A column matters from this part of an equal share of the distance. */
#define LEAST_IMPORTANCE 0.05

typedef struct Gathering
{
	const CknnFeature *feature;
	int count;
	uint32 known[2 * CKNN_MAX_KNOWN];
} Gathering;

static void
remove_repeats(Gathering *gathering)
{
	qsort(gathering->known, gathering->count, sizeof(uint32), cknn_known_compare);
	gathering->count = (int) qunique(gathering->known, gathering->count, sizeof(uint32),
									 cknn_known_compare);
}

/* Returns false once it has as many keys as are kept. */
static bool
gather(Gathering *gathering, Datum value)
{
	CknnKeys keys = cknn_domain_keys(gathering->feature, value);

	if (gathering->count + keys.count > (int) lengthof(gathering->known))
	{
		remove_repeats(gathering);
		if (gathering->count + keys.count > CKNN_MAX_KNOWN)
			return false;
	}
	for (int i = 0; i < keys.count; i++)
		gathering->known[gathering->count++] = (uint32) (keys.each[i] >> 32);
	return true;
}

static bool
gather_row(TupleTableSlot *slot, void *gathering)
{
	return gather(gathering, slot->tts_values[0]);
}

static void
find_known(const CknnModel *model, const CknnFeature *feature, CknnDomain *domain)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "cknn values",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Gathering *gathering = palloc(sizeof(Gathering));
	CknnValueCounts found = {0};

	gathering->feature = feature;
	gathering->count = 0;
	if (cknn_feature_kind(feature) == CKNN_KIND_CATEGORY)
		found =
			cknn_count_values(model, &feature->column, CKNN_BY_COUNT, CKNN_MAX_KNOWN);
	else
		cknn_sample_values(model, &feature->column, CKNN_WORD_ROWS, gather_row,
						   gathering);
	for (int i = 0; i < found.nvalues; i++)
		gather(gathering, found.values[i]);
	remove_repeats(gathering);

	MemoryContextSwitchTo(caller);
	domain->nknown = gathering->count;
	domain->known = memcpy(palloc(sizeof(uint32) * domain->nknown), gathering->known,
						   sizeof(uint32) * domain->nknown);
	MemoryContextDelete(context);
}

static List *
add_summary(List *summaries, const char *sql, int ndims)
{
	CknnSummary *summary = palloc(sizeof(CknnSummary));

	*summary =
		(CknnSummary){CKNN_SUMMARY_MOMENTS, sql, .ndims = ndims, .allows_gaps = true};
	return lappend(summaries, summary);
}

/* One pass counts the rows, and each feature's values that are not gaps. */
static List *
summarize(const CknnModel *model, const List *features)
{
	List *summaries = add_summary(NIL, "true", 1);
	ListCell *cell;

	foreach(cell, features)
	{
		CknnFeature unfilled = *(CknnFeature *) lfirst(cell);

		unfilled.fill = (CknnFill){0};
		if (unfilled.encoding == CKNN_ENCODING_FILL)
			unfilled.encoding = CKNN_ENCODING_NONE;
		if (cknn_feature_is_symbolic(&unfilled))
			summaries = add_summary(
				summaries, psprintf("(%s IS NULL)", cknn_column_sql(&unfilled.column)),
				1);
		else
			summaries = add_summary(summaries, cknn_feature_sql(&unfilled),
									cknn_feature_width(&unfilled));
	}
	cknn_summarize(model, summaries);
	return summaries;
}

static bool
matters(const CknnFeature *feature, const List *shares)
{
	ListCell *cell;

	foreach(cell, shares)
	{
		const CknnShare *share = lfirst(cell);

		if (share->column == &feature->column)
			return !(share->share * list_length(shares) < LEAST_IMPORTANCE);
	}
	return true;
}

CknnDomain *
cknn_domains_fit(const CknnModel *model, const CknnDomain *earlier)
{
	CknnDomain *domains = palloc0(sizeof(CknnDomain) * list_length(model->features));
	List *features = NIL;
	List *shares = NIL;
	List *summaries;
	int next = 1;
	ListCell *cell;

	foreach(cell, model->features)
		if (cknn_feature_has_domain(lfirst(cell)))
			features = lappend(features, lfirst(cell));
	if (features == NIL)
		return domains;
	summaries = summarize(model, features);
	if (earlier == NULL && cknn_model_learns_distance(model) &&
		list_length(model->features) > 1)
		shares = cknn_importance_measure(model);

	foreach(cell, model->features)
	{
		const CknnFeature *feature = lfirst(cell);
		CknnDomain *domain = &domains[foreach_current_index(cell)];
		const CknnSpread *all = ((CknnSummary *) linitial(summaries))->data;
		const CknnSpread *own;

		if (!cknn_feature_has_domain(feature))
			continue;
		own = ((CknnSummary *) list_nth(summaries, next++))->data;
		*domain =
			(CknnDomain){own->count < all->count,
						 earlier != NULL ? earlier[foreach_current_index(cell)].matters
										 : matters(feature, shares),
						 own->least, own->most};
		if (cknn_feature_is_symbolic(feature))
		{
			domain->has_gaps = own->most > 0;
			find_known(model, feature, domain);
		}
	}
	return domains;
}

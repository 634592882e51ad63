/*
 * encode.c
 *		Deciding how each feature column of a model becomes numbers.
 *
 * This reads the rows that have a target and pass the filter, whatever their other
 * features.
 */
#include "postgres.h"

#include "fit/encode.h"
#include "fit/kinds.h"
#include "fit/profile.h"
#include "fit/symbols.h"
#include "kernel/elementary.h"
#include "model/rows.h"
#include "model/source.h"

/* Returns a CknnSummary of each of these features. */
static List *
summarize_features(const CknnModel *model, const List *features, CknnSummaryKind kind)
{
	List *summaries = NIL;
	ListCell *cell;

	foreach(cell, features)
	{
		const CknnFeature *feature = lfirst(cell);
		CknnSummary *summary = palloc(sizeof(CknnSummary));

		*summary = (CknnSummary){kind, cknn_feature_sql(feature), feature->column.name,
								 .allows_gaps = true};
		if (kind == CKNN_SUMMARY_MOMENTS)
			summary->ndims = cknn_profile_width(model, feature);
		cknn_summary_reset(summary);
		summaries = lappend(summaries, summary);
	}

	/* A source that cannot be read yet has no texts, but means must have rows. */
	if (kind == CKNN_SUMMARY_MOMENTS || cknn_source_is_readable(model))
		cknn_summarize(cknn_rows_labelled(model), summaries);
	return summaries;
}

/* The feature that the model had of this name, or one that is read as it is */
static const CknnFeature *
find_old(const CknnModel *old, const CknnFeature *feature)
{
	ListCell *cell;

	foreach(cell, old->features)
		if (strcmp(((CknnColumn *) lfirst(cell))->name, feature->column.name) == 0)
			return lfirst(cell);
	return feature;
}

/* Where its values do not tell, a column stays what it was found to be before. */
static CknnKind
detect(const CknnFeature *feature, const CknnProfile *profile, const CknnModel *old)
{
	const CknnFeature *before = find_old(old, feature);
	CknnKind kind = cknn_kind_detect(profile);

	if ((kind == CKNN_KIND_OPEN || profile->nvalues == 0) &&
		before->encoding > CKNN_ENCODING_FILL &&
		cknn_model_given_kind(old, &before->column) == CKNN_KIND_OPEN &&
		cknn_kind_suits(cknn_feature_kind(before), feature->base_type))
		return cknn_feature_kind(before);
	if (kind == CKNN_KIND_OPEN)
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("column \"%s\" holds %s", feature->column.name,
				   cknn_kind_describe_mixture(profile)),
			errhint(
				"Say category or number in the option columns, which cknn_alter_model() takes together with features. Among numbers, other text is a gap."));
	return kind;
}

/*
 * Text of single numbers needs an encoding unless all are plain, and nothing is fitted.
 * profile is NULL for any other type.
 */
static void
encode(const CknnModel *model, const CknnModel *old, const CknnProfile *profile,
	   CknnFeature *feature)
{
	CknnKind kind = cknn_kind_declared(model, &feature->column);
	pg_tz *zone =
		model->zone != NULL ? model->zone : find_old(old, feature)->clock.zone;

	if (kind == CKNN_KIND_OPEN && profile != NULL)
		kind = detect(feature, profile, old);
	if (kind == CKNN_KIND_TIME && (zone != NULL || profile != NULL))
	{
		feature->encoding = CKNN_ENCODING_TIME;
		feature->clock = (CknnClock){zone, INFINITY};
	}
	else if (kind == CKNN_KIND_NUMBER && profile != NULL && profile->nvalues > 0 &&
			 profile->texts.nvectors == 0 &&
			 (model->fills_missing ||
			  profile->texts.counts[CKNN_TEXT_NUMBERS] < profile->nvalues))
		feature->encoding = CKNN_ENCODING_AMOUNT;
	else if (kind != CKNN_KIND_NUMBER && kind != CKNN_KIND_TIME)
		cknn_fit_symbols(model, kind, feature);
}

/*
 * Fits the means that fill gaps, and where times end.  If a model's only feature is a
 * vector, a NULL there is not filled: nothing is known of that row, as when its
 * embedding is yet to come.  A cvector, or a type that is read by a cast, can have no
 * other gaps, and so needs no means.
 */
static void
fit_fills(CknnModel *model)
{
	bool is_sole = list_length(model->features) == 1;
	List *filled = NIL;
	ListCell *cell;

	foreach(cell, model->features)
	{
		CknnFeature *feature = lfirst(cell);
		CknnInputKind kind;

		if (cknn_feature_is_symbolic(feature) ||
			(!model->fills_missing && feature->clock.zone == NULL))
			continue;
		kind = cknn_reader_create(feature->column.type, CurrentMemoryContext)->kind;
		if (!is_sole || (kind != CKNN_INPUT_VECTOR && kind != CKNN_INPUT_CAST))
			filled = lappend(filled, feature);
	}

	foreach(cell, summarize_features(model, filled, CKNN_SUMMARY_MOMENTS))
	{
		const CknnSummary *summary = lfirst(cell);
		const CknnSpread *spreads = summary->data;
		CknnFeature *feature = list_nth(filled, foreach_current_index(cell));
		CknnDoubles means = {summary->ndims, palloc(sizeof(double) * summary->ndims)};

		/* If the type does not give the width, a row did, so some row has a value. */
		if (means.ndims == 0 ||
			(cknn_feature_width(feature) != 0 && spreads[0].count == 0))
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg(
					"cannot fit the mean of column \"%s\", since no training row has a value there",
					summary->column),
				cknn_type_is_text(feature->base_type) &&
						cknn_feature_kind(feature) == CKNN_KIND_TIME
					? errhint(
						  "Times in text must be ISO 8601, as in 2024-12-25. Convert others in a view, with to_timestamp().")
					: errhint(
						  "Load the rows first, or leave the column out of the features."));
		for (int i = 0; i < means.ndims; i++)
			means.values[i] = spreads[i].mean;
		if (feature->clock.zone != NULL)
			feature->clock.last_day = spreads[0].most;
		if (model->fills_missing)
			feature->fill = (CknnFill){means, !is_sole || means.ndims == 1 ||
												  cknn_feature_is_encoded(feature)};
		if (!cknn_feature_is_encoded(feature))
			feature->encoding = CKNN_ENCODING_FILL;
	}
}

void
cknn_model_encode(CknnModel *model, const CknnModel *old)
{
	List *texts = NIL;
	List *profiles;
	int next = 0;
	ListCell *cell;

	model->features = cknn_features_plain(model->features);
	foreach(cell, model->features)
		if (cknn_type_is_text(((CknnFeature *) lfirst(cell))->base_type))
			texts = lappend(texts, lfirst(cell));
	profiles = summarize_features(model, texts, CKNN_SUMMARY_TEXTS);
	foreach(cell, model->features)
		encode(model, old,
			   list_member_ptr(texts, lfirst(cell))
				   ? ((CknnSummary *) list_nth(profiles, next++))->data
				   : NULL,
			   lfirst(cell));
	fit_fills(model);
}

/* Two categories differ in two indicators, each of which has this height. */
void
cknn_model_set_category_heights(CknnModel *model)
{
	double height = sqrt(0.5);
	ListCell *cell;

	if (model->metric == CKNN_METRIC_MANHATTAN)
		height = 0.5;
	else if (model->metric == CKNN_METRIC_CHEBYSHEV)
		height = 1;
	else if (model->metric == CKNN_METRIC_MINKOWSKI)
		height = cknn_exp2(-1 / model->power);

	/* The features may be shared with the model that this one was copied from. */
	model->features = cknn_features_copy(model->features);
	foreach(cell, model->features)
	{
		CknnFeature *feature = lfirst(cell);

		if (feature->categories != NULL)
			feature->categories->height = height;
		if (feature->values != NULL)
			feature->height = height;
	}
}

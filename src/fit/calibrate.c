/*
 * calibrate.c
 *		Calibrating a model, on rows whose targets it did not learn from.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "lib/qunique.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rls.h"

#include "fit/buckets.h"
#include "fit/calibrate.h"
#include "fit/encode.h"
#include "fit/importance.h"
#include "fit/likeness.h"
#include "fit/pitfalls.h"
#include "fit/profile.h"
#include "pg/catalog.h"
#include "pg/guc.h"
#include "search/ballot.h"
#include "search/confidence.h"

/* New values in this share of the rows are routine: the calibration covers them. */
#define ROUTINE_SHARE 0.1

typedef struct Tally
{
	CknnMapEntry entry;

	/* A group's rows so far.  For a class, 1 if training rows have it, and else 0. */
	int count;
} Tally;

typedef struct Collection
{
	CknnPredictor *predictor;
	CknnPitfalls pitfalls;
	int64 nunpredicted;
	bool is_leave_one_out;

	/* For classification */
	CknnLabels *labels;	   /* of the training rows */
	CknnFieldMap *classes; /* of Tally, for those rows and these */
	int nnew_labels;	   /* rows whose label no training row has */

	CknnFieldMap *groups; /* of Tally, or NULL */
	int64 npairs;		  /* of different rows in one group */

	MemoryContext context;
	CknnCase *cases;
	List *unknown; /* for each case, a Bitmapset of features */
	int count;
	int capacity;
} Collection;

/* A column matters if it has at least this part of an equal share of the distance. */
#define LEAST_IMPORTANCE 0.05

/* The hashes of the values that a symbolic column has held */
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

/*
 * Notes what each feature column holds, so that a query's new values can be recognized.
 * If there are earlier domains, those say which columns matter.
 */
static CknnDomain *
fit_domains(const CknnModel *model, const CknnDomain *earlier)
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

static double *
keep_numbers(const Collection *collection, const double *numbers, int count)
{
	return numbers == NULL
			   ? NULL
			   : memcpy(MemoryContextAlloc(collection->context, sizeof(double) * count),
						numbers, sizeof(double) * count);
}

static void
keep_label(Collection *collection, const CknnQuery *query, const CknnVote *vote,
		   CknnCase *kept)
{
	CknnPredictor *predictor = collection->predictor;
	CknnShares shares = vote->evidence.shares;
	const Tally *class = cknn_map_enter(collection->classes, query->target);

	collection->nnew_labels += class->count == 0;
	kept->stratum = cknn_label_stratum(predictor, query->target);
	kept->true_class =
		cknn_label_position(predictor, vote->labels, shares.count, query->target);
	kept->true_share = kept->true_class >= 0 ? vote->shares[kept->true_class] : 0;
	kept->is_stray =
		predictor->model->scope != NULL && kept->true_share == 0 &&
		!cknn_labels_scope_has(collection->labels, query->scope, query->target,
							   collection->is_leave_one_out);
	kept->evidence.shares.values =
		keep_numbers(collection, shares.values, shares.count);
	kept->evidence.shares.base_rates =
		keep_numbers(collection, shares.base_rates, shares.count);
}

static void
keep_unknown(Collection *collection, const CknnQuery *query)
{
	MemoryContext caller = MemoryContextSwitchTo(collection->context);
	Bitmapset *features = NULL;
	Datum *names = NULL;
	int count = 0;
	ListCell *cell;

	if (query->unknown != NULL)
		deconstruct_array(query->unknown, TEXTOID, -1, false, TYPALIGN_INT, &names,
						  NULL, &count);
	foreach(cell, collection->predictor->model->features)
		if (count > 0 && strcmp(TextDatumGetCString(*names),
								((CknnColumn *) lfirst(cell))->name) == 0)
		{
			features = bms_add_member(features, foreach_current_index(cell));
			names++;
			count--;
		}
	collection->unknown = lappend(collection->unknown, features);
	MemoryContextSwitchTo(caller);
}

/*
 * A query that rests on an unknown value is not accepted, so such rows must not count
 * toward accepting the others.
 */
static void
weigh_unknown(Collection *collection, CknnDomain *domains, int nfeatures)
{
	ListCell *cell;

	for (int i = 0; i < nfeatures; i++)
	{
		int count = 0;

		foreach(cell, collection->unknown)
			count += bms_is_member(i, lfirst(cell));
		domains[i].matters &= count < ROUTINE_SHARE * collection->count;
		foreach(cell, collection->unknown)
			collection->cases[foreach_current_index(cell)].rests_on_unknown |=
				domains[i].matters && bms_is_member(i, lfirst(cell));
	}
}

static void
collect(const CknnQuery *query, void *arg)
{
	Collection *collection = arg;
	CknnPredictor *predictor = collection->predictor;
	CknnBallot ballot =
		cknn_ballot_cast(predictor, query->neighbors, query->neighbors.count);
	CknnVote vote = cknn_vote_take(predictor, query, &ballot);
	CknnCase *kept;

	collection->nunpredicted += ballot.count == 0;
	cknn_pitfalls_note(query, &collection->pitfalls);
	if (isinf(vote.evidence.remoteness))
		return;

	if (MemoryContextMemAllocated(collection->context, false) > cknn_work_mem_nbytes())
		ereport(
			ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("the calibration rows' votes do not fit in cknn.work_mem"),
			errhint(
				"Raise cknn.work_mem, or in cknn_calibrate(), lower the option sample to %d.",
				collection->count - 1));
	if (collection->count == collection->capacity)
	{
		collection->capacity *= 2;
		collection->cases =
			repalloc(collection->cases, sizeof(CknnCase) * collection->capacity);
	}
	if (collection->groups != NULL)
	{
		const CknnOperand *group = &query->operands.items[query->operands.count - 1];

		Assert(query->operands.count == predictor->conditions.count);
		if (group->count > 0)
			collection->npairs +=
				((Tally *) cknn_map_enter(collection->groups, group->values[0]))
					->count++;
	}
	kept = &collection->cases[collection->count++];
	*kept = (CknnCase){vote.evidence};
	keep_unknown(collection, query);
	if (collection->classes == NULL)
		kept->true_value = DatumGetFloat8(query->target);
	else
		keep_label(collection, query, &vote, kept);
}

static void
rate_classes(CknnModel *model)
{
	CknnValueCounts classes = cknn_count_values(model, model->target, CKNN_BY_COUNT, 0);
	int count = (int) Min(classes.nvalues, CKNN_MAX_STRATA);

	model->rated_labels =
		cknn_make_array(getBaseType(model->target->type), classes.values, count);
	model->base_rates = (CknnDoubles){count, palloc(sizeof(double) * count)};
	for (int i = 0; i < count; i++)
		model->base_rates.values[i] =
			(double) classes.counts[i] / (double) classes.nrows;
}

/* Notes the training rows' labels, and gives the model them if they are just two. */
static void
read_classes(Collection *collection, CknnModel *model)
{
	CknnPredictor *predictor = cknn_predictor_make(model);
	CknnField *field = predictor->row_type.target;
	const List *labels;
	ListCell *cell;

	collection->labels = cknn_labels_create(predictor);
	collection->classes = cknn_map_create(field, sizeof(Tally), CurrentMemoryContext);
	labels = cknn_labels_of_model(collection->labels);
	foreach(cell, labels)
	{
		Tally *class =
			cknn_map_enter(collection->classes, ((CknnMapEntry *) lfirst(cell))->key);

		class->count = 1;
	}
	if (labels == NIL || !OidIsValid(get_array_type(field->type)))
		return;
	rate_classes(model);
	if (list_length(labels) == 2)
		model->two_labels =
			cknn_make_array(field->type,
							(Datum[]){((CknnMapEntry *) linitial(labels))->key,
									  ((CknnMapEntry *) lsecond(labels))->key},
							2);
}

static void
reject_training_rows(const CknnModel *model, Oid test)
{
	ereport(
		ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		errmsg("cannot calibrate model \"%s\" on its own training rows", model->name),
		errdetail("\"%s\" has rows that the model holds, so it would seem too sure.",
				  get_rel_name(test)),
		errhint(
			"Omit test to use leave-one-out, or pass rows that are not in the model."));
}

/*
 * Whether the test has training rows.  match may keep such a row from finding itself,
 * so this searches without match.
 */
static bool
match_hides_training_rows(const CknnModel *model, CknnQueries rows)
{
	CknnModel *unmatched = cknn_model_copy(model);
	CknnPredictor *predictor;
	CknnPitfalls pitfalls;

	unmatched->match = NIL;
	predictor = cknn_predictor_make(unmatched);
	pitfalls = cknn_pitfalls_begin(predictor, &rows);
	cknn_search_batch(predictor, &rows, model->k, cknn_pitfalls_note, &pitfalls);
	return cknn_pitfalls_found_training_rows(&pitfalls, model->k);
}

static void
keep_to_unlearned(const CknnModel *model, CknnQueries *rows)
{
	const char *held_out_sql;

	if (OidIsValid(rows->relid))
	{
		bool has_only_training_rows =
			rows->relid == model->relid ||
			(model->filter == NULL &&
			 list_member_oid(find_all_inheritors(model->source, NoLock, NULL),
							 rows->relid));

		if (has_only_training_rows ||
			(model->match != NIL && match_hides_training_rows(model, *rows)))
			reject_training_rows(model, rows->relid);
		return;
	}
	if (model->holdout.digest != cknn_buckets_digest(model))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot tell which rows model \"%s\" did not learn from",
				   model->name),
			errdetail("It knows rows by their positions, and they have changed since."),
			errhint(
				"Pass other rows as test, or train it again.  A primary key avoids this."));
	held_out_sql = cknn_buckets_sql(model, cknn_buckets_held_out(model));
	if (rows->filter == NULL)
	{
		rows->filter = held_out_sql;
		return;
	}

	/* It must be one expression by itself.  The line break ends a trailing comment. */
	cknn_parse_filter(model->source, rows->filter, "query_filter", true);
	rows->filter = psprintf("(%s\n) AND %s", rows->filter, held_out_sql);
}

void
cknn_model_calibrate(CknnModel *model, CknnQueries rows, int elevel)
{
	Collection collection = {.is_leave_one_out = !OidIsValid(rows.relid),
							 .capacity = 64};
	CknnCalibration *calibration = palloc(sizeof(CknnCalibration));
	bool has_held_out = collection.is_leave_one_out && model->holdout.nbuckets > 0;
	CknnDomain *domains;

	cknn_model_drop_calibration(model);
	rows.with_targets = true;
	if (has_held_out && model->time != NULL)
		cknn_follow_time(model);
	if (model->holdout.nbuckets > 0)
		keep_to_unlearned(model, &rows);
	rows.checks_domains = true;
	if (model->task == CKNN_TASK_CLASSIFICATION)
		read_classes(&collection, model);

	/* Held-out rows are checked against the others, as new rows will be against all. */
	model->domains = domains = fit_domains(
		has_held_out ? cknn_buckets_restrict(
						   model, cknn_buckets_except(cknn_buckets_held_out(model)))
					 : model,
		NULL);
	collection.predictor = cknn_predictor_make(
		collection.is_leave_one_out
			? cknn_buckets_voters(model, cknn_buckets_held_out(model))
			: model);
	if (model->groups != NULL && collection.is_leave_one_out)
		collection.groups =
			cknn_map_create(&collection.predictor->conditions
								 .items[collection.predictor->conditions.nmatched]
								 .field,
							sizeof(Tally), CurrentMemoryContext);
	collection.pitfalls = cknn_pitfalls_begin(collection.predictor, &rows);
	collection.context = AllocSetContextCreate(CurrentMemoryContext, "cknn calibration",
											   ALLOCSET_DEFAULT_SIZES);
	collection.cases =
		MemoryContextAlloc(collection.context, sizeof(CknnCase) * collection.capacity);

	cknn_search_batch(collection.predictor, &rows, model->k, collect, &collection);
	if (cknn_pitfalls_found_training_rows(&collection.pitfalls, model->k))
		reject_training_rows(model, rows.relid);
	if (collection.count == 0)
	{
		CknnCause cause =
			cknn_pitfalls_explain(&collection.pitfalls, collection.nunpredicted);

		cknn_model_drop_calibration(model);
		ereport(elevel, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("there are no rows to calibrate model \"%s\" on", model->name),
				errdetail("%s", cause.detail), errhint("%s", cause.hint));
		MemoryContextDelete(collection.context);
		return;
	}

	if (collection.nnew_labels > 0)
		ereport(
			NOTICE,
			errmsg_plural(
				"%d of %d calibration rows has a label that no training row has",
				"%d of %d calibration rows have a label that no training row has",
				collection.nnew_labels, collection.nnew_labels, collection.count),
			errdetail(
				"No label_set can hold such a label, so sets may cover too few queries."),
			errhint("Add training rows of those labels."));
	if (collection.pitfalls.ntwinned == collection.pitfalls.nrows)
		ereport(
			NOTICE,
			errmsg("every row of \"%s\" has the features and target of a training row",
				   get_rel_name(rows.relid)),
			errdetail("If they are copies, the model will seem too sure."),
			errhint("Omit test to use leave-one-out."));
	weigh_unknown(&collection, domains, list_length(model->features));
	*calibration = cknn_calibration_fit(
		collection.cases, collection.count,
		collection.classes != NULL ? list_length(cknn_map_entries(collection.classes))
								   : 0,
		model->base_rates.ndims,
		fmax(1 + 2 * (double) collection.npairs / collection.count,
			 collection.is_leave_one_out ? model->holdout.ncopies : 1),
		has_held_out && model->time != NULL);
	calibration->sees_all_rows =
		check_enable_rls(model->source, InvalidOid, true) != RLS_ENABLED;
	model->calibration = calibration;
	if (has_held_out)
		model->domains = fit_domains(model, domains);
	MemoryContextDelete(collection.context);
}

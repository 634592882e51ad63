/*
 * predictor.c
 *		A model made ready for searching, cached for each backend.
 *
 * All roles share an entry, so each use checks that the role may know the model's fit.
 */
#include "postgres.h"

#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "index/page.h"
#include "model/rows.h"
#include "model/stored.h"
#include "pg/prepared.h"
#include "search/predictor.h"
#include "search/scoped.h"

#define MAX_CACHED 64

/* A fit that is applied in less time is no slower than reading the index. */
#define LEAST_SPARED_NS 150

/* Oldest first, in TopMemoryContext */
static List *cache = NIL;

static uint64 ninvalidations = 0;

/* The source matters too: renaming one of its columns does not touch the view. */
static void
invalidate(Datum arg, Oid relid)
{
	ListCell *cell;

	ninvalidations++;
	foreach(cell, cache)
	{
		CknnPredictor *entry = lfirst(cell);

		if (relid == InvalidOid || relid == entry->model->relid ||
			relid == entry->model->fit.table ||
			list_member_oid(entry->layout.relations, relid))
			entry->is_valid = false;
	}
}

/* Entries also hold the functions that order and print ids and targets. */
static void
invalidate_all(Datum arg, int cache_id, uint32 hash)
{
	invalidate(arg, InvalidOid);
}

typedef struct Class
{
	Datum label;
	double size;
} Class;

static int
compare_classes(const void *a, const void *b, void *field)
{
	return cknn_field_compare(field, ((const Class *) a)->label,
							  ((const Class *) b)->label);
}

static Datum *
list_labels(const CknnPredictor *predictor, ArrayType *array)
{
	const CknnField *field = predictor->row_type.target;
	Datum *labels;
	int count;

	deconstruct_array(array, field->type, field->length, field->by_value,
					  field->alignment, &labels, NULL, &count);
	return labels;
}

/*
 * Sorts the classes for searching.  Their stored order cannot be trusted, since a
 * restore can change the collation.
 */
static void
sort_classes(CknnPredictor *predictor)
{
	const CknnModel *model = predictor->model;
	CknnField *field = predictor->row_type.target;
	Class *classes = palloc(sizeof(Class) * model->class_sizes.ndims);

	predictor->labels = list_labels(predictor, model->classes);
	predictor->nclasses = model->class_sizes.ndims;
	for (int i = 0; i < predictor->nclasses; i++)
		classes[i] = (Class){predictor->labels[i], model->class_sizes.values[i]};
	qsort_arg(classes, predictor->nclasses, sizeof(Class), compare_classes, field);

	predictor->class_sizes = palloc(sizeof(double) * predictor->nclasses);
	for (int i = 0; i < predictor->nclasses; i++)
	{
		predictor->labels[i] = classes[i].label;
		predictor->class_sizes[i] = classes[i].size;
		if (model->class_weights == NULL &&
			(i == 0 || classes[i].size < predictor->unlisted_size))
			predictor->unlisted_size = classes[i].size;
	}
}

/* A table that had no key when the model was made may have been divided since. */
void
cknn_predictor_require_unique_ids(const CknnPredictor *predictor)
{
	const CknnModel *model = predictor->model;

	if (model->id != NIL && ((CknnColumn *) llast(model->id))->attnum < 0 &&
		(predictor->layout.shards.are_managed ||
		 (list_length(model->id) == 1 && list_length(predictor->layout.relations) > 1)))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("model \"%s\" identifies rows by ctid, which is not unique among %s",
				   model->name,
				   predictor->layout.shards.are_managed ? "shards" : "child tables"),
			errhint(
				"Create it again, with a primary key on its table or the option id."));
}

CknnPredictor *
cknn_predictor_make(const CknnModel *model)
{
	CknnPredictor *predictor = palloc0(sizeof(CknnPredictor));

	predictor->model = model;
	predictor->serial = cknn_prepared_new_owner();
	predictor->layout = cknn_layout(model->source);
	if (predictor->layout.shards.are_managed || model->candidates > 0)
		cknn_predictor_require_unique_ids(predictor);
	predictor->unlisted_size = 1;
	cknn_row_type_init(&predictor->row_type, cknn_rows_fields(model),
					   model->row_weights != NULL);
	predictor->row_type.shuffles_ties = model->shuffles_ties;
	predictor->conditions = cknn_conditions_make(model);
	predictor->cached_type = predictor->row_type;
	cknn_row_type_extend(&predictor->cached_type,
						 cknn_conditions_columns(&predictor->conditions,
												 predictor->conditions.nmatched));
	if (model->scope != NULL)
		cknn_field_init(&predictor->scope, model->scope);
	if (model->classes != NULL)
		sort_classes(predictor);
	if (model->rated_labels != NULL)
		predictor->rated_labels = list_labels(predictor, model->rated_labels);
	if (model->two_labels != NULL)
		predictor->two_labels = list_labels(predictor, model->two_labels);
	return predictor;
}

double
cknn_predictor_class_size(CknnPredictor *predictor, Datum label)
{
	int position = cknn_field_search(predictor->row_type.target, predictor->labels,
									 predictor->nclasses, label);

	return position < 0 ? predictor->unlisted_size : predictor->class_sizes[position];
}

static CknnPredictor *
load(Oid relid)
{
	uint64 ninvalidations_before = ninvalidations;
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "cknn model", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	CknnModel *model = cknn_view_read(relid);
	CknnPredictor *entry;

	cknn_fit_check_access(model);
	cknn_fit_require(model);
	entry = cknn_predictor_make(model);

	entry->may_have_index =
		cknn_model_may_have_index(entry->model) && entry->layout.shards.count == 0;
	if (entry->may_have_index)
	{
		CknnStatement statement;

		cknn_rows_begin(&statement, entry->model);
		cknn_rows_vector_sql(&statement, entry->model);
		entry->vector_ns = statement.row_ns;
		entry->fit_indexes = cknn_model_fit_indexes(model);
		entry->has_whole_vectors =
			entry->fit_indexes != NIL && entry->vector_ns > LEAST_SPARED_NS &&
			cknn_transform_output_dims(&model->transform) <= CKNN_MAX_WHOLE_DIMS;
	}
	if (entry->model->scope != NULL)
		cknn_scoped_read_statistics(entry);
	entry->context = context;

	/* An invalidation that came during loading may concern a table already read. */
	entry->is_valid = ninvalidations == ninvalidations_before;

	MemoryContextSwitchTo(TopMemoryContext);
	cache = lappend(cache, entry);
	MemoryContextSetParent(context, TopMemoryContext);
	MemoryContextSwitchTo(caller);
	return entry;
}

CknnPredictor *
cknn_predictor_open(Oid relid)
{
	CknnPredictor *entry;
	ListCell *cell;

	cknn_model_lock(relid);
	foreach(cell, cache)
	{
		entry = lfirst(cell);
		if (entry->model->relid == relid && entry->is_valid)
		{
			cknn_pin(&entry->npins);
			cknn_fit_check_access(entry->model);
			return entry;
		}
	}

	/* Free outdated entries, and make room for one more.  Those in use stay for now. */
	foreach(cell, cache)
	{
		entry = lfirst(cell);
		if (entry->npins > 0 || (entry->is_valid && list_length(cache) < MAX_CACHED))
			continue;
		cache = foreach_delete_current(cache, cell);
		MemoryContextDelete(entry->context);
	}
	entry = load(relid);
	cknn_pin(&entry->npins);
	return entry;
}

void
cknn_predictor_cache_init(void)
{
	CacheRegisterRelcacheCallback(invalidate, (Datum) 0);
	CacheRegisterSyscacheCallback(PROCOID, invalidate_all, (Datum) 0);
	CacheRegisterSyscacheCallback(CASTSOURCETARGET, invalidate_all, (Datum) 0);
}

/*
 * model.h
 *		Models, which are views over their training rows.
 *
 * The view's columns are found by name.  One that a model no longer needs is NULL.
 *
 * 	id, id_2, ...	the source's key
 * 	scope			only with scope_by
 * 	shard			only if the source is partitioned by LIST: its key
 * 	target
 * 	features		a column, or an expression that transform/expression.h describes
 * 	vector			the search vector: a stored column, or an expression
 * 	projection		a constant, unless it is in the fit
 * 	classes			a constant array cast to text: if the target is an enum, its labels
 * 	settings		a constant
 * 	named			only if the settings name columns: a row of those, cast to text,
 * 					which keeps them from being dropped and follows their renaming
 * 	fit				only if something was fitted: the table that keeps it
 *
 * Every role can read a view's definition, so nothing in it was fitted to rows.  Views
 * of formats 1 and 2 have no fit's table, and spell everything out: see
 * docs/formats.md.
 *
 * Its WHERE clause tests the target and each required feature for NULL, and then
 * applies the user's filter.  Anyone can write such a view, so reading one trusts
 * nothing in it.  Searches read the source that it names: see rows.h.
 */
#ifndef CKNN_MODEL_H
#define CKNN_MODEL_H

#include "datatype/timestamp.h"
#include "nodes/parsenodes.h"
#include "utils/jsonb.h"

#include "kernel/metric.h"
#include "pg/names.h"
#include "pg/statement.h"
#include "stats/calibration.h"
#include "transform/domain.h"
#include "transform/expression.h"

/* A new layout of the view needs a new number.  Old ones must stay readable. */
#define CKNN_MODEL_FORMAT 3

#define CKNN_MAX_K 100000

/* The hash buckets that training rows are divided into */
#define CKNN_ROW_BUCKETS 1024

/* A network's dimensions by default, the same if it reads words, and at most */
#define CKNN_NETWORK_DIMS 16
#define CKNN_EMBEDDING_DIMS 64
#define CKNN_MAX_NETWORK_DIMS 128

/* These limits keep a vote's sums finite. */
#define CKNN_MAX_CLASS_WEIGHT 1e9
#define CKNN_MAX_ROW_WEIGHT 1e30

typedef enum CknnTask
{
	CKNN_TASK_CLASSIFICATION,
	CKNN_TASK_REGRESSION,
} CknnTask;

typedef enum CknnObjectiveId
{
	CKNN_OBJECTIVE_DEFAULT, /* by the task and the class weights */
	CKNN_OBJECTIVE_ACCURACY,
	CKNN_OBJECTIVE_BALANCED_ACCURACY,
	CKNN_OBJECTIVE_MACRO_F1,
	CKNN_OBJECTIVE_ROC_AUC,
	CKNN_OBJECTIVE_AVERAGE_PRECISION,
	CKNN_OBJECTIVE_LOG_LOSS,
	CKNN_OBJECTIVE_R2, /* this and the rest are for regression */
	CKNN_OBJECTIVE_MAE,
} CknnObjectiveId;

/* A column, and the name that it had when the settings were written */
typedef struct CknnAlias
{
	const char *name;
	CknnColumn *column;
} CknnAlias;

/* An entry of the option columns */
typedef struct CknnGivenKind
{
	CknnColumn column; /* first, so that a list of these is also one of columns */
	CknnKind kind;
} CknnGivenKind;

/* The rows whose targets took no part in learning or choosing: see fit/buckets.h */
typedef struct CknnHoldout
{
	int64 seed;
	int nbuckets;	   /* the first so many; 0 if nothing was learned from targets */
	int64 digest;	   /* see cknn_buckets_digest() */
	bool hashes_bytes; /* as format 2 did, and not UTF-8 */
	CknnDoubles cuts;  /* rising times between the buckets, if the model has a time */
	double ncopies;	   /* see count_copies() in fit/likeness.c */
} CknnHoldout;

/* What cknn_train() reported */
typedef struct CknnTrained
{
	TimestampTz at; /* 0 if the model was not trained */
	int64 nrows;
	double score; /* NaN once its answers have changed */
} CknnTrained;

/*
 * Where a model keeps what was fitted to rows.  The packed fit has two sections, each
 * with its own digest: the pipeline, and the statistics that votes and confidence need.
 * An index names just the first, so it outlasts a new calibration.
 */
typedef struct CknnFit
{
	Oid table; /* may be InvalidOid */
	bool has_pipeline;
	CknnHash pipeline; /* just the digest, until it is read */
	pg_uuid_t salt;	   /* of the pipeline */
	bool has_statistics;
	pg_uuid_t statistics;

	bool is_current; /* false in a variant, which may have another pipeline */
	bool is_unread;	 /* the model has only what its view shows, and cannot search */

	/* What the view tells of an unread fit */
	bool has_calibration;
	bool has_given_matrix;
	bool allows_nulls;	 /* in its features: all do, or none */
	bool keeps_all_dims; /* its dims are as many as its features, whose number is
							private */
} CknnFit;

/* What a model may do with the column that stores its vectors */
typedef enum CknnColumnUse
{
	CKNN_COLUMN_NONE,
	CKNN_COLUMN_SHARED, /* it was there, and is only read */
	CKNN_COLUMN_OWN,	/* it goes or is made again when the vectors change */
	CKNN_COLUMN_PUBLIC, /* the same, even if that publishes a fitted pipeline */
} CknnColumnUse;

/* Unless a user names it, a model's column is its name and this. */
#define CKNN_COLUMN_SUFFIX "vector"

/* Few exist at a time, so fields are ordered by meaning. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding) */
typedef struct CknnModel
{
	Oid relid;
	const char *name;
	int format;
	CknnTask task;
	CknnFit fit;

	/* The source, and CknnColumns of it */
	Oid source;
	List *id;
	CknnColumn *scope; /* may be NULL */
	CknnColumn *shard; /* may be NULL */
	CknnColumn *target;
	List *features;		/* of CknnFeature */
	List *categorical;	/* those that are categories whatever their type */
	List *columns;		/* of CknnGivenKind */
	CknnColumn *stored; /* holds the search vectors; NULL if not materialized */
	CknnColumnUse column_use;
	const CknnHeld *held;	 /* if its view gives public vectors by a holder */
	List *match;			 /* of CknnComparison */
	CknnColumn *groups;		 /* may be NULL */
	CknnColumn *row_weights; /* may be NULL */
	CknnColumn *time;		 /* may be NULL */
	bool found_time;		 /* and was not given it */
	bool has_no_time;		 /* so none is looked for */
	Node *filter;			 /* on the source as range table entry 1; may be NULL */
	const char *part_sql; /* a variant's further condition on its rows; may be NULL */

	/* The search.  Correlation is cosine, after a transform that centers rows. */
	CknnTransform transform;
	CknnDoubles multipliers; /* as they were given: for each feature, or each column */
	bool is_standardized;	 /* the transform's scale was fitted, not given */
	bool learns_scale;		 /* and was then multiplied by learned weights */
	bool fills_missing;
	bool is_supervised; /* its projection is learned from the targets */
	bool is_network;	/* and is a network */
	bool embeds;		/* in a trial: that network is the one that reads words */

	/*
	 * How to make its projection again.  CKNN_METHOD_MATRIX stands for PCA, unless it
	 * is supervised.  There are no output_dims if it has no projection, or one that was
	 * given as numbers.
	 */
	CknnRecipe recipe;

	CknnMetric metric;
	double power;
	int k;
	int candidates; /* or 0 */
	bool shuffles_ties;

	/* The vote */
	double max_distance; /* may be infinite */
	CknnWeighting weighting;
	CknnDoubles rank_weights;
	double temperature; /* 0 until it is fitted */
	bool fits_temperature;
	bool weighs_classes;
	const char *class_weights; /* a JSON object, as it was given; NULL if balanced */
	ArrayType *classes;		   /* labels of the target's base type, if it weighs them */
	CknnDoubles class_sizes;   /* what their votes are divided by */

	CknnObjectiveId objective;
	CknnHoldout holdout;
	CknnTrained trained;
	const CknnCalibration *calibration; /* may be NULL */
	ArrayType *two_labels; /* of the base type, if it was calibrated with just two */

	/* The commonest labels and their shares; not in calibrations before 0.3.0 */
	ArrayType *rated_labels;
	CknnDoubles base_rates;

	const CknnDomain *domains; /* of its features, with a calibration; may be NULL */

	/* While it is trained: the zone in which times get their parts */
	pg_tz *zone;

	/* While it is saved */
	bool wants_index;
	bool is_untrained; /* so it gets a fit's table, and no fit */

	/* While it is configured: a CknnLeftOut for each column that "*" did not take */
	List *left_out;

	/* While its settings are read: a CknnAlias for each column that they name */
	bool is_being_read;
	List *aliases;
} CknnModel;

static inline void
cknn_model_drop_calibration(CknnModel *model)
{
	model->calibration = NULL;
	model->domains = NULL;
	model->two_labels = model->rated_labels = NULL;
	model->base_rates = (CknnDoubles){0};
}

static inline bool
cknn_model_is_learned(const CknnModel *model)
{
	return model->recipe.output_dims > 0 && model->recipe.method == CKNN_METHOD_MATRIX;
}

/* Whether its targets shaped its distance */
static inline bool
cknn_model_learns_distance(const CknnModel *model)
{
	return model->learns_scale || model->is_supervised;
}

static inline bool
cknn_model_reads_entries(const CknnModel *model)
{
	return model->is_network && cknn_features_count_words(model->features) > 0;
}

/* The copy shares its parts, which configuring replaces and never overwrites. */
static inline CknnModel *
cknn_model_copy(const CknnModel *model)
{
	CknnModel *copy = memcpy(palloc(sizeof(CknnModel)), model, sizeof(CknnModel));

	copy->fit.is_current = false;
	return copy;
}

static inline CknnPipeline
cknn_model_pipeline(const CknnModel *model)
{
	return (CknnPipeline){model->features, model->transform};
}

/* NULL if it has none */
static inline const CknnProjection *
cknn_model_projection(const CknnModel *model)
{
	return cknn_transform_projection(&model->transform);
}

/* Whether its features and transform are only the public part of its pipeline */
static inline bool
cknn_model_lacks_pipeline(const CknnModel *model)
{
	return model->fit.is_unread && model->fit.has_pipeline;
}

static inline CknnWeights
cknn_model_weights(const CknnModel *model)
{
	return (CknnWeights){model->weighting, model->rank_weights.values,
						 model->temperature, model->metric};
}

/* Records the projection's recipe, if it has one, so that it can be made again. */
static inline void
cknn_model_note_recipe(CknnModel *model)
{
	const CknnProjection *projection = cknn_model_projection(model);

	if (projection != NULL && cknn_projection_has_recipe(projection))
		model->recipe = projection->recipe;
}

/* choices.c: the text of options that take one of several forms */
extern CknnTask cknn_task_parse(const char *name);
extern const char *cknn_task_name(CknnTask task);
extern void cknn_metric_set(CknnModel *model, NullableDatum value);
extern const char *cknn_metric_print(const CknnModel *model);
extern void cknn_weights_set(CknnModel *model, NullableDatum value);
extern const char *cknn_weights_print(const CknnModel *model);
extern void cknn_objective_set(CknnModel *model, NullableDatum value);
extern const char *cknn_objective_print(const CknnModel *model);
extern const char *cknn_objective_name(CknnObjectiveId objective);
extern const char *cknn_model_method_name(const CknnModel *model);
extern void cknn_scale_set(CknnModel *model, NullableDatum value);
extern const char *cknn_scale_print(const CknnModel *model);
extern void cknn_kinds_set(CknnModel *model, NullableDatum value);
extern const char *cknn_kinds_print(const CknnModel *model);

/* Names an option in an error's context. */
extern void cknn_option_error_callback(void *name);

/* What the options columns and categorical say of it */
extern CknnKind cknn_model_given_kind(const CknnModel *model, const CknnColumn *column);

/* check.c */

/* These raise an error if the model cannot search for k, or its parts do not fit. */
extern void cknn_model_check_k(const CknnModel *model, int k);
extern void cknn_model_check_columns(const CknnModel *model);
extern void cknn_model_check(const CknnModel *model);

extern void cknn_reject_components(int ncomponents, int nfeatures);

/* Raises the error for a weight outside 0 to CKNN_MAX_ROW_WEIGHT. */
extern void cknn_reject_row_weight(const CknnModel *model, const char *id,
								   double weight);

/* Why what was stored for it does not agree with its options, or NULL */
extern const char *cknn_model_find_mismatch(const CknnModel *model);

/* Whether its categories, or anything in its pipeline, reveal its rows */
extern bool cknn_model_has_private_categories(const CknnModel *model);
extern bool cknn_model_has_private_pipeline(const CknnModel *model);

/* Whether its labels, calibration or scores were fitted to its rows */
extern bool cknn_model_has_statistics(const CknnModel *model);

/* settings.c */

extern char *cknn_settings_print(const CknnModel *whole);

/* The CknnColumns that the settings name, each once */
extern List *cknn_settings_columns(const CknnModel *model);

/*
 * The model must already have its projection and its classes.  named lists the
 * CknnColumns in the view's column "named".
 */
extern void cknn_settings_read(CknnModel *model, Jsonb *json, const List *named);

/* fit.c */

/*
 * Completes a model from its fit.  The caller must check that the role may know it.
 * The first returns false if the fit is missing or damaged; for the second that is an
 * error.
 */
extern bool cknn_fit_read(CknnModel *model);

/* The same, but a fit that can no longer be decoded counts as lost. */
extern bool cknn_fit_try_read(CknnModel *model);

/* Raises an error unless the model's owner may read its fit's table. */
extern void cknn_fit_check_owner(const CknnModel *model);
extern void cknn_fit_require(CknnModel *model);

/* Raises an error if the model has a fit, and the role may not use it. */
extern void cknn_fit_check_access(const CknnModel *model);

/* Gives a changed model the names that its fit will have.  old may be NULL. */
extern void cknn_fit_prepare(const CknnModel *old, CknnModel *model);

/* Whether it was only declared */
extern bool cknn_fit_is_untrained(const CknnFit *fit);

/* For a model whose fit is not in its table: a sentence on why, and the error */
extern char *cknn_fit_describe_loss(const CknnModel *model);
extern void cknn_fit_reject_lost(const CknnModel *model);

/* Whether the model has a fit's table, and one role owns both */
extern bool cknn_fit_is_owned(const CknnModel *model);

/* Writes what was prepared, in a new table if need be.  The view may be yet to come. */
extern void cknn_fit_write(CknnModel *model, Oid schema);

/* Deletes from the table whatever no view or index names. */
extern void cknn_fit_prune(Oid table);

/* Drops the old model's calibration and score if the answers may differ. */
extern void cknn_fit_follow(const CknnModel *old, CknnModel *model);

/* view_write.c */

/* Creates or replaces the view. */
extern void cknn_view_write(CknnModel *model, const char *view_sql);

/* Raises any error that its columns' types would cause in writing it. */
extern void cknn_view_check_types(const CknnModel *model);

/* view_retype.c */

/* Raises an error if the column must change, and something relies on it. */
extern bool cknn_view_needs_retype(Oid relid, const CknnColumn *old,
								   const CknnColumn *new);

/* The view must be locked, and replaced next. */
extern void cknn_view_retype(Oid relid, const CknnColumn *old, const CknnColumn *new);

/* view_read.c */

/*
 * These raise an error if the relation is not a model.  The first needs the view
 * locked.  The second leaves any fit unread.
 */
extern Oid cknn_view_source(Oid relid);
extern CknnModel *cknn_view_read(Oid relid);

/* The CknnColumns that its WHERE clause tests for NULL, in order */
extern List *cknn_view_tested_columns(const CknnModel *model);

/* The view's name for a field of the id, counting from 0 */
extern char *cknn_view_id_name(int field);

/* A copy of its definition */
extern Query *cknn_view_query(Oid relid);

/* Locks and reads a view that may be broken, or no model.  It then returns NULL. */
extern CknnModel *cknn_view_peek(Oid relid);

/* Whether it has the constants of a model, even if it cannot be read as one */
extern bool cknn_view_is_meant_as_model(Oid relid);

/* lock.c */

/* Takes the share locks that cknn_view_read() needs. */
extern void cknn_model_lock(Oid relid);

/*
 * Calls take_locks until it gets all that it asks for by cknn_locker_take(), and keeps
 * others waiting as little as it can.  If take_locks returns false, so does this, and
 * the locks are let go.
 */
typedef struct CknnLocker CknnLocker;
typedef bool (*CknnTakeLocks)(CknnLocker *locker, void *arg);
extern bool cknn_lock_politely(CknnTakeLocks take_locks, void *arg);
extern void cknn_locker_take(CknnLocker *locker, Oid relid, LOCKMODE mode);

/* change.c */

/* Writes a new model's fit and view. */
extern void cknn_model_create(CknnModel *model, const char *view_sql);

/*
 * Replaces a model by what revise makes of it, and makes its index and stored column
 * again if they no longer serve.  Predictions go on while revise runs.  It must only
 * read, and is called again if another change comes first.  The old model's fit is
 * unread if it is lost.
 */
typedef CknnModel *(*CknnReviseModel)(const CknnModel *old, void *arg);

extern void cknn_model_revise(Oid relid, CknnReviseModel revise, void *arg);

/* Returns the name of the column or the index.  column_name may be NULL. */
extern char *cknn_model_materialize(Oid relid, const char *column_name, bool is_public);

extern void cknn_model_drop(Oid relid);

/* swap.c */
extern void cknn_models_swap(Oid a, Oid b);

static inline bool
cknn_model_owns_column(const CknnModel *model)
{
	return model->column_use == CKNN_COLUMN_OWN ||
		   model->column_use == CKNN_COLUMN_PUBLIC;
}

#endif

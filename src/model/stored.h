/*
 * stored.h
 *		The columns and indexes of a source that hold a model's search vectors.
 */
#ifndef CKNN_STORED_H
#define CKNN_STORED_H

#include "model/model.h"

/* stored.c: recognizing them */

/* Whether the one feature column is the search vector as it stands */
extern bool cknn_model_searches_features(const CknnModel *model);

/* cknn_input_sql(), for a model whose pipeline is private */
extern char *cknn_model_input_sql(const CknnModel *model, bool by_name);

/* Whether every partition generates this column as the search vector */
extern bool cknn_model_is_stored_in(const CknnModel *model, AttrNumber attnum);

/* The first column for which cknn_model_is_stored_in() holds, or NULL */
extern CknnColumn *cknn_model_find_stored(const CknnModel *model);

/* Settles model->stored, from the column that the view names, if any. */
extern void cknn_model_confirm_stored(CknnModel *model);

/* A cknn index on a source or a partition, in terms of the source's columns */
typedef struct CknnSourceIndex
{
	Oid oid;
	Oid table;
	Node *key;		 /* a Var or an expression */
	Node *predicate; /* may be NULL */
	CknnMetric metric;
	bool is_valid;
	CknnFitName fit; /* that its key names */
} CknnSourceIndex;

/* Leaves out indexes that partitions inherit from the source.  Locks nothing. */
extern List *cknn_source_indexes(Oid source);

/* Whether its key is the model's search vector, in any form */
extern bool cknn_index_holds_vectors(const CknnSourceIndex *index,
									 const CknnModel *model);

/* A valid index whose key is an expression for them, or NULL */
extern const CknnSourceIndex *cknn_model_find_indexed(const CknnModel *model);

/* column.c: publishing the vectors, and adding a column for them */

/*
 * The search vector, as an expression that publishes the pipeline.  If it names a
 * holder, this sets model->held, and the caller must make something depend on that.
 */
extern const char *cknn_model_public_sql(CknnModel *model, Oid view_schema);

/* Sets model->stored to an existing column or NULL, and checks it on any shards. */
extern void cknn_model_adopt_column(CknnModel *model, CknnColumn *column);

extern bool cknn_model_can_add_column(const CknnModel *model);

/* The name that a new column gets by default */
extern char *cknn_model_choose_column(const CknnModel *model);

/* Adds it, and sets model->stored.  That publishes the model's pipeline. */
extern void cknn_model_add_column(CknnModel *model, const char *name);

/* indexing.c: defining an index */

/* False only if no index can serve the model */
extern bool cknn_model_may_have_index(const CknnModel *model);

/* Why none can be created for it as it stands, or NULL */
extern const char *cknn_model_index_obstacle(const CknnModel *model);

/* The model's filter as an index's predicate, or "" if it cannot be one */
extern const char *cknn_model_predicate_sql(const CknnModel *model);

/* Whether the planner would take its key and metric for the model's searches */
extern bool cknn_index_serves(const CknnSourceIndex *index, const CknnModel *model);

/*
 * A valid one that serves all the model's rows in this table, or with InvalidOid in
 * any; or NULL
 */
extern const CknnSourceIndex *cknn_model_find_index(const CknnModel *model, Oid table);

/* The OIDs of those that apply its fit, with their partitions' */
extern List *cknn_model_fit_indexes(const CknnModel *model);

/* The name that a new index on this table gets, and whether an index has such a name */
extern char *cknn_model_choose_index(const CknnModel *model, Oid table);
extern bool cknn_model_chose_index(const CknnModel *model,
								   const CknnSourceIndex *index);

/* The statement that creates one.  options_sql comes before the predicate. */
extern char *cknn_model_create_index_sql(const CknnModel *model, const char *name,
										 Oid table, const char *options_sql,
										 const char *predicate_sql);

/* SQL that gives the model an index if it lacks one; NULL if it can have none */
extern char *cknn_model_index_definition(const CknnModel *model);

/* upkeep.c: keeping them in step with the model */

typedef struct CknnUpkeep
{
	/* The caller sets these. */
	const CknnModel *old;
	CknnModel *model;		/* NULL if it is being dropped */
	bool keeps_column;		/* even if the model no longer reads it */
	const char *new_column; /* to add; may be NULL */
	bool wants_index;

	/* private */
	bool may_alter; /* the role owns the tables */
	CknnColumn *stale_column;
	List *stale_indexes;
	List *others; /* the CknnModels that might use those */
} CknnUpkeep;

/*
 * Finds what no longer serves, and locks the tables that will change.  The view must be
 * locked.
 */
extern void cknn_upkeep_plan(CknnUpkeep *upkeep, CknnLocker *locker);

/*
 * Does the work, once the view has been replaced or dropped.  It may replace the view
 * again.
 */
extern void cknn_upkeep_run(CknnUpkeep *upkeep);

#endif

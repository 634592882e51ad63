/*
 * rows.h
 *		Statements that read a model's training rows.
 *
 * They read the source itself, with the privileges that reading the view would need.
 * So fitting, searching and trying out other settings all see the same rows, in any
 * format.
 */
#ifndef CKNN_ROWS_H
#define CKNN_ROWS_H

#include "model/model.h"

extern void cknn_rows_begin(CknnStatement *statement, const CknnModel *model);

/* Appends SELECT and WHERE.  Further conditions can follow, each after AND. */
extern void cknn_rows_select(CknnStatement *statement, const CknnModel *model,
							 const char *columns_sql);

/* A copy of the model whose training rows include those that lack features */
extern const CknnModel *cknn_rows_labelled(const CknnModel *model);

/*
 * What a training row must meet besides the filter: a target that is not NULL, and for
 * regression is finite; a weight, if rows have them; and no feature that is NULL or
 * blank, unless it is filled.  The model may have no target.
 */
extern char *cknn_model_condition_sql(const CknnModel *model, bool is_for_shards);
extern char *cknn_target_condition_sql(CknnTask task, const CknnColumn *column);

/* A regression target, as float8 */
extern char *cknn_target_value_sql(const CknnColumn *column);
extern char *cknn_feature_condition_sql(const CknnFeature *feature, bool is_for_shards);

/* The id's fields, or the row's number if the model has no id */
extern char *cknn_rows_id_sql(const CknnModel *model);

/* For messages: selecting the id as one text, and reading that text from a slot */
extern char *cknn_rows_id_text_sql(const CknnModel *model);
extern char *cknn_rows_id_text(const TupleTableSlot *slot, int column);

/* The id's fields, any weight, then the target: as CknnColumns */
extern List *cknn_rows_fields(const CknnModel *model);

/*
 * The vector that a pipeline gives a row.  It must be the model's own, on any columns;
 * or that without its projection; or have its layers and other columns, all plain.
 */
extern const char *cknn_rows_transformed_sql(CknnStatement *statement,
											 const CknnModel *model,
											 const CknnPipeline *pipeline,
											 const char *id_sql);

/* The SQL that is given, or if that is NULL, all the features joined */
extern const char *cknn_rows_value_sql(CknnStatement *statement, const CknnModel *model,
									   const char *sql);

/* The search vector, and the same without its projection */
extern const char *cknn_rows_vector_sql(CknnStatement *statement,
										const CknnModel *model);
extern const char *cknn_rows_unprojected_sql(CknnStatement *statement,
											 const CknnModel *model);

/* The key of an index that would hold the search vector.  It may be a cknn_input. */
extern const char *cknn_rows_indexed_sql(const CknnModel *model);

/*
 * A sample is the rows with the least hashes of their ids, so it does not depend on
 * where the rows lie.  The statements below must have all their conditions.
 */

extern char *cknn_sampling_hash_sql(const CknnModel *model, int64 seed);

/* About this share of all hashes are at most the result. */
extern int64 cknn_sampling_bound(double share);

/*
 * The share of nrows to keep, so that at least nwanted remain.  The chance that fewer
 * do is below 10^-11.
 */
extern double cknn_sampling_safe_share(int64 nwanted, int64 nrows);

/* Appends a condition that about this share of the rows meet. */
extern void cknn_sampling_keep_share(CknnStatement *statement, const char *hash_sql,
									 double share);

/*
 * Appends a condition that keeps a sample of nwanted rows, and few others.  It does
 * nothing unless the rows are on shards that can test that condition.
 */
extern void cknn_sampling_thin(CknnStatement *statement, const CknnModel *model,
							   int64 seed, int nwanted);

/* Appends the clauses that pick a sample, in order of its hashes. */
extern void cknn_sampling_order(CknnStatement *statement, const CknnModel *model,
								int64 seed, int nwanted);

/* The same, after thinning the rows if they are on shards */
extern void cknn_sampling_pick(CknnStatement *statement, const CknnModel *model,
							   int64 seed, int nwanted);

#endif

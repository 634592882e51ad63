/*
 * model.h
 *		Models, which are views over their training rows.
 *
 * The view's columns, in order:
 *
 *		id, id_2, ...	the source's key
 *		target
 *		features
 *		vector			the search vector: an expression, or a stored column
 *		projection		a constant
 *		settings		a constant; it holds no names, since those can change
 *
 * Its WHERE clause tests the target and each feature for NULL, and then applies the
 * user's filter.  Anyone can write such a view, so reading one trusts nothing in it.
 */
#ifndef CKNN_MODEL_H
#define CKNN_MODEL_H

#include "utils/jsonb.h"

#include "server/names.h"
#include "type/transform.h"

#define CKNN_MAX_K 100000

typedef enum CknnTask
{
	CKNN_TASK_CLASSIFICATION,
	CKNN_TASK_REGRESSION,
} CknnTask;

typedef struct CknnModel
{
	Oid relid;
	const char *name;
	CknnTask task;
	int k;
	CknnTransform transform;

	/* The source, and CknnColumns of it */
	Oid source;
	List *id;
	CknnColumn *target;
	CknnColumn *features;
	CknnColumn *stored; /* holds the search vectors; NULL if not materialized */
	Node *filter;		/* on the source as range table entry 1; may be NULL */
} CknnModel;

/* settings.c */
extern CknnTask cknn_task_parse(const char *name);
extern const char *cknn_task_name(CknnTask task);
extern void cknn_check_k(int k);
extern char *cknn_settings_print(const CknnModel *model);
extern void cknn_settings_read(CknnModel *model, Jsonb *settings);

/* Raises an error if the model's parts do not fit together. */
extern void cknn_model_check(const CknnModel *model);

/* view_write.c */

/* Creates or replaces the view.  filter_sql stands in for model->filter. */
extern void cknn_view_write(const CknnModel *model, const char *view_sql,
							const char *filter_sql);

/* What makes a row of the source a training row */
extern char *cknn_model_condition_sql(const CknnModel *model, const char *filter_sql);

/* The view's name for a field of the id, counting from 0 */
extern char *cknn_view_id_name(int field);

/* view_read.c */

/* Raises an error if the relation is not a model.  Leaves it locked. */
extern CknnModel *cknn_view_read(Oid relid, LOCKMODE lockmode);

/* NULL if there is no filter */
extern char *cknn_model_filter_sql(const CknnModel *model);

/* vector_column.c */

/* The search vector, as an expression on the source's columns */
extern char *cknn_model_vector_sql(const CknnModel *model);

/*
 * The features as a cvector, with errors that name the row.  ndims may be 0, for any.
 */
extern char *cknn_model_checked_features_sql(const CknnModel *model, int ndims);

/* Whether this column of the source is generated as just that expression */
extern bool cknn_model_is_stored_in(const CknnModel *model, Relation source,
									AttrNumber attnum);

/* Any such column, or NULL */
extern CknnColumn *cknn_model_find_stored(const CknnModel *model, Relation source);

/* materialize.c */

/* Returns the name of the column.  column_name may be NULL. */
extern char *cknn_model_materialize(Oid relid, const char *column_name);

#endif

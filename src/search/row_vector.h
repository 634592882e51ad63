/*
 * row_vector.h
 *		SQL that gives each row of a scan its search vector.
 */
#ifndef CKNN_ROW_VECTOR_H
#define CKNN_ROW_VECTOR_H

#include "model/model.h"
#include "search/statement.h"

/* These bind their parameters in the statement, and add their work to its estimate. */

/* For any relation, given SQL for its features and its id */
extern char *cknn_row_vector_sql(CknnStatement *statement,
								 const CknnTransform *transform,
								 const char *features_sql, const char *id_sql);

/* For the model's own view */
extern char *cknn_training_vector_sql(CknnStatement *statement, const CknnModel *model);
extern char *cknn_training_id_sql(const CknnModel *model);

#endif

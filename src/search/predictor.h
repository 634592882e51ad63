/*
 * predictor.h
 *		A model made ready for searching, cached for each backend.
 */
#ifndef CKNN_PREDICTOR_H
#define CKNN_PREDICTOR_H

#include "model/model.h"
#include "search/row.h"

typedef struct CknnPredictor
{
	const CknnModel *model;
	CknnRowType row_type;
	CknnField scope; /* if the model has one */

	/* The model's classes, in order */
	int nclasses;
	Datum *labels;
	double *class_sizes;
	double smallest_class;

	bool may_have_index;

	/* How its last search went */
	bool used_index;
	bool used_shards;

	/* private */
	MemoryContext context;
	bool is_valid;
} CknnPredictor;

/* Locks the model.  The result lasts at least until the transaction ends. */
extern CknnPredictor *cknn_predictor_open(Oid relid);

/* For a model that is no view's own, but reads one's rows.  It is not cached. */
extern CknnPredictor *cknn_predictor_make(const CknnModel *model);

/* What a vote for this label is divided by */
extern double cknn_predictor_class_size(CknnPredictor *predictor, Datum label);

extern void cknn_predictor_cache_init(void);

#endif

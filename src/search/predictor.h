/*
 * predictor.h
 *		A model made ready for searching, cached for each backend.
 */
#ifndef CKNN_PREDICTOR_H
#define CKNN_PREDICTOR_H

#include "model/model.h"
#include "pg/layout.h"
#include "pg/map.h"
#include "search/condition.h"
#include "search/row.h"

typedef struct CknnPredictor
{
	const CknnModel *model;
	uint64 serial; /* unique to this predictor; the owner of its plans */
	CknnRowType row_type;
	CknnField scope; /* if the model has one */
	CknnConditions conditions;
	CknnRowType cached_type; /* row_type, with the columns of match as extras */

	/* The model's classes, in order */
	int nclasses;
	Datum *labels;
	double *class_sizes;
	double unlisted_size;

	/* The model's, or NULL */
	Datum *two_labels;
	Datum *rated_labels;

	/* What the routes need to know of the source */
	CknnLayout layout;
	List *fit_indexes;		/* OIDs of those that apply its fit, on any partition too */
	bool has_whole_vectors; /* in those, and reading them is worth it */
	bool may_have_index;
	double vector_ns;			 /* to detoast or compute one row's search vector */
	CknnFieldMap *common_scopes; /* NULL if every scope has its own plans */

	/* private */
	MemoryContext context;
	int npins;
	bool is_valid;
} CknnPredictor;

/* Locks the model.  The result lasts as long as the current memory context. */
extern CknnPredictor *cknn_predictor_open(Oid relid);

/* For a model that exists only in memory, such as a variant.  It is not cached. */
extern CknnPredictor *cknn_predictor_make(const CknnModel *model);

/* For searches whose answers rest on ids */
extern void cknn_predictor_require_unique_ids(const CknnPredictor *predictor);

/* What a vote for this label is divided by */
extern double cknn_predictor_class_size(CknnPredictor *predictor, Datum label);

extern void cknn_predictor_cache_init(void);

#endif

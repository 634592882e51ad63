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

	/* private */
	MemoryContext context;
	bool is_valid;
} CknnPredictor;

/* Locks the model.  The result lasts at least until the transaction ends. */
extern CknnPredictor *cknn_predictor_open(Oid relid);

extern void cknn_predictor_cache_init(void);

#endif

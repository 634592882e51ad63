/*
 * answer.h
 *		The rows that answer a query.
 */
#ifndef CKNN_ANSWER_H
#define CKNN_ANSWER_H

#include "api/call.h"
#include "search/confidence.h"
#include "search/search.h"

typedef enum CknnAnswerKind
{
	CKNN_ANSWER_CLASSES,
	CKNN_ANSWER_VALUE,
	CKNN_ANSWER_NEIGHBORS,
	CKNN_ANSWER_PREDICTION, /* of either task, with its confidence */
} CknnAnswerKind;

/* Takes each row of an answer. */
typedef void (*CknnReceiveAnswer)(CknnResultRow *row, void *arg);

typedef struct CknnQuestion
{
	CknnPredictor *predictor;
	CknnAnswerKind kind;
	int top;
	const CknnConformal *conformal; /* for a prediction, if the model is calibrated */
	bool with_query_id;
	CknnReceiveAnswer receive;
	void *arg;
} CknnQuestion;

/* A CknnReceiveQuery, whose argument is a CknnQuestion */
extern void cknn_answer(const CknnQuery *query, void *arg);

#endif

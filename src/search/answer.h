/*
 * answer.h
 *		The rows that answer a query.
 */
#ifndef CKNN_ANSWER_H
#define CKNN_ANSWER_H

#include "pg/result.h"
#include "search/confidence.h"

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
	TupleDesc desc; /* of a batch's rows, which start with the query's id; NULL for a
					   single call */
	CknnReceiveAnswer receive;
	void *arg;
} CknnQuestion;

/* A batch's question, in a form that another process can read */
typedef struct CknnSentQuestion
{
	Oid model; /* InvalidOid if there is no question */
	CknnAnswerKind kind;
	int top;
	double level; /* of confidence; 0 if there is none */
	int16 lengths[CKNN_MAX_RESULT_COLUMNS];
	bool are_by_value[CKNN_MAX_RESULT_COLUMNS];
} CknnSentQuestion;

/* Gives no question if the one given is NULL, or is not for a worker to answer. */
extern CknnSentQuestion cknn_question_send(const CknnQuestion *question);

/*
 * Appends the rows that cknn_answer() would give, for it to find in a query's
 * packed_answer.  Returns false instead if they would take a statement, to read every
 * label.
 */
extern bool cknn_answer_pack(const CknnSentQuestion *sent, CknnPredictor *predictor,
							 const CknnQuery *query, StringInfo out);

/* A CknnReceiveQuery, whose argument is a CknnQuestion */
extern void cknn_answer(const CknnQuery *query, void *arg);

#endif

/*
 * likeness.h
 *		Finding what held-out rows must respect, to be like the queries that will come.
 */
#ifndef CKNN_LIKENESS_H
#define CKNN_LIKENESS_H

#include "model/model.h"

/* Gives a model that has held nothing out the time or the copies that its rows have. */
extern void cknn_respect_likeness(CknnModel *model);

/*
 * For a model with a time: if its held-out rows have become most, keeps the latest
 * fifth.
 */
extern void cknn_follow_time(CknnModel *model);

#endif

/*
 * likeness.h
 *		Finding what held-out rows must respect, to be like the queries that will come.
 */
#ifndef CKNN_LIKENESS_H
#define CKNN_LIKENESS_H

#include "model/model.h"

/* Gives a model that has held nothing out the time or the copies that its rows have. */
extern void cknn_respect_likeness(CknnModel *model);

/* If a model's latest, held-out rows have grown too many, holds out just a fifth. */
extern void cknn_follow_time(CknnModel *model);

#endif

/*
 * likeness.h
 *		Finding what held-out rows must respect, to be like the queries that will come.
 */
#ifndef CKNN_LIKENESS_H
#define CKNN_LIKENESS_H

#include "model/model.h"

/* A column by whose times the rows arrived, or NULL */
extern CknnColumn *cknn_find_time(const CknnModel *model, int64 nrows);

/* The mean number of rows that equal a row, with itself; 0 if copies do not matter */
extern double cknn_count_copies(const CknnModel *model, int64 nrows);

#endif

/*
 * buffer.h
 *		The rows that are being searched.
 */
#ifndef CKNN_BUFFER_H
#define CKNN_BUFFER_H

#include "knn/topk.h"

/* Returns a new row, holding one reference, for the vector of this number. */
typedef CknnRow *(*CknnMakeRow)(void *arg, int number);

typedef struct CknnBuffer
{
	/* By the rows' numbers */
	const float *vectors;
	const int32_t *ranks; /* if there are conditions, one for each */
	CknnRow **rows;		  /* NULL until a row is first a hit */
	CknnMakeRow make_row;
	void *arg;

	/* The row in each slot.  Only these are searched. */
	int count;
	int *numbers;
} CknnBuffer;

static inline CknnRow *
cknn_buffer_row(const CknnBuffer *buffer, int number)
{
	if (buffer->rows[number] == NULL)
		buffer->rows[number] = buffer->make_row(buffer->arg, number);
	return buffer->rows[number];
}

#endif

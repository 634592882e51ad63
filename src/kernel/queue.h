/*
 * queue.h
 *		A priority queue of numbered things, the smallest key first.
 */
#ifndef CKNN_QUEUE_H
#define CKNN_QUEUE_H

#include <math.h>

#include "kernel/host.h"

typedef struct CknnQueued
{
	double key;
	int number;
} CknnQueued;

/* A binary heap.  The caller provides room for the items. */
typedef struct CknnQueue
{
	int count;
	CknnQueued *items;
} CknnQueue;

static inline void
cknn_queue_push(CknnQueue *queue, double key, int number)
{
	CknnQueued *items = queue->items;
	int slot = queue->count++;

	CKNN_ASSERT(!isnan(key));
	for (; slot > 0 && items[(slot - 1) / 2].key > key; slot = (slot - 1) / 2)
		items[slot] = items[(slot - 1) / 2];
	items[slot] = (CknnQueued){key, number};
}

static inline CknnQueued
cknn_queue_pop(CknnQueue *queue)
{
	CknnQueued *items = queue->items;
	CknnQueued first = items[0];
	CknnQueued last = items[--queue->count];
	int slot = 0;

	CKNN_ASSERT(queue->count >= 0);
	for (int child = 1; child < queue->count; child = 2 * slot + 1)
	{
		child += items[child + 1].key < items[child].key;
		if (items[child].key >= last.key)
			break;
		items[slot] = items[child];
		slot = child;
	}
	items[slot] = last;
	return first;
}

#endif

/*
 * prefetch.h
 *		Asking memory for the rows that a table scan is about to reach.
 */
#ifndef CKNN_PREFETCH_H
#define CKNN_PREFETCH_H

/* It starts as all zeros. */
typedef struct CknnPrefetcher
{
	uintptr_t last_address;
	uintptr_t last_page;
	uintptr_t row_step;
	uintptr_t page_step;
	bool is_regular;
} CknnPrefetcher;

/* To be called with each row's vector, in turn */
extern void cknn_prefetch_rows(CknnPrefetcher *prefetcher, const void *vector);

#endif

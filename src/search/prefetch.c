/*
 * prefetch.c
 *		Asking memory for the rows that a table scan is about to reach.
 *
 * A scan of inline vectors mostly waits for memory, as the hardware does not see its
 * rows coming.  So guess that rows and pages go on being spaced like the last ones, and
 * ask for the next rows' headers and first dimensions.  A wrong guess is harmless.
 */
#include "postgres.h"

#include "storage/bufmgr.h"

#include "kernel/host.h"
#include "search/prefetch.h"

#define PREFETCH_ROWS 4
#define PREFETCH_LINES 8

static void
prefetch_row(uintptr_t address)
{
	for (int line = -1; line < PREFETCH_LINES; line++)
		__builtin_prefetch((const void *) (address + line * CKNN_CACHE_LINE));
}

void
cknn_prefetch_rows(CknnPrefetcher *prefetcher, const void *vector)
{
	uintptr_t address = (uintptr_t) vector;
	uintptr_t page = address - (address - (uintptr_t) BufferBlocks) % BLCKSZ;

	if (page == prefetcher->last_page)
		prefetcher->row_step = address - prefetcher->last_address;
	else
	{
		prefetcher->is_regular = prefetcher->page_step == page - prefetcher->last_page;
		prefetcher->page_step = page - prefetcher->last_page;
		__builtin_prefetch((const void *) (page + prefetcher->page_step));
		__builtin_prefetch(
			(const void *) (page + prefetcher->page_step + CKNN_CACHE_LINE));
		for (int row = 1; !prefetcher->is_regular && row < PREFETCH_ROWS; row++)
			prefetch_row(address + row * prefetcher->row_step);
	}
	prefetch_row(address + prefetcher->page_step);
	if (!prefetcher->is_regular)
		prefetch_row(address + PREFETCH_ROWS * prefetcher->row_step);
	prefetcher->last_page = page;
	prefetcher->last_address = address;
}

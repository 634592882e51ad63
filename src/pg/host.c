/*
 * host.c
 *		The server's services, for kernel/host.h.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/shmem.h"
#include "utils/memutils.h"

#include "kernel/host.h"
#include "kernel/kernel.h"

/* The memory goes with the current context; it cannot be passed to pfree(). */
void *
cknn_host_alloc(size_t count, size_t item_nbytes)
{
	Size nbytes = add_size(mul_size(count, item_nbytes), CKNN_CACHE_LINE);
	char *start = palloc_extended(nbytes, MCXT_ALLOC_HUGE);

	return start + (TYPEALIGN(CKNN_CACHE_LINE, start) - (uintptr_t) start);
}

void *
cknn_host_resize(void *old, size_t count, size_t item_nbytes)
{
	Size nbytes = mul_size(count, item_nbytes);

	return old == NULL ? palloc(nbytes) : repalloc(old, nbytes);
}

void
cknn_host_out_of_memory(size_t nbytes)
{
	ereport(
		ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"),
		errdetail("Failed on request of size %zu in OpenBLAS.", nbytes),
		errhint("Raise the limit on the server's address space or committed memory."));
}

void
cknn_host_cannot_load(const char *reason)
{
	ereport(ERROR, errcode(ERRCODE_SYSTEM_ERROR), errmsg("could not load OpenBLAS"),
			errdetail_internal("%s", reason),
			errhint("Install the OpenBLAS that cknn was built with, or build and "
					"install cknn again."));
}

void
cknn_host_with_scratch(void (*action)(void *arg), void *arg)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "cknn scratch",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	action(arg);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

void
cknn_host_sort(void *items, size_t count, size_t item_nbytes,
			   int (*compare)(const void *a, const void *b, void *arg), void *arg)
{
	qsort_interruptible(items, count, item_nbytes, compare, arg);
}

void
cknn_host_check_interrupts(void)
{
	CHECK_FOR_INTERRUPTS();
}

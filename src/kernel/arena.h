/*
 * arena.h
 *		Laying arrays out in one piece of memory.
 *
 * Processes map shared memory at different addresses, so it holds no pointers.  Each
 * lays out the same arrays in the same order instead.  With no base, that only measures
 * them.
 */
#ifndef CKNN_ARENA_H
#define CKNN_ARENA_H

#include "kernel/host.h"

typedef struct CknnArena
{
	char *base; /* aligned to a cache line; may be NULL */
	size_t nbytes;
} CknnArena;

static inline void *
cknn_arena_take(CknnArena *arena, size_t count, size_t item_nbytes)
{
	size_t start = arena->nbytes;

	arena->nbytes += CKNN_ROUND_UP(count * item_nbytes, CKNN_CACHE_LINE);
	return arena->base != NULL ? arena->base + start : NULL;
}

#define CKNN_TAKE(arena, type, count)                                                  \
	((type *) cknn_arena_take((arena), (count), sizeof(type)))

#endif

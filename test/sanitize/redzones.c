/*
 * redzones.c
 *		Makes each of cknn's allocations visible to ASan.
 *
 * palloc() carves small chunks out of shared blocks, where ASan sees neither an
 * overflow nor a use after pfree().  But a large chunk gets a malloc() of its own.  So
 * the linker sends cknn's calls here, to be padded to that size, with the padding
 * poisoned.
 */
#include "postgres.h"

#include <sanitizer/asan_interface.h>

#include "fmgr.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#if !defined(USE_ASSERT_CHECKING) && defined(__SANITIZE_ADDRESS__)
#error "the sanitizer build must have assertions on"
#endif

/* The linker's --wrap dictates the names. */
#define WRAP(type, name, ...)                                                          \
	extern type real_##name(__VA_ARGS__) __asm__("__real_" #name);                     \
	extern type wrap_##name(__VA_ARGS__) __asm__("__wrap_" #name);                     \
	type wrap_##name(__VA_ARGS__)

static Size
padded(MemoryContext context, Size nbytes)
{
	if (!IsA(context, AllocSetContext) || nbytes > ALLOCSET_SEPARATE_THRESHOLD)
		return nbytes;
	return ALLOCSET_SEPARATE_THRESHOLD + MAXIMUM_ALIGNOF;
}

static void *
poison(MemoryContext context, void *chunk, Size nbytes)
{
	if (chunk != NULL && IsA(context, AllocSetContext))
		__asan_poison_memory_region((char *) chunk + nbytes,
									MAXALIGN(padded(context, nbytes)) - nbytes);
	return chunk;
}

static void *
allocate(MemoryContext context, Size nbytes, int flags)
{
	return poison(context,
				  MemoryContextAllocExtended(context, padded(context, nbytes), flags),
				  nbytes);
}

static void *
resize(void *(*real)(void *, Size), void *chunk, Size nbytes)
{
	MemoryContext context = GetMemoryChunkContext(chunk);

	return poison(context, real(chunk, padded(context, nbytes)), nbytes);
}

static void *
move(void *chunk, Size nbytes)
{
	void *copy = memcpy(allocate(CurrentMemoryContext, nbytes, 0), chunk, nbytes);

	pfree(chunk);
	return copy;
}

static char *
move_string(char *string)
{
	return move(string, strlen(string) + 1);
}

WRAP(void *, palloc, Size nbytes)
{
	return allocate(CurrentMemoryContext, nbytes, 0);
}

WRAP(void *, palloc0, Size nbytes)
{
	return memset(allocate(CurrentMemoryContext, nbytes, 0), 0, nbytes);
}

WRAP(void *, palloc_extended, Size nbytes, int flags)
{
	return allocate(CurrentMemoryContext, nbytes, flags);
}

WRAP(void *, MemoryContextAlloc, MemoryContext context, Size nbytes)
{
	return allocate(context, nbytes, 0);
}

WRAP(void *, MemoryContextAllocZero, MemoryContext context, Size nbytes)
{
	return memset(allocate(context, nbytes, 0), 0, nbytes);
}

WRAP(void *, repalloc, void *chunk, Size nbytes)
{
	return resize(real_repalloc, chunk, nbytes);
}

WRAP(void *, repalloc_huge, void *chunk, Size nbytes)
{
	return resize(real_repalloc_huge, chunk, nbytes);
}

/* The decoders get their input from these three. */
WRAP(char *, pnstrdup, const char *string, Size length)
{
	return move_string(real_pnstrdup(string, length));
}

WRAP(char *, text_to_cstring, const text *value)
{
	return move_string(real_text_to_cstring(value));
}

WRAP(void *, pg_detoast_datum_copy, struct varlena *value)
{
	struct varlena *copy = real_pg_detoast_datum_copy(value);

	return move(copy, VARSIZE(copy));
}

/* Whether ASan would report a read past a chunk's end, and one after pfree() */
PG_FUNCTION_INFO_V1(redzones_work);
Datum
redzones_work(PG_FUNCTION_ARGS)
{
	char *chunk = palloc(10);
	bool sees_end = !__asan_address_is_poisoned(chunk + 9) &&
					__asan_address_is_poisoned(chunk + 10);

	pfree(chunk);
	PG_RETURN_BOOL(sees_end && __asan_address_is_poisoned(chunk));
}

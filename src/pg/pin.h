/*
 * pin.h
 *		Keeping a cache's entry for as long as a memory context lasts.
 */
#ifndef CKNN_PIN_H
#define CKNN_PIN_H

static inline void
cknn_unpin(void *npins)
{
	Assert(*(int *) npins > 0);
	(*(int *) npins)--;
}

/*
 * Adds one to the count until the current context is reset or deleted, which an error
 * also brings about.  The cache must not free an entry whose count is above 0.
 */
static inline void
cknn_pin(int *npins)
{
	MemoryContextCallback *callback = palloc(sizeof(MemoryContextCallback));

	*callback = (MemoryContextCallback){.func = cknn_unpin, .arg = npins};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, callback);
	(*npins)++;
}

#endif

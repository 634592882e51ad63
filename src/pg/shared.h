/*
 * shared.h
 *		Dynamic shared memory, of which a container may have little.
 */
#ifndef CKNN_SHARED_H
#define CKNN_SHARED_H

#include "storage/dsm.h"

/* Whether a caught error says that there was no room for something */
static inline bool
cknn_error_is_shortage(const ErrorData *error)
{
	return ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_INSUFFICIENT_RESOURCES &&
		   error->sqlerrcode != ERRCODE_CONFIGURATION_LIMIT_EXCEEDED;
}

/*
 * Returns NULL if there is no room for the segment, and for a parallel statement's own
 * beside it.  This must not be called in parallel mode.
 */
extern dsm_segment *cknn_shared_try_create(Size nbytes);

#endif

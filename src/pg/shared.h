/*
 * shared.h
 *		Dynamic shared memory, of which a container may have little.
 */
#ifndef CKNN_SHARED_H
#define CKNN_SHARED_H

#include "storage/dsm.h"

/*
 * Whether a caught error says that there was no room for a segment.  Its code alone
 * could be any other shortage's.
 */
static inline bool
cknn_error_is_shortage(const ErrorData *error)
{
	return ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_INSUFFICIENT_RESOURCES &&
		   error->filename != NULL &&
		   strncmp(error->filename, "dsm", strlen("dsm")) == 0;
}

/*
 * Returns NULL if there is no room for the segment, and for a parallel statement's own
 * beside it.  This must not be called in parallel mode.
 */
extern dsm_segment *cknn_shared_try_create(Size nbytes);

#endif

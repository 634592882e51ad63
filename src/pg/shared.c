/*
 * shared.c
 *		Dynamic shared memory, of which a container may have little.
 */
#include "postgres.h"

#include "pg/command.h"
#include "pg/shared.h"

/* Enough for the queues of some dozens of workers, and for a plan */
#define STATEMENT_NBYTES ((Size) 2 * 1024 * 1024)

typedef struct Creation
{
	Size nbytes;
	dsm_segment *segment;
} Creation;

/* Pinning takes the segment from the subtransaction. */
static void
create(void *arg)
{
	Creation *creation = arg;
	dsm_segment *segment = dsm_create(creation->nbytes, 0);

	dsm_detach(dsm_create(STATEMENT_NBYTES, 0));
	dsm_pin_mapping(segment);
	creation->segment = segment;
}

dsm_segment *
cknn_shared_try_create(Size nbytes)
{
	Creation creation = {nbytes};
	ErrorData *error = cknn_attempt(create, &creation);

	if (error != NULL && !cknn_error_is_shortage(error))
		ReThrowError(error);
	if (error == NULL)
		dsm_unpin_mapping(creation.segment);
	return creation.segment;
}

/*
 * holder.h
 *		The functions that hold public numbers: a published fit, or many multipliers.
 *
 * PostgreSQL parses a generated column's constants for every INSERT and every
 * partition.  So large numbers are kept outside the expression.  A table will not do,
 * since pg_restore loads tables in any order, but it creates functions before any data.
 * The expression names a holder by a regprocedure constant, which gives it a dependency
 * and follows renames.
 *
 * A holder is never called: its body is read from pg_proc.  So a writer needs no
 * privilege on it and runs none of its owner's code, and the planner has no result to
 * copy into each partition's plan.  The expression also has the digest of the numbers,
 * so a replaced body can cause an error, but never another vector.
 */
#ifndef CKNN_HOLDER_H
#define CKNN_HOLDER_H

#include "transform/pipeline.h"

/* The packed pipeline, or NULL unless the function holds one with this digest */
extern bytea *cknn_holder_read(Oid holder, const pg_uuid_t *digest);

/*
 * Finds or creates a holder for the model of this name.  Returns InvalidOid if the role
 * may not create one.  The caller must make something depend on the holder.
 */
extern Oid cknn_holder_provide(Oid schema, const char *model_name, const bytea *bytes);

/* Drops the holders in these schemas that nothing depends on. */
extern void cknn_holders_drop_unused(const List *schemas);

#endif

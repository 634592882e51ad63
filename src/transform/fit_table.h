/*
 * fit_table.h
 *		The private table that keeps a model's fit, and who may use what is in it.
 *
 * Its rows are (digest, chunk, bytes): values that are found by their digests, and
 * never change.  So they can be read without regard to the caller's snapshot, which may
 * be older than an index that it must write to, and a damaged value is never mistaken
 * for another.
 */
#ifndef CKNN_FIT_TABLE_H
#define CKNN_FIT_TABLE_H

#include "nodes/parsenodes.h"

#include "transform/input.h"

/* Checks no privilege.  NULL if the value or table is missing or damaged. */
extern bytea *cknn_fit_table_read(Oid table, const pg_uuid_t *digest, CknnHash *hash);

/* Whether it is a plain table, with the right columns */
extern bool cknn_is_fit_table(Oid table);

extern bool cknn_fit_table_is_readable(Oid table, Oid role);
extern bool cknn_fit_table_is_published(Oid table);

/* The table that a model's view names in its column "fit", or InvalidOid */
extern Oid cknn_fit_table_of(Query *view_query);

/*
 * The views that name the table, and whose owners may read it.  Anyone can write
 * others.
 */
extern List *cknn_fit_table_users(Oid table);

/*
 * Whether the role may apply a fit.  It must be able to read the table, or a model that
 * has that fit.  If heap is valid, it is also enough that such a model is on it.
 */
extern bool cknn_fit_is_allowed(const CknnFitName *fit, Oid role, Oid heap);

/* A name that is free, or if heir is valid, that of a table which it can take over */
extern char *cknn_fit_table_choose_name(Oid schema, const char *model_name, Oid heir);

/*
 * Creates a table for the model of this name, or takes over one that an earlier model
 * of the name has left.  Either way it is the owner's, and has no grants.
 */
extern Oid cknn_fit_table_provide(Oid schema, const char *model_name, Oid owner);

/* The tables must have one owner, who becomes the grantor of all. */
extern void cknn_fit_tables_swap_grants(Oid a, Oid b);

/* Adds a value, unless it is there and whole. */
extern void cknn_fit_table_write(Oid table, const bytea *bytes);

/* Deletes all values but those with these digests, unless the table is published. */
extern void cknn_fit_table_prune(Oid table, const List *digests);

#endif

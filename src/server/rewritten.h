/*
 * rewritten.h
 *		Noticing that a table was rewritten under the statement's snapshot.
 */
#ifndef CKNN_REWRITTEN_H
#define CKNN_REWRITTEN_H

/*
 * Raises a serialization failure if a rewrite hides the rows of the table, or of a
 * partition, from the active snapshot.  The caller holds a lock on the table.
 */
extern void cknn_check_not_rewritten(Oid relid);

#endif

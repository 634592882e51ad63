/*
 * lots.h
 *		Dividing a model's rows, so that some can be kept from what is learned.
 *
 * A row's lot is a hash of its id, or of its group if it has one.  So the division
 * needs no storage, and holds through dumps and for rows that come later.  A model's
 * first few lots are held out: their targets took no part in learning or choosing.
 */
#ifndef CKNN_LOTS_H
#define CKNN_LOTS_H

#include "nodes/bitmapset.h"

#include "model/model.h"

#define CKNN_NLOTS 1024

/* The training rows in each lot */
typedef struct CknnLots
{
	int64 nrows[CKNN_NLOTS];
} CknnLots;

extern CknnLots *cknn_lots_count(const CknnModel *model);
extern int64 cknn_lots_nrows(const CknnLots *lots, const Bitmapset *set);

/* The condition that a row is in one of these lots */
extern char *cknn_lots_sql(const CknnModel *model, const Bitmapset *set);

/* A copy of the model that has only those rows */
extern CknnModel *cknn_lots_restrict(const CknnModel *model, const Bitmapset *set);

extern Bitmapset *cknn_lots_all(void);
extern Bitmapset *cknn_lots_held_out(const CknnModel *model);

/*
 * A row identified by its ctid changes lots when it moves.  This is a hash of such
 * held-out rows, by which a move can be detected.  It is 0 if there are none.
 */
extern int64 cknn_lots_digest(const CknnModel *whole);

/*
 * Cuts a set into a list of at most count runs, with about equally many rows.  None is
 * empty, so there are fewer if too few lots have rows.
 */
extern List *cknn_lots_cut(const CknnLots *lots, const Bitmapset *set, int count);

#endif

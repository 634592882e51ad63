/*
 * edit.h
 *		The steps of creating or altering a model.
 *
 * Between configuring and saving comes cknn_learn(), which needs the layers that
 * search.  Nothing is written before the last step.
 */
#ifndef CKNN_EDIT_H
#define CKNN_EDIT_H

#include "model/options.h"

typedef struct CknnEdit
{
	CknnModel *model;
	const CknnModel *old; /* NULL if the model is new */
	int redo;			  /* what configuring outdated */

	/* private */
	RangeVar *view;
	const char *view_sql;
} CknnEdit;

/* If the name is taken, the error's hint says to remove the old one with remedy. */
extern CknnEdit cknn_edit_new(const char *name, Oid source, const char *remedy);

/* With may_take_long, others can use the model until it is saved. */
extern CknnEdit cknn_edit_open(Oid relid, bool may_take_long);

extern void cknn_edit_configure(CknnEdit *edit, const CknnOptions *options);

/* Writes the view, and returns its OID. */
extern Oid cknn_edit_save(CknnEdit *edit);

#endif

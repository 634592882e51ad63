/*
 * edit.h
 *		The steps of creating or altering a model.
 *
 * The caller configures the model and has it learn, in a function that only reads.  The
 * view is written last.
 */
#ifndef CKNN_EDIT_H
#define CKNN_EDIT_H

#include "model/options.h"

typedef struct CknnEdit
{
	CknnModel *model;
	const CknnModel *old; /* NULL if the model is new */
	int redo;			  /* what configuring outdated */
	bool keeps_fit;		  /* and its calibration, though the source is another */
} CknnEdit;

/* Calls cknn_edit_configure(), and leaves the finished model in the edit. */
typedef void (*CknnFitModel)(CknnEdit *edit, void *arg);

/*
 * Returns the view's OID.  If a model has the name, the error's hint says to remove it
 * with remedy.
 */
extern Oid cknn_edit_create(const char *name, Oid source, const char *remedy,
							CknnFitModel fit, void *arg);

/* fit may be called more than once: see cknn_model_revise(). */
extern void cknn_edit_alter(Oid relid, CknnFitModel fit, void *arg);

extern void cknn_edit_configure(CknnEdit *edit, const CknnOptions *options);

/* A CknnFitModel that changes only the source.  Its argument is a CknnOptions. */
extern void cknn_edit_move(CknnEdit *edit, void *options);

#endif

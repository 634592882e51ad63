/*
 * create.h
 *		Creating a model from what the user wrote.
 */
#ifndef CKNN_CREATE_H
#define CKNN_CREATE_H

#include "model/model.h"

/* The arguments of cknn_create_model(), as given.  Omitted pointers are NULL. */
typedef struct CknnModelOptions
{
	const char *name;
	const char *task;
	Oid source;
	const char *features;
	const char *target;
	int k;
	CknnProjection *projection;
	bool has_dims;
	int dims;
	int64 seed;
	const char *filter;
	const char *id;
} CknnModelOptions;

extern Oid cknn_model_create(const CknnModelOptions *options);

#endif

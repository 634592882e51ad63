/*
 * transform.h
 *		The layers that take a row's features to the vector that is searched.
 */
#ifndef CKNN_TRANSFORM_H
#define CKNN_TRANSFORM_H

#include "transform/layer.h"

#define CKNN_MAX_LAYERS 8

/* A copy of the struct is a transform of its own, since constants are never changed. */
typedef struct CknnTransform
{
	int input_dims; /* 0 if the model was created without knowing */
	int nlayers;
	CknnLayer layers[CKNN_MAX_LAYERS];
} CknnTransform;

/* NULL if it has no layer of that kind */
extern const CknnLayer *cknn_transform_find(const CknnTransform *transform,
											CknnLayerId id);

/* Puts the layer in its place, instead of any other of its kind. */
extern void cknn_transform_set(CknnTransform *transform, CknnLayer layer);
extern void cknn_transform_remove(CknnTransform *transform, CknnLayerId id);

extern bool cknn_transform_equal(const CknnTransform *a, const CknnTransform *b);

/* The search vector's dimensions, or 0 if they are not known */
extern int cknn_transform_output_dims(const CknnTransform *transform);

/* The products that it takes to transform one row */
extern double cknn_transform_nproducts(const CknnTransform *transform);

/* Takes the features in vector, or if that is NULL in doubles, which may change. */
extern CknnVector *cknn_transform_apply(const CknnTransform *transform,
										CknnVector *vector, CknnDoubles doubles,
										CknnSparse entries);

/* The scale.  Without one, these have no dimensions.  An empty shift sets zeros. */
extern CknnDoubles cknn_transform_shift(const CknnTransform *transform);
extern CknnDoubles cknn_transform_factor(const CknnTransform *transform);
extern void cknn_transform_set_scale(CknnTransform *transform, CknnDoubles shift,
									 CknnDoubles factor);

/* The projection, which may be NULL.  Setting it removes any network. */
extern const CknnProjection *cknn_transform_projection(const CknnTransform *transform);
extern void cknn_transform_set_projection(CknnTransform *transform,
										  const CknnProjection *projection);

static inline CknnTransform
cknn_transform_unprojected(CknnTransform transform)
{
	for (CknnLayerId id = CKNN_LAYER_PROJECT; id < CKNN_NLAYER_KINDS; id++)
		cknn_transform_remove(&transform, id);
	return transform;
}

static inline bool
cknn_transform_reads_entries(const CknnTransform *transform)
{
	return cknn_transform_find(transform, CKNN_LAYER_EMBEDDING) != NULL;
}

/* By a projection, or by a network */
static inline bool
cknn_transform_is_projected(const CknnTransform *transform)
{
	return cknn_transform_unprojected(*transform).nlayers < transform->nlayers;
}

#endif

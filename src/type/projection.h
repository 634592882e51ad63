/*
 * projection.h
 *		The cknn_projection type: a value that fully determines a matrix.
 */
#ifndef CKNN_PROJECTION_H
#define CKNN_PROJECTION_H

#include "nodes/primnodes.h"

#include "learn/matrix.h"
#include "type/vector.h"

/* 512 MB of float4 */
#define CKNN_MAX_MATRIX_ENTRIES (1 << 27)

/* 32 MB.  A matrix with no recipe is spelled out in every view that uses it. */
#define CKNN_MAX_CARRIED_ENTRIES (1 << 23)

#define CKNN_DEFAULT_DENSITY (1.0 / 3)

/* A later layout must take a new number, and keep reading this one. */
#define CKNN_PROJECTION_FORMAT 1

/* Padding is zeroed, so that equal projections have equal bytes. */
typedef struct CknnProjection
{
	int32 vl_len_;
	uint32 format;
	CknnRecipe recipe;
	float entries[FLEXIBLE_ARRAY_MEMBER]; /* if it has no recipe */
} CknnProjection;

#define CKNN_GETARG_PROJECTION(n) cknn_projection_from_datum(PG_GETARG_DATUM(n))

static inline bool
cknn_projection_has_recipe(const CknnProjection *projection)
{
	return projection->recipe.method != CKNN_METHOD_MATRIX;
}

/* projection.c */
extern CknnProjection *cknn_projection_from_datum(Datum datum);

/* side is "input" or "output". */
extern void cknn_projection_check_dims(int ndims, const char *side);
extern void cknn_recipe_check(const CknnRecipe *recipe);

/* With CKNN_METHOD_MATRIX, the entries are left for the caller to fill. */
extern CknnProjection *cknn_projection_make(CknnRecipe recipe);
extern void cknn_projection_set_component(CknnProjection *projection, int component,
										  const float *weights);

extern const char *cknn_method_name(CknnMethod method);

/* Returns false unless it is gaussian or sparse. */
extern bool cknn_method_parse(const char *name, int32 *method);

extern CknnProjection *cknn_projection_parse(const char *text);
extern char *cknn_projection_print(const CknnProjection *projection);

extern CknnVector *cknn_projection_component(const CknnProjection *projection,
											 int component);
extern CknnVector *cknn_projection_apply(const CknnProjection *projection,
										 const CknnVector *vector);

/* Projects a vector that is 0 except for the count features from first on. */
extern CknnVector *cknn_projection_apply_part(const CknnProjection *projection,
											  const float *features, int first,
											  int count);
extern void cknn_projection_cache_init(void);

/* projection_table.c */

/* cknn_place_relation(), for the table that will store a projection */
extern char *cknn_projection_place(RangeVar *name);
extern void cknn_projection_store(RangeVar *name, const CknnProjection *projection);
extern CknnProjection *cknn_projection_load(Oid relid);

/* Takes a projection spelled out, or the name of a table that stores one. */
extern CknnProjection *cknn_projection_resolve(const char *text);

#endif

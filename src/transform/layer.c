/*
 * layer.c
 *		The kinds of layer that a transform is made of.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/datum.h"

#include "transform/network.h"
#include "type/reader.h"

static CknnDoubles
scale(const CknnLayer *layer, CknnDoubles features)
{
	CknnDoubles shift = cknn_doubles_in_array((ArrayType *) layer->constants[0]);
	CknnDoubles factor = cknn_doubles_in_array((ArrayType *) layer->constants[1]);

	cknn_check_same_ndims(features.ndims, shift.ndims);
	cknn_check_same_ndims(features.ndims, factor.ndims);
	cknn_check_doubles(features, false);
	for (int i = 0; i < features.ndims; i++)
		features.values[i] = (features.values[i] - shift.values[i]) * factor.values[i];
	return features;
}

/*
 * Subtracts the row's mean.  Working relative to the first feature makes a constant row
 * exactly zero.
 */
static CknnDoubles
center(const CknnLayer *layer, CknnDoubles features)
{
	double first = features.values[0];
	double mean = 0;

	cknn_check_doubles(features, false);
	for (int i = 0; i < features.ndims; i++)
		mean += features.values[i] - first;
	mean /= features.ndims;
	for (int i = 0; i < features.ndims; i++)
		features.values[i] = (features.values[i] - first) - mean;
	return features;
}

static CknnVector *
project(const CknnLayer *layer, const CknnVector *vector)
{
	return cknn_projection_apply(layer->constants[0], vector);
}

static int
projected_dims(const CknnLayer *layer)
{
	return ((const CknnProjection *) layer->constants[0])->recipe.output_dims;
}

static double
projection_nproducts(const CknnLayer *layer)
{
	return (double) ((const CknnProjection *) layer->constants[0])->recipe.input_dims *
		   projected_dims(layer);
}

const CknnLayerKind cknn_layer_kinds[CKNN_NLAYER_KINDS] = {
	[CKNN_LAYER_SCALE] = {"cknn_scale", 2, 2, .apply_to_doubles = scale},
	[CKNN_LAYER_CENTER] = {"cknn_center", .apply_to_doubles = center},
	[CKNN_LAYER_PROJECT] = {"cknn_project", 1, .apply_to_vector = project,
							.output_dims = projected_dims,
							.nproducts = projection_nproducts},
	[CKNN_LAYER_NETWORK] = {"cknn_network", 6, 2,
							.apply_to_doubles = cknn_network_apply,
							.output_dims = cknn_network_output_dims,
							.nproducts = cknn_network_nproducts},
	[CKNN_LAYER_EMBEDDING] = {NULL, 2, .apply_with_entries = cknn_embedding_apply,
							  .output_dims = cknn_embedding_output_dims,
							  .nproducts = cknn_embedding_nproducts},
};

Oid
cknn_layer_constant_type(const CknnLayer *layer, int constant)
{
	return constant < cknn_layer_kind(layer)->narrays ? FLOAT8ARRAYOID
													  : cknn_projection_type();
}

bool
cknn_layer_equal(const CknnLayer *a, const CknnLayer *b)
{
	bool is_equal = a->id == b->id;

	for (int i = 0; is_equal && i < cknn_layer_kind(a)->nconstants; i++)
		is_equal = datum_image_eq(PointerGetDatum(a->constants[i]),
								  PointerGetDatum(b->constants[i]), false, -1);
	return is_equal;
}

static Datum
apply_to_argument(FunctionCallInfo fcinfo, CknnLayer layer)
{
	CknnDoubles features;

	if (cknn_argument_is_blank(fcinfo, 0))
		PG_RETURN_NULL();
	features = cknn_read_doubles(cknn_argument_reader(fcinfo, 0), PG_GETARG_DATUM(0));
	PG_RETURN_ARRAYTYPE_P(cknn_doubles_to_array(
		cknn_layer_kind(&layer)->apply_to_doubles(&layer, features)));
}

PG_FUNCTION_INFO_V1(cknn_scale);
Datum
cknn_scale(PG_FUNCTION_ARGS)
{
	return apply_to_argument(
		fcinfo, (CknnLayer){CKNN_LAYER_SCALE,
							{PG_GETARG_ARRAYTYPE_P(1), PG_GETARG_ARRAYTYPE_P(2)}});
}

PG_FUNCTION_INFO_V1(cknn_center);
Datum
cknn_center(PG_FUNCTION_ARGS)
{
	return apply_to_argument(fcinfo, (CknnLayer){CKNN_LAYER_CENTER});
}

PG_FUNCTION_INFO_V1(cknn_network);
Datum
cknn_network(PG_FUNCTION_ARGS)
{
	return apply_to_argument(
		fcinfo, (CknnLayer){CKNN_LAYER_NETWORK,
							{PG_GETARG_ARRAYTYPE_P(1), PG_GETARG_ARRAYTYPE_P(2),
							 CKNN_GETARG_PROJECTION(3), CKNN_GETARG_PROJECTION(4),
							 CKNN_GETARG_PROJECTION(5), CKNN_GETARG_PROJECTION(6)}});
}

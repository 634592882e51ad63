/*
 * transform.c
 *		The layers that take a row's features to the vector that is searched.
 */
#include "postgres.h"

#include "transform/transform.h"
#include "type/reader.h"

const CknnLayer *
cknn_transform_find(const CknnTransform *transform, CknnLayerId id)
{
	for (int i = 0; i < transform->nlayers; i++)
		if (transform->layers[i].id == id)
			return &transform->layers[i];
	return NULL;
}

void
cknn_transform_remove(CknnTransform *transform, CknnLayerId id)
{
	int nkept = 0;

	for (int i = 0; i < transform->nlayers; i++)
		if (transform->layers[i].id != id)
			transform->layers[nkept++] = transform->layers[i];
	transform->nlayers = nkept;
}

void
cknn_transform_set(CknnTransform *transform, CknnLayer layer)
{
	int position;

	cknn_transform_remove(transform, layer.id);
	Assert(transform->nlayers < CKNN_MAX_LAYERS);
	for (position = transform->nlayers++;
		 position > 0 && transform->layers[position - 1].id > layer.id; position--)
		transform->layers[position] = transform->layers[position - 1];
	transform->layers[position] = layer;
}

bool
cknn_transform_equal(const CknnTransform *a, const CknnTransform *b)
{
	bool is_equal = a->nlayers == b->nlayers;

	for (int i = 0; is_equal && i < a->nlayers; i++)
		is_equal = cknn_layer_equal(&a->layers[i], &b->layers[i]);
	return is_equal;
}

int
cknn_transform_output_dims(const CknnTransform *transform)
{
	int ndims = transform->input_dims;

	for (const CknnLayer *layer = transform->layers;
		 layer < transform->layers + transform->nlayers; layer++)
		if (cknn_layer_kind(layer)->output_dims != NULL)
			ndims = cknn_layer_kind(layer)->output_dims(layer);
	return ndims;
}

double
cknn_transform_nproducts(const CknnTransform *transform)
{
	double count = 0;

	for (const CknnLayer *layer = transform->layers;
		 layer < transform->layers + transform->nlayers; layer++)
		if (cknn_layer_kind(layer)->nproducts != NULL)
			count += cknn_layer_kind(layer)->nproducts(layer);
	return count;
}

CknnVector *
cknn_transform_apply(const CknnTransform *transform, CknnVector *vector,
					 CknnDoubles doubles, CknnSparse entries)
{
	for (int i = 0; i < transform->nlayers; i++)
	{
		const CknnLayer *layer = &transform->layers[i];
		const CknnLayerKind *kind = cknn_layer_kind(layer);

		if (kind->apply_to_vector != NULL)
			vector = kind->apply_to_vector(
				layer, vector != NULL ? vector : cknn_vector_narrow(doubles));
		else
		{
			if (vector != NULL)
				doubles = cknn_vector_widen(vector);
			doubles = kind->apply_to_doubles != NULL
						  ? kind->apply_to_doubles(layer, doubles)
						  : kind->apply_with_entries(layer, doubles, entries);
			vector = NULL;
		}
	}
	return vector != NULL ? vector : cknn_vector_narrow(doubles);
}

static CknnDoubles
scale_constant(const CknnTransform *transform, int number)
{
	const CknnLayer *scale = cknn_transform_find(transform, CKNN_LAYER_SCALE);

	return scale != NULL ? cknn_doubles_in_array((ArrayType *) scale->constants[number])
						 : (CknnDoubles){0};
}

CknnDoubles
cknn_transform_shift(const CknnTransform *transform)
{
	return scale_constant(transform, 0);
}

CknnDoubles
cknn_transform_factor(const CknnTransform *transform)
{
	return scale_constant(transform, 1);
}

/* Adding 0 turns -0 into 0, so that the bits are the same after a trip through JSON. */
static ArrayType *
without_negative_zeros(CknnDoubles numbers)
{
	cknn_check_doubles(numbers, false);
	for (int i = 0; i < numbers.ndims; i++)
		numbers.values[i] += 0.0;
	return cknn_doubles_to_array(numbers);
}

void
cknn_transform_set_scale(CknnTransform *transform, CknnDoubles shift,
						 CknnDoubles factor)
{
	if (shift.ndims == 0)
		shift = (CknnDoubles){factor.ndims, palloc0(sizeof(double) * factor.ndims)};
	cknn_transform_set(transform, (CknnLayer){CKNN_LAYER_SCALE,
											  {without_negative_zeros(shift),
											   without_negative_zeros(factor)}});
}

const CknnProjection *
cknn_transform_projection(const CknnTransform *transform)
{
	const CknnLayer *layer = cknn_transform_find(transform, CKNN_LAYER_PROJECT);

	return layer != NULL ? layer->constants[0] : NULL;
}

void
cknn_transform_set_projection(CknnTransform *transform,
							  const CknnProjection *projection)
{
	*transform = cknn_transform_unprojected(*transform);
	if (projection != NULL)
		cknn_transform_set(transform, (CknnLayer){CKNN_LAYER_PROJECT, {projection}});
}

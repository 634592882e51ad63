/*
 * pipeline.c
 *		From a row's columns to its search vector.
 */
#include "postgres.h"

#include "transform/pipeline.h"
#include "transform/values.h"

#define COLUMN_TURN 5081

CknnReader *
cknn_cell_reader(CknnCells *cells, CknnCell *cell)
{
	if (cell->reader == NULL && !cell->value.isnull)
		cell->reader = cknn_reader_create(cell->type, cells->context);
	return cell->reader;
}

static void
check_width(CknnCells *cells, const CknnFeature *feature, int ndims)
{
	int width = cells->each[cells->current].width;

	cells->current = -1;
	if (width != 0 && ndims != 0 && ndims != width)
		ereport(
			ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg_plural("feature \"%s\" has %d dimension, but the model expects %d",
						  "feature \"%s\" has %d dimensions, but the model expects %d",
						  ndims, feature->column.name, ndims, width));
}

/* With as_real, each number must fit in float4. */
static CknnDoubles
encode(const List *features, CknnCells *cells, bool as_real)
{
	StringInfoData doubles = {0};

	Assert(cells->count == list_length(features));
	if (cells->count > 1)
		initStringInfo(&doubles);
	for (int i = 0; i < cells->count; i++)
	{
		const CknnFeature *feature = list_nth(features, i);
		const CknnEncoding *encoding = cknn_encodings[feature->encoding];
		CknnCell *cell = &cells->each[i];
		CknnDoubles numbers;

		cells->current = i;
		numbers = encoding->encode(
			feature, encoding->reads_numbers ? cknn_cell_reader(cells, cell) : NULL,
			cell->value);
		if (encoding->reads_numbers)
			cknn_check_doubles(numbers, as_real);
		check_width(cells, feature, numbers.ndims);
		if (numbers.ndims == 0 || cells->count == 1)
			return numbers;
		cknn_gather(&doubles, numbers);
	}
	return cknn_gathered(&doubles);
}

CknnDoubles
cknn_pipeline_encode(const CknnPipeline *pipeline, CknnCells *cells)
{
	return encode(pipeline->features, cells, false);
}

/* Columns share the buckets, each turned by its own amount. */
void
cknn_pipeline_add_entries(const List *features, int position, NullableDatum value,
						  StringInfo entries)
{
	const CknnFeature *feature = list_nth(features, position);
	const CknnEncoding *encoding = cknn_encodings[feature->encoding];
	CknnSparse own;

	if (value.isnull || encoding->list_entries == NULL)
		return;
	own = encoding->list_entries(feature, value.value);
	for (int i = 0; i < own.count; i++)
		own.each[i].input =
			(own.each[i].input + position * COLUMN_TURN) % CKNN_WORD_BUCKETS;
	appendBinaryStringInfo(entries, (char *) own.each,
						   own.count * (int) sizeof(CknnNonzero));
	pfree(own.each);
}

CknnVector *
cknn_pipeline_apply(const CknnPipeline *pipeline, CknnCells *cells)
{
	const CknnTransform *transform = &pipeline->transform;
	const CknnFeature *first = linitial(pipeline->features);

	/* Whether the features must stay in float8 for the first layer */
	bool needs_doubles = transform->nlayers > 0 &&
						 cknn_layer_kind(transform->layers)->apply_to_doubles != NULL;

	/* The row is in the vector, or if that is NULL, in the doubles. */
	CknnVector *vector = NULL;
	CknnDoubles doubles = {0};
	StringInfoData entries = {0};

	if (cells->count > 1 || needs_doubles || cknn_feature_is_encoded(first))
		doubles = encode(pipeline->features, cells, !needs_doubles);
	else if (!cells->each->value.isnull)
	{
		/* A lone column is often in float4 already, and then is not even copied. */
		cells->current = 0;
		if (!cknn_is_blank(cknn_cell_reader(cells, cells->each),
						   cells->each->value.value))
			vector = cknn_read_vector(cells->each->reader, cells->each->value.value);
		check_width(cells, first, vector != NULL ? cknn_vector_ndims(vector) : 0);
	}

	cells->ndims = vector != NULL ? cknn_vector_ndims(vector) : doubles.ndims;
	if (cells->ndims == 0 ||
		(transform->input_dims != 0 && cells->ndims != transform->input_dims))
		return NULL;
	if (cknn_transform_reads_entries(transform))
	{
		initStringInfo(&entries);
		for (int i = 0; i < cells->count; i++)
			cknn_pipeline_add_entries(pipeline->features, i, cells->each[i].value,
									  &entries);
	}
	return cknn_transform_apply(transform, vector, doubles,
								(CknnSparse){entries.len / (int) sizeof(CknnNonzero),
											 (CknnNonzero *) entries.data});
}

CknnVector *
cknn_pipeline_require(const CknnPipeline *pipeline, CknnCells *cells)
{
	CknnVector *vector = cknn_pipeline_apply(pipeline, cells);

	if (vector == NULL && cells->ndims != 0)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg_plural("vector has %d dimension, but the model expects %d",
							  "vector has %d dimensions, but the model expects %d",
							  cells->ndims, cells->ndims,
							  pipeline->transform.input_dims));
	return vector;
}

bool
cknn_pipeline_equal(const CknnPipeline *a, const CknnPipeline *b)
{
	return cknn_transform_equal(&a->transform, &b->transform) &&
		   cknn_features_equal(a->features, b->features);
}

Size
cknn_pipeline_nbytes(const CknnPipeline *pipeline)
{
	Size nbytes = 0;
	ListCell *cell;

	foreach(cell, pipeline->features)
	{
		const CknnFeature *feature = lfirst(cell);

		nbytes += sizeof(double) * feature->fill.means.ndims;
		if (feature->categories != NULL)
			nbytes += VARSIZE(feature->categories->listed);
		if (feature->values != NULL)
			nbytes += sizeof(uint64) * feature->values->nlisted;
		if (feature->words != NULL)
			nbytes += CKNN_WORD_BUCKETS;
	}
	for (int i = 0; i < pipeline->transform.nlayers; i++)
	{
		const CknnLayer *layer = &pipeline->transform.layers[i];

		for (int j = 0; j < cknn_layer_kind(layer)->nconstants; j++)
			nbytes += VARSIZE(layer->constants[j]);
	}
	return nbytes;
}

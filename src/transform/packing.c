/*
 * packing.c
 *		A pipeline as bytes, and the names of those bytes.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "utils/builtins.h"

#include "transform/bytes.h"
#include "transform/pipeline.h"

/* A later layout must take a new number, and keep reading the earlier ones. */
#define PACKED_FORMAT 2

CknnHash
cknn_hash_bytes(const bytea *bytes)
{
	Datum sha256 = DirectFunctionCall1(sha256_bytea, PointerGetDatum(bytes));
	CknnHash hash;

	memcpy(&hash, VARDATA(DatumGetPointer(sha256)), sizeof(hash));
	return hash;
}

char *
cknn_digest_print(const pg_uuid_t *digest)
{
	return DatumGetCString(DirectFunctionCall1(uuid_out, PointerGetDatum(digest)));
}

pg_uuid_t
cknn_salt_make(void)
{
	return *DatumGetUUIDP(DirectFunctionCall1(gen_random_uuid, (Datum) 0));
}

bytea *
cknn_pipeline_pack(const CknnPipeline *pipeline, const pg_uuid_t *salt)
{
	const CknnTransform *transform = &pipeline->transform;
	StringInfoData out;
	ListCell *cell;

	pq_begintypsend(&out);
	pq_sendint32(&out, PACKED_FORMAT);
	pq_sendint32(&out, transform->input_dims);
	pq_sendbytes(&out, (const char *) (salt != NULL ? salt : &(pg_uuid_t){0}),
				 UUID_LEN);

	pq_sendbyte(&out, transform->nlayers);
	for (int i = 0; i < transform->nlayers; i++)
	{
		const CknnLayer *layer = &transform->layers[i];

		pq_sendbyte(&out, layer->id);
		for (int j = 0; j < cknn_layer_kind(layer)->nconstants; j++)
			cknn_bytes_put_value(&out, cknn_layer_constant_type(layer, j),
								 layer->constants[j]);
	}

	foreach(cell, pipeline->features)
	{
		const CknnFeature *feature = lfirst(cell);

		cknn_encoding_pack(cknn_feature_is_enum(feature) ? &(CknnFeature){0} : feature,
						   &out);
	}
	return pq_endtypsend(&out);
}

static void
unpack_layer(StringInfo in, int id, CknnTransform *transform)
{
	CknnLayer *layer;

	cknn_bytes_require_known("layer", id, id < CKNN_NLAYER_KINDS);
	cknn_bytes_require(transform->nlayers < CKNN_MAX_LAYERS);
	layer = &transform->layers[transform->nlayers++];
	layer->id = id;
	for (int i = 0; i < cknn_layer_kind(layer)->nconstants; i++)
		layer->constants[i] =
			cknn_bytes_get_value(in, cknn_layer_constant_type(layer, i));
}

CknnPipeline
cknn_pipeline_unpack(bytea *bytes, const List *columns, pg_uuid_t *salt)
{
	StringInfoData in = cknn_bytes_open(bytes);
	uint32 format = pq_getmsgint(&in, 4);
	CknnPipeline pipeline = {cknn_features_plain(columns)};
	int count = 0;

	cknn_bytes_require_known("format", format, format >= 1 && format <= PACKED_FORMAT);
	pipeline.transform.input_dims = (int32) pq_getmsgint(&in, 4);
	cknn_bytes_require(pipeline.transform.input_dims >= 0);

	/* Format 1 has no salt, and a flag for each of the first three kinds of layer. */
	for (int id = 0; format == 1 && id <= CKNN_LAYER_PROJECT; id++)
		if (pq_getmsgbyte(&in) != 0)
			unpack_layer(&in, id, &pipeline.transform);
	if (format > 1)
	{
		pq_copymsgbytes(&in, (char *) (salt != NULL ? salt : &(pg_uuid_t){0}),
						UUID_LEN);
		for (int nlayers = pq_getmsgbyte(&in); nlayers > 0; nlayers--)
			unpack_layer(&in, pq_getmsgbyte(&in), &pipeline.transform);
	}

	for (; count < list_length(columns) && in.cursor < in.len; count++)
		cknn_encoding_unpack(list_nth(pipeline.features, count), &in);
	if (count == 0 || count < list_length(columns) || in.cursor < in.len)
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg_plural("row has %d column, but the model expects another number",
						  "row has %d columns, but the model expects another number",
						  list_length(columns), list_length(columns)));
	return pipeline;
}

/*
 * holding.c
 *		Whether a public pipeline's numbers are spelled out, or held by a function.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_namespace.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "model/stored.h"
#include "shard/shard.h"
#include "transform/holder.h"

/*
 * Numbers that add at most this much to an expression are spelled out in it, where they
 * are easier to read.  A stored expression is parsed for every INSERT, but this much
 * costs less than the INSERT itself.
 */
#define MAX_SPELLED_NBYTES 1000

/*
 * pg_dump leaves out what is in the system's schemas, and a temporary one does not
 * last.
 */
static bool
can_hold(Oid schema)
{
	return (schema == PG_PUBLIC_NAMESPACE || schema >= FirstNormalObjectId) &&
		   !isAnyTempNamespace(schema);
}

/*
 * The source's schema is tried first, so that dropping the model's schema drops no
 * column.  A source that is a view takes neither a column nor an index.  Managed shards
 * cannot be sent a function in a transaction that has read them.
 */
const char *
cknn_model_public_sql(CknnModel *model, Oid view_schema)
{
	CknnPipeline pipeline = cknn_model_pipeline(model);
	CknnHeld held = {.features = cknn_features_outer(model->features)};
	Oid schemas[] = {get_rel_namespace(model->source), view_schema};
	bytea *bytes;

	if (get_rel_relkind(model->source) == RELKIND_VIEW ||
		cknn_shards_of(model->source).are_managed ||
		cknn_expression_nbytes(&pipeline) <=
			cknn_expression_nbytes(&(CknnPipeline){held.features}) + MAX_SPELLED_NBYTES)
		return cknn_expression_sql(&pipeline);

	bytes = cknn_pipeline_pack(&pipeline, NULL);
	held.digest = cknn_hash_bytes(bytes).digest;
	for (int i = 0; i < (int) lengthof(schemas) && !OidIsValid(held.holder); i++)
		if (can_hold(schemas[i]) && (i == 0 || schemas[i] != schemas[0]))
			held.holder = cknn_holder_provide(
				schemas[i],
				quote_qualified_identifier(get_namespace_name_or_temp(view_schema),
										   model->name),
				bytes);
	if (!OidIsValid(held.holder))
		return cknn_expression_sql(&pipeline);
	model->held = memcpy(palloc(sizeof(CknnHeld)), &held, sizeof(CknnHeld));
	return cknn_held_sql(&held, false);
}

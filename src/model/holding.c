/*
 * holding.c
 *		Which function holds a model's numbers, and where a new one goes.
 *
 * A model gets one when its view is written, and not when it is indexed, because
 * cknn_models cannot create anything.  The view's column "vector" then names it, or the
 * stored column does.  A model that has none spells its numbers out.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_namespace.h"
#include "utils/lsyscache.h"

#include "model/model.h"
#include "pg/catalog.h"
#include "shard/shard.h"
#include "transform/holder.h"

/*
 * Numbers that add at most this much to an expression are spelled out in it, where they
 * are easier to read.  A stored expression is parsed for every INSERT, but this much
 * costs less than the INSERT itself.
 */
#define MAX_SPELLED_NBYTES 1000

Oid
cknn_model_holder(const CknnModel *model)
{
	if (OidIsValid(model->holder) &&
		cknn_holder_holds(model->holder, &model->transform, model->features))
		return model->holder;
	return InvalidOid;
}

/*
 * A source that is a view takes neither a column nor an index.  Managed shards
 * cannot be sent a function in a transaction that has read them.
 */
static bool
needs_holder(const CknnModel *model)
{
	return get_rel_relkind(model->source) != RELKIND_VIEW &&
		   !cknn_shards_of(model->source).are_managed &&
		   cknn_expression_nbytes(&model->transform, model->features, false) >
			   cknn_expression_nbytes(&model->transform, model->features, true) +
				   MAX_SPELLED_NBYTES;
}

/* pg_dump leaves out what is in the system's schemas. */
static bool
is_user_schema(Oid schema)
{
	return schema == PG_PUBLIC_NAMESPACE || schema >= FirstNormalObjectId;
}

/*
 * The source's schema is tried first, so that dropping the model's schema drops no
 * column or index that uses the holder.  The model's schema is not used if it is
 * temporary, since that would be dropped at the end of the session.
 */
Oid
cknn_model_provide_holder(const CknnModel *model, const char *view_sql)
{
	Oid view_schema =
		RangeVarGetCreationNamespace(cknn_parse_relation_name(view_sql, "name"));
	Oid source_schema = get_rel_namespace(model->source);
	Oid holder = cknn_model_holder(model);
	bytea *bytes;

	if (OidIsValid(holder) || !needs_holder(model))
		return holder;
	bytes = cknn_numbers_pack(&model->transform, model->features);
	if (is_user_schema(source_schema))
		holder = cknn_holder_provide(source_schema, view_sql, bytes);
	if (!OidIsValid(holder) && view_schema != source_schema &&
		!isTempNamespace(view_schema))
		holder = cknn_holder_provide(view_schema, view_sql, bytes);
	return holder;
}

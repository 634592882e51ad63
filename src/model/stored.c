/*
 * stored.c
 *		Whether a column of the source holds a model's search vectors.
 */
#include "postgres.h"

#include "access/relation.h"
#include "rewrite/rewriteHandler.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "model/model.h"
#include "server/catalog.h"

bool
cknn_model_searches_features(const CknnModel *model)
{
	return cknn_transform_is_identity(&model->transform) &&
		   list_length(model->features) == 1 &&
		   getBaseType(((CknnColumn *) linitial(model->features))->type) ==
			   cknn_vector_type();
}

static bool
holds_vectors(const CknnModel *model, Relation source, AttrNumber attnum)
{
	Form_pg_attribute column = TupleDescAttr(RelationGetDescr(source), attnum - 1);

	if (column->attisdropped || column->attgenerated != ATTRIBUTE_GENERATED_STORED ||
		column->atttypid != cknn_vector_type())
		return false;
	if (list_length(model->features) == 1 &&
		attnum == ((CknnColumn *) linitial(model->features))->attnum)
		return cknn_transform_is_identity(&model->transform);
	return cknn_expression_matches(build_column_default(source, attnum),
								   &model->transform, model->features);
}

bool
cknn_model_is_stored_in(const CknnModel *model, AttrNumber attnum)
{
	Relation source = relation_open(model->source, NoLock);
	bool is_stored = attnum > 0 && holds_vectors(model, source, attnum);

	relation_close(source, NoLock);
	return is_stored;
}

CknnColumn *
cknn_model_find_stored(const CknnModel *model)
{
	Relation source = relation_open(model->source, NoLock);
	AttrNumber attnum = 1;
	int natts = RelationGetNumberOfAttributes(source);

	while (attnum <= natts && !holds_vectors(model, source, attnum))
		attnum++;
	relation_close(source, NoLock);
	return attnum <= natts ? cknn_column(model->source, attnum) : NULL;
}

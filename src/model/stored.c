/*
 * stored.c
 *		Whether a column of the source holds a model's search vectors.
 */
#include "postgres.h"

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

bool
cknn_model_is_stored_in(const CknnModel *model, Relation source, AttrNumber attnum)
{
	Form_pg_attribute column;

	if (attnum < 1)
		return false;
	column = TupleDescAttr(RelationGetDescr(source), attnum - 1);
	if (column->attisdropped || column->attgenerated != ATTRIBUTE_GENERATED_STORED ||
		column->atttypid != cknn_vector_type())
		return false;
	if (list_length(model->features) == 1 &&
		attnum == ((CknnColumn *) linitial(model->features))->attnum)
		return cknn_transform_is_identity(&model->transform);
	return cknn_expression_matches(build_column_default(source, attnum),
								   &model->transform, model->features);
}

CknnColumn *
cknn_model_find_stored(const CknnModel *model, Relation source)
{
	for (AttrNumber attnum = 1; attnum <= RelationGetNumberOfAttributes(source);
		 attnum++)
		if (cknn_model_is_stored_in(model, source, attnum))
			return cknn_column(model->source, attnum);
	return NULL;
}

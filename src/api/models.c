/*
 * models.c
 *		The functions that create, change and describe models.
 */
#include "postgres.h"

#include "api/arguments.h"
#include "api/result.h"
#include "model/create.h"

#define DEFAULT_K 5

PG_FUNCTION_INFO_V1(cknn_create_model);
Datum
cknn_create_model(PG_FUNCTION_ARGS)
{
	CknnModelOptions options = {0};

	options.name = cknn_required_text(fcinfo, 0, "name");
	options.task = cknn_required_text(fcinfo, 1, "task");
	options.source = DatumGetObjectId(cknn_required(fcinfo, 2, "source"));
	options.features = cknn_required_text(fcinfo, 3, "features");
	options.target = cknn_required_text(fcinfo, 4, "target");
	options.k = cknn_optional_int(fcinfo, 5, DEFAULT_K);
	options.projection = PG_ARGISNULL(6) ? NULL : CKNN_GETARG_PROJECTION(6);
	options.has_dims = !PG_ARGISNULL(7);
	options.dims = cknn_optional_int(fcinfo, 7, 0);
	options.seed = PG_ARGISNULL(8) ? 0 : PG_GETARG_INT64(8);
	options.filter = cknn_optional_text(fcinfo, 9);
	options.id = cknn_optional_text(fcinfo, 10);
	PG_RETURN_OID(cknn_model_create(&options));
}

PG_FUNCTION_INFO_V1(cknn_materialize);
Datum
cknn_materialize(PG_FUNCTION_ARGS)
{
	Oid relid = DatumGetObjectId(cknn_required(fcinfo, 0, "model"));
	const char *column = cknn_optional_text(fcinfo, 1);

	if (column != NULL)
		column = cknn_parse_name(column, "column_name");
	PG_RETURN_TEXT_P(cstring_to_text(cknn_model_materialize(relid, column)));
}

static void
describe(Oid relid, CknnResultRow *row)
{
	const CknnModel *model = cknn_view_read(relid, AccessShareLock);
	const CknnTransform *transform = &model->transform;

	cknn_put_string(row, cknn_task_name(model->task));
	cknn_put(row, ObjectIdGetDatum(model->source));
	cknn_put_string(row, quote_identifier(model->features->name));
	cknn_put_string(row, quote_identifier(model->target->name));
	cknn_put_string(row, cknn_columns_sql(model->id));
	cknn_put_string(row, cknn_model_filter_sql(model));
	cknn_put(row, Int32GetDatum(model->k));
	cknn_put_nullable(row, Int32GetDatum(transform->input_dims),
					  transform->input_dims == 0);
	cknn_put_nullable(row, Int32GetDatum(cknn_transform_output_dims(transform)),
					  transform->projection == NULL);
	cknn_put_pointer(row, transform->projection);
	cknn_put(row, BoolGetDatum(model->stored != NULL));
	cknn_put_string(row, model->stored != NULL ? model->stored->name : NULL);
}

PG_FUNCTION_INFO_V1(cknn_describe_model);
Datum
cknn_describe_model(PG_FUNCTION_ARGS)
{
	return cknn_return_description(fcinfo, describe);
}

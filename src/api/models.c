/*
 * models.c
 *		The functions that create, change and describe models.
 */
#include "postgres.h"

#include "api/arguments.h"
#include "api/result.h"
#include "model/options.h"

#define ARG_OPTIONS 5

PG_FUNCTION_INFO_V1(cknn_create_model);
Datum
cknn_create_model(PG_FUNCTION_ARGS)
{
	const char *name = cknn_required_text(fcinfo, 0, "name");
	const char *task = cknn_required_text(fcinfo, 1, "task");
	Oid source = DatumGetObjectId(cknn_required(fcinfo, 2, "source"));
	const char *features = cknn_required_text(fcinfo, 3, "features");
	const char *target = cknn_required_text(fcinfo, 4, "target");
	CknnOptions options;

	/* An older install script may declare fewer. */
	for (int i = 0; i < CKNN_NOPTIONS; i++)
	{
		options.is_given[i] = true;
		options.values[i] = ARG_OPTIONS + i < PG_NARGS()
								? fcinfo->args[ARG_OPTIONS + i]
								: (NullableDatum){.isnull = true};
	}
	PG_RETURN_OID(cknn_model_create(name, task, source, features, target, &options));
}

PG_FUNCTION_INFO_V1(cknn_alter_model);
Datum
cknn_alter_model(PG_FUNCTION_ARGS)
{
	Oid relid = DatumGetObjectId(cknn_required(fcinfo, 0, "model"));
	CknnOptions options =
		cknn_options_from_json(DatumGetJsonbP(cknn_required(fcinfo, 1, "settings")));

	cknn_model_alter(relid, &options);
	PG_RETURN_OID(relid);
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
describe_projection(const CknnModel *model, CknnResultRow *row)
{
	const CknnProjection *projection = model->transform.projection;
	const CknnRecipe *recipe =
		projection != NULL ? &projection->recipe : &(CknnRecipe){0};
	bool has_seed = projection != NULL &&
					(model->is_learned || cknn_projection_has_recipe(projection));

	cknn_put_nullable(row, Int32GetDatum(recipe->output_dims), projection == NULL);
	cknn_put_nullable(
		row, Int64GetDatum(model->is_learned ? model->sample_seed : recipe->seed),
		!has_seed);
	cknn_put_string(row, projection == NULL	 ? NULL
						 : model->is_learned ? "pca"
											 : cknn_method_name(recipe->method));
	cknn_put_pointer(row, projection);
}

static const char *
scale_text(const CknnModel *model)
{
	if (model->transform.factor == NULL)
		return NULL;
	if (model->is_standardized)
		return "standard";
	return cknn_doubles_print(cknn_doubles_in_array(model->transform.factor), "{}");
}

static void
describe(Oid relid, CknnResultRow *row)
{
	const CknnModel *model = cknn_view_read(relid, AccessShareLock);

	cknn_put_string(row, cknn_task_name(model->task));
	cknn_put(row, ObjectIdGetDatum(model->source));
	cknn_put_string(row, cknn_columns_sql(model->features));
	cknn_put_string(row, quote_identifier(model->target->name));
	cknn_put_string(row, cknn_columns_sql(model->id));
	cknn_put_string(row,
					model->scope != NULL ? quote_identifier(model->scope->name) : NULL);
	cknn_put_string(row, model->filter != NULL
							 ? cknn_filter_sql(model->source, model->filter)
							 : NULL);
	cknn_put(row, Int32GetDatum(model->k));
	cknn_put_nullable(row, Int32GetDatum(model->transform.input_dims),
					  model->transform.input_dims == 0);
	describe_projection(model, row);
	cknn_put_string(row, cknn_metric_print(model));
	cknn_put_string(row, cknn_weights_print(model));
	cknn_put_string(row, model->classes != NULL ? "balanced" : NULL);
	cknn_put_string(row, scale_text(model));
	cknn_put_nullable(row, Int32GetDatum(model->candidates), model->candidates == 0);
	cknn_put_nullable(row, Float8GetDatum(model->max_distance),
					  isinf(model->max_distance));
	cknn_put(row, BoolGetDatum(model->stored != NULL));
	cknn_put_string(row, model->stored != NULL ? model->stored->name : NULL);
	cknn_put_string(row, cknn_model_index_sql(model));
}

PG_FUNCTION_INFO_V1(cknn_describe_model);
Datum
cknn_describe_model(PG_FUNCTION_ARGS)
{
	return cknn_return_description(fcinfo, describe);
}

/*
 * listing.c
 *		The functions that describe models.
 *
 * They show what was fitted to rows only to a role that may read the fit's table.
 */
#include "postgres.h"

#include <math.h>

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "api/call.h"
#include "index/index.h"
#include "model/options.h"
#include "model/stored.h"
#include "transform/fit_table.h"

/* The columns of cknn_list_model() that come before its problem, and after */
#define NCOLUMNS_BEFORE 24
#define NCOLUMNS_AFTER 5

static void
put_option(CknnResultRow *row, const CknnModel *model, const char *name)
{
	cknn_put_string(row, cknn_option_is_withheld(cknn_option_find(name), model)
							 ? NULL
							 : cknn_option_text(model, name));
}

/* Sets *is_lost if the role may read the fit, and it is not there. */
static const CknnModel *
read_model(Oid relid, bool *is_lost)
{
	CknnModel *model;

	cknn_model_lock(relid);
	model = cknn_view_read(relid);
	if (model->fit.is_unread)
		cknn_fit_check_owner(model);
	*is_lost = model->fit.is_unread &&
			   cknn_fit_table_is_readable(model->fit.table, GetUserId()) &&
			   !cknn_fit_read(model);
	return model;
}

/* The columns of cknn_describe_model(), which are the first of cknn_models */
static void
put_description(CknnResultRow *row, const CknnModel *model)
{
	const CknnProjection *projection = cknn_model_projection(model);
	const CknnSourceIndex *index =
		model->stored == NULL ? cknn_model_find_index(model, InvalidOid) : NULL;
	int ndims =
		projection != NULL ? projection->recipe.output_dims : model->recipe.output_dims;

	put_option(row, model, "task");
	cknn_put(row, ObjectIdGetDatum(model->source));
	put_option(row, model, "features");
	put_option(row, model, "target");
	put_option(row, model, "id");
	put_option(row, model, "scope_by");
	put_option(row, model, "filter");
	cknn_put(row, Int32GetDatum(model->k));
	cknn_put_nullable(row, Int32GetDatum(model->transform.input_dims),
					  model->transform.input_dims == 0);

	cknn_put_nullable(row, Int32GetDatum(ndims),
					  ndims == 0 || model->fit.keeps_all_dims);
	cknn_put_nullable(row, Int64GetDatum(model->recipe.seed),
					  model->recipe.output_dims == 0);
	cknn_put_string(row, cknn_model_method_name(model));
	cknn_put_pointer(row, projection);

	put_option(row, model, "metric");
	put_option(row, model, "weights");
	put_option(row, model, "class_weights");
	put_option(row, model, "scale");
	cknn_put_nullable(row, Int32GetDatum(model->candidates), model->candidates == 0);
	cknn_put_nullable(row, Float8GetDatum(model->max_distance),
					  isinf(model->max_distance));

	cknn_put(row, BoolGetDatum(model->stored != NULL ||
							   (index != NULL && OidIsValid(index->fit.table))));
	cknn_put_string(row, model->stored != NULL ? model->stored->name : NULL);
	cknn_put_string(row, cknn_model_index_definition(model));
}

static void
describe(Oid relid, CknnResultRow *row)
{
	put_description(row, read_model(relid, &(bool){false}));
}

static void
list(Oid relid, CknnResultRow *row)
{
	bool is_lost;
	const CknnModel *model = read_model(relid, &is_lost);
	const CknnTrained *trained = &model->trained;
	const CknnSourceIndex *index = cknn_model_find_index(model, InvalidOid);

	put_description(row, model);
	cknn_put(row,
			 DirectFunctionCall1(jsonb_in, CStringGetDatum(cknn_options_print(model))));
	cknn_put(row, BoolGetDatum(model->fit.has_calibration && !is_lost));
	Assert(row->ncolumns == NCOLUMNS_BEFORE);
	cknn_put_string(row, is_lost ? psprintf("model \"%s\" needs training: %s",
											model->name, cknn_fit_describe_loss(model))
								 : NULL);

	cknn_put_nullable(row, TimestampTzGetDatum(trained->at), trained->at == 0);
	cknn_put_nullable(row, Int64GetDatum(trained->nrows), trained->at == 0);
	cknn_put_nullable(row, Float8GetDatum(trained->score),
					  trained->at == 0 || isnan(trained->score));
	cknn_put(row, BoolGetDatum(index != NULL && !is_lost &&
							   cknn_index_is_usable(index->oid)));
	cknn_put_nullable(row, ObjectIdGetDatum(model->fit.table),
					  !OidIsValid(model->fit.table));
}

PG_FUNCTION_INFO_V1(cknn_describe_model);
Datum
cknn_describe_model(PG_FUNCTION_ARGS)
{
	cknn_require_update();
	cknn_return_description(fcinfo, describe);
	return (Datum) 0;
}

/* A model that cannot be read has only its problem. */
PG_FUNCTION_INFO_V1(cknn_list_model);
Datum
cknn_list_model(PG_FUNCTION_ARGS)
{
	const ErrorData *error;
	CknnResultRow row = {0};

	cknn_require_update();
	error = cknn_return_description(fcinfo, list);
	if (error == NULL || !cknn_view_is_meant_as_model(PG_GETARG_OID(0)))
		return (Datum) 0;

	for (int i = 0; i < NCOLUMNS_BEFORE; i++)
		cknn_put_null(&row);
	cknn_put_string(&row, error->detail == NULL
							  ? error->message
							  : psprintf("%s: %s", error->message, error->detail));
	for (int i = 0; i < NCOLUMNS_AFTER; i++)
		cknn_put_null(&row);
	cknn_return_row((ReturnSetInfo *) fcinfo->resultinfo, &row);
	return (Datum) 0;
}

/* The script that updates to 0.3.0 calls this for each view. */
PG_FUNCTION_INFO_V1(cknn_warn_if_public);
Datum
cknn_warn_if_public(PG_FUNCTION_ARGS)
{
	const CknnModel *model = cknn_view_peek(PG_GETARG_OID(0));

	if (model != NULL &&
		(cknn_model_has_private_pipeline(model) || cknn_model_has_statistics(model)))
		ereport(
			WARNING,
			errmsg("every role can still read what model \"%s\" learned from its rows",
				   model->name),
			errhint("Run SELECT cknn_alter_model(%s, '{}').",
					quote_literal_cstr(cknn_relation_sql(model->relid))));
	PG_RETURN_VOID();
}

/*
 * stored_vector.c
 *		The SQL functions that apply a pipeline which a holder or a fit's table keeps.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/regproc.h"

#include "transform/site.h"

PG_FUNCTION_INFO_V1(cknn_held_vector);
Datum
cknn_held_vector(PG_FUNCTION_ARGS)
{
	CknnSite *site = cknn_site_of(fcinfo);
	const pg_uuid_t *digest = PG_GETARG_UUID_P(1);
	CknnVector *vector;

	cknn_input_from_record(&site->input, PG_GETARG_HEAPTUPLEHEADER(2));
	if (site->input.has_changed || site->pipeline == NULL ||
		!cknn_digest_equal(&site->hash.digest, digest))
		cknn_site_open_holder(site, PG_GETARG_OID(0), digest);
	if (site->pipeline == NULL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("function %s does not hold the numbers that these vectors need",
				   format_procedure(PG_GETARG_OID(0))),
			errhint("Restore its body, or drop the columns and indexes that use it."));

	vector = cknn_pipeline_require(site->pipeline, &site->input.cells);
	if (vector == NULL)
		PG_RETURN_NULL();
	PG_RETURN_POINTER(vector);
}

/* PL/pgSQL keeps fn_extra for a whole transaction, in which the role may change. */
static CknnSite *
open_fit(FunctionCallInfo fcinfo)
{
	CknnSite *site = cknn_site_of(fcinfo);

	cknn_input_from_pack(&site->input, PG_GETARG_DATUM(0));
	if (site->input.has_changed || site->pipeline == NULL || site->role != GetUserId())
		cknn_site_require_fit(site);
	return site;
}

PG_FUNCTION_INFO_V1(cknn_fit_features);
Datum
cknn_fit_features(PG_FUNCTION_ARGS)
{
	CknnSite *site = open_fit(fcinfo);
	CknnDoubles features = cknn_pipeline_encode(site->pipeline, &site->input.cells);

	if (features.ndims == 0)
		PG_RETURN_NULL();
	PG_RETURN_ARRAYTYPE_P(cknn_doubles_to_array(features));
}

PG_FUNCTION_INFO_V1(cknn_fit_vector);
Datum
cknn_fit_vector(PG_FUNCTION_ARGS)
{
	CknnSite *site = open_fit(fcinfo);
	CknnVector *vector = cknn_pipeline_require(site->pipeline, &site->input.cells);

	if (vector == NULL)
		PG_RETURN_NULL();
	PG_RETURN_POINTER(vector);
}

static Datum
measure(FunctionCallInfo fcinfo, PGFunction distance)
{
	Datum vector = cknn_fit_vector(fcinfo);

	return fcinfo->isnull ? (Datum) 0
						  : DirectFunctionCall2(distance, vector, PG_GETARG_DATUM(1));
}

PG_FUNCTION_INFO_V1(cknn_input_euclidean);
Datum
cknn_input_euclidean(PG_FUNCTION_ARGS)
{
	return measure(fcinfo, cknn_euclidean_distance);
}

PG_FUNCTION_INFO_V1(cknn_input_cosine);
Datum
cknn_input_cosine(PG_FUNCTION_ARGS)
{
	return measure(fcinfo, cknn_cosine_distance);
}

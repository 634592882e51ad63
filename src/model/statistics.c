/*
 * statistics.c
 *		The section of a fit that has its labels, class sizes and calibration.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/lsyscache.h"

#include "model/json.h"
#include "model/options.h"
#include "pg/portable.h"

/* Keeps the logits finite */
#define MAX_COEFFICIENT 1e100

typedef struct Reading
{
	JsonbContainer *object;
	uint32 nfound;
	bool is_sound;
} Reading;

/* Every member is an array of numbers, and is left out if it would be empty. */
static void
print_member(StringInfo out, const char *key, const double *values, int count)
{
	if (count > 0)
		appendStringInfo(out, "%s\"%s\": %s", out->len > 0 ? ", " : "", key,
						 cknn_doubles_print(
							 (CknnDoubles){count, unconstify(double *, values)}, "[]"));
}

static char *
print_calibration(const CknnModel *model)
{
	const CknnCalibration *calibration = model->calibration;
	const CknnQuantiles *remoteness = &calibration->remoteness;
	const CknnQuantiles *scores = &calibration->scores;
	const CknnThresholds *thresholds = &calibration->thresholds;
	StringInfoData out;

	initStringInfo(&out);
	print_member(&out, "rows", (double[]){remoteness->nrows, scores->nrows}, 2);
	print_member(&out, "remoteness", remoteness->values, remoteness->count);
	print_member(&out, "scores", scores->values, scores->count);
	if (calibration->group_size > 0)
	{
		double *nrows = palloc(sizeof(double) * calibration->nstrata);

		print_member(&out, "group_size", &calibration->group_size, 1);
		print_member(&out, "unknown_share", &calibration->unknown_share, 1);
		print_member(&out, "has_time", &(double){calibration->has_time}, 1);
		print_member(&out, "sees_all", &(double){calibration->sees_all_rows}, 1);
		for (int i = 0; i < calibration->nstrata; i++)
		{
			nrows[i] = calibration->strata[i].nrows;
			print_member(&out, psprintf("scores_%d", i), calibration->strata[i].values,
						 calibration->strata[i].count);
		}
		print_member(&out, "strata", nrows, calibration->nstrata);
	}
	if (calibration->group_size > 0 && model->task == CKNN_TASK_REGRESSION)
	{
		print_member(&out, "quarters", calibration->quarters,
					 Max(calibration->nstrata - 1, 0));
		print_member(&out, "stops_at_zero", &(double){calibration->stops_at_zero}, 1);
	}
	if (model->task == CKNN_TASK_REGRESSION)
		print_member(&out, "least_deviation", &calibration->least_deviation, 1);
	else
	{
		print_member(&out, "classes", &calibration->probability_model.nclasses, 1);
		print_member(&out, "coefficients", calibration->probability_model.coefficients,
					 CKNN_PROBABILITY_TERMS);
		print_member(&out, "cut_probabilities", thresholds->probabilities,
					 thresholds->count);
		print_member(&out, "cut_rows", thresholds->nrows, thresholds->count);
		print_member(&out, "cut_accuracies", thresholds->accuracies, thresholds->count);
	}
	return psprintf("{%s}", out.data);
}

static CknnDoubles
read_any(Reading *reading, const char *key)
{
	JsonbValue *value = cknn_json_member(reading->object, key);

	if (value == NULL || value->type != jbvBinary)
		return (CknnDoubles){0};
	reading->nfound++;
	return cknn_doubles_in_json(value);
}

/*
 * Returns the member, which must be count numbers from low to high.  If it is not, this
 * marks the reading as unsound and returns zeros.
 */
static double *
read_member(Reading *reading, const char *key, int count, double low, double high)
{
	CknnDoubles numbers = read_any(reading, key);
	bool is_sound = numbers.ndims == count;

	for (int i = 0; i < numbers.ndims; i++)
		is_sound &= numbers.values[i] >= low && numbers.values[i] <= high;
	reading->is_sound &= is_sound;
	return is_sound ? numbers.values : palloc0(sizeof(double) * count);
}

static CknnQuantiles
read_quantiles(Reading *reading, const char *key, double nrows, double low)
{
	int count = (int) Min(nrows, CKNN_MAX_QUANTILES);

	return (CknnQuantiles){(int) nrows, count,
						   read_member(reading, key, count, low, INFINITY)};
}

static void
read_strata(Reading *reading, CknnTask task, CknnCalibration *calibration)
{
	CknnDoubles nrows = read_any(reading, "strata");

	calibration->group_size = *read_member(reading, "group_size", 1, 1, PG_INT32_MAX);
	calibration->unknown_share = *read_member(reading, "unknown_share", 1, 0, 1);
	calibration->has_time = *read_member(reading, "has_time", 1, 0, 1) != 0;
	calibration->sees_all_rows = *read_member(reading, "sees_all", 1, 0, 1) != 0;
	calibration->nstrata = Min(nrows.ndims, CKNN_MAX_STRATA);
	for (int i = 0; i < calibration->nstrata; i++)
	{
		reading->is_sound &= nrows.values[i] >= 0 && nrows.values[i] <= PG_INT32_MAX;
		calibration->strata[i] = read_quantiles(reading, psprintf("scores_%d", i),
												reading->is_sound ? nrows.values[i] : 0,
												task == CKNN_TASK_REGRESSION ? 0 : -1);
	}
	if (task != CKNN_TASK_REGRESSION)
		return;
	calibration->quarters = read_member(
		reading, "quarters", Max(calibration->nstrata - 1, 0), -INFINITY, INFINITY);
	calibration->stops_at_zero = *read_member(reading, "stops_at_zero", 1, 0, 1) != 0;
}

/* Returns NULL unless print_calibration() could have written the JSON. */
static CknnCalibration *
read_calibration(JsonbValue *json, CknnTask task)
{
	CknnCalibration *calibration = palloc0(sizeof(CknnCalibration));
	Reading reading = {json->val.binary.data, .is_sound = true};
	const double *nrows;

	if (!JsonContainerIsObject(reading.object))
		return NULL;
	nrows = read_member(&reading, "rows", 2, 0, PG_INT32_MAX);
	calibration->remoteness = read_quantiles(&reading, "remoteness", nrows[0], 0);
	calibration->scores = read_quantiles(&reading, "scores", nrows[1],
										 task == CKNN_TASK_REGRESSION ? 0 : -1);
	if (cknn_json_member(reading.object, "group_size") != NULL)
		read_strata(&reading, task, calibration);
	if (task == CKNN_TASK_REGRESSION)
		calibration->least_deviation =
			*read_member(&reading, "least_deviation", 1, 0, INFINITY);
	else
	{
		CknnDoubles probabilities = read_any(&reading, "cut_probabilities");
		int nthresholds = probabilities.ndims;

		calibration->probability_model.nclasses =
			*read_member(&reading, "classes", 1, 2, PG_INT32_MAX);
		memcpy(calibration->probability_model.coefficients,
			   read_member(&reading, "coefficients", CKNN_PROBABILITY_TERMS,
						   -MAX_COEFFICIENT, MAX_COEFFICIENT),
			   sizeof(calibration->probability_model.coefficients));
		calibration->thresholds = (CknnThresholds){nthresholds, probabilities.values};
		calibration->thresholds.nrows =
			read_member(&reading, "cut_rows", nthresholds, 1, PG_INT32_MAX);
		calibration->thresholds.accuracies =
			read_member(&reading, "cut_accuracies", nthresholds, 0, 1);
	}
	return reading.is_sound && calibration->remoteness.nrows > 0 &&
				   reading.nfound == JsonContainerSize(reading.object)
			   ? calibration
			   : NULL;
}

ArrayType *
cknn_statistics_enum_labels(const CknnModel *model)
{
	Oid type = getBaseType(model->target->type);

	return type_is_enum(type) && (model->classes != NULL || model->two_labels != NULL ||
								  model->rated_labels != NULL)
			   ? cknn_enum_labels(type)
			   : NULL;
}

static Oid *
enum_values(ArrayType *labels, int *count)
{
	*count = ArrayGetNItems(ARR_NDIM(labels), ARR_DIMS(labels));
	return (Oid *) ARR_DATA_PTR(labels);
}

/* An enum's labels can be renamed, so they go by their positions in the view's list. */
static void
print_labels(StringInfo out, const char *key, const CknnModel *model, ArrayType *labels)
{
	ArrayType *all = cknn_statistics_enum_labels(model);

	if (labels == NULL)
		return;
	if (all != NULL)
	{
		int count;
		int nall;
		const Oid *wanted = enum_values(labels, &count);
		const Oid *known = enum_values(all, &nall);
		Datum *positions = palloc0(sizeof(Datum) * count);

		for (int i = 0; i < count; i++)
			for (int j = 0; j < nall; j++)
				if (known[j] == wanted[i])
					positions[i] = Int32GetDatum(j);
		labels = cknn_make_array(INT4OID, positions, count);
	}
	appendStringInfo(out, ", \"%s\": ", key);
	escape_json(out, cknn_portable_print(get_array_type(ARR_ELEMTYPE(labels)),
										 PointerGetDatum(labels)));
}

static ArrayType *
read_labels(const CknnModelJson *settings, const char *key, ArrayType *all)
{
	Oid type = getBaseType(settings->model->target->type);
	bool is_enum = type_is_enum(type);
	ArrayType *labels;
	Datum *values;
	const Oid *known;
	int nall;
	int count;

	if (!cknn_json_has(settings, key))
		return NULL;
	if (!OidIsValid(get_array_type(type)) ||
		(is_enum && (all == NULL || array_contains_nulls(all))))
		cknn_json_reject(settings, key);
	labels = DatumGetArrayTypeP(
		cknn_portable_parse(is_enum ? INT4ARRAYOID : get_array_type(type),
							cknn_json_string(settings, key)));
	if (!is_enum)
		return labels;

	known = enum_values(all, &nall);
	deconstruct_array(labels, INT4OID, sizeof(int32), true, TYPALIGN_INT, &values, NULL,
					  &count);
	for (int i = 0; i < count; i++)
	{
		if (DatumGetUInt32(values[i]) >= (uint32) nall)
			cknn_json_reject(settings, key);
		values[i] = ObjectIdGetDatum(known[DatumGetInt32(values[i])]);
	}
	return cknn_make_array(type, values, count);
}

static void
print_integer(StringInfo out, const char *key, int64 value)
{
	appendStringInfo(out, ", \"%s\": %lld", key, (long long) value);
}

static void
print_double(StringInfo out, const char *key, double value)
{
	appendStringInfo(out, ", \"%s\": %s", key, double_to_shortest_decimal(value));
}

char *
cknn_statistics_print(const CknnModel *model, const pg_uuid_t *salt)
{
	const CknnHoldout *holdout = &model->holdout;
	StringInfoData out;

	initStringInfo(&out);
	appendStringInfo(&out, "{\"format\": %d", CKNN_MODEL_FORMAT);
	if (salt != NULL)
		appendStringInfo(&out, ", \"salt\": \"%s\"", cknn_digest_print(salt));

	print_labels(&out, "classes", model, model->classes);
	print_labels(&out, "labels", model, model->two_labels);
	print_labels(&out, "rated", model, model->rated_labels);

	cknn_json_print_numbers(&out, "rates", model->base_rates);

	cknn_json_print_numbers(&out, "class_sizes", model->class_sizes);
	if (model->fits_temperature)
		print_double(&out, "temperature", model->temperature);
	if (holdout->nbuckets > 0)
	{
		print_integer(&out, "held_out_lots", holdout->nbuckets);
		print_integer(&out, "lot_seed", holdout->seed);
		print_integer(&out, "lot_digest", holdout->digest);

		cknn_json_print_numbers(&out, "lot_times", holdout->cuts);
		if (holdout->ncopies > 0)
			print_double(&out, "lot_copies", holdout->ncopies);
		if (model->found_time)
			appendStringInfoString(&out, ", \"found_time\": true");
		if (holdout->hashes_bytes)
			appendStringInfoString(&out, ", \"lot_bytes\": true");
	}
	if (model->calibration != NULL)
		appendStringInfo(&out, ", \"calibration\": %s", print_calibration(model));
	if (model->calibration != NULL && model->domains != NULL)
	{
		appendStringInfoString(&out, ", \"domains\": ");
		escape_json(&out,
					cknn_domains_print(model->domains, list_length(model->features)));
	}

	if (model->trained.at != 0)
	{
		print_integer(&out, "trained_at", model->trained.at);
		print_integer(&out, "trained_rows", model->trained.nrows);
		if (isfinite(model->trained.score))
			print_double(&out, "score", model->trained.score);
	}
	appendStringInfoChar(&out, '}');
	return out.data;
}

static int64
read_integer(const CknnModelJson *settings, const char *key)
{
	return DatumGetInt64(cknn_json_number(settings, key, numeric_int8));
}

void
cknn_statistics_read(const CknnModelJson *settings)
{
	CknnModel *model = settings->model;

	if (cknn_json_has(settings, "class_sizes"))
		model->class_sizes = cknn_json_numbers(settings, "class_sizes");

	if (cknn_json_has(settings, "held_out_lots"))
	{
		int64 nbuckets = read_integer(settings, "held_out_lots");

		if (nbuckets < 1 || nbuckets >= CKNN_ROW_BUCKETS)
			cknn_json_reject(settings, "held_out_lots");
		model->holdout = (CknnHoldout){
			read_integer(settings, "lot_seed"), (int) nbuckets,
			cknn_json_has(settings, "lot_digest") ? read_integer(settings, "lot_digest")
												  : 0,
			cknn_json_has(settings, "lot_bytes")};
	}

	if (cknn_json_has(settings, "calibration"))
	{
		model->calibration = read_calibration(
			cknn_json_require(settings, "calibration", jbvBinary), model->task);
		if (model->calibration == NULL)
			cknn_json_reject(settings, "calibration");
	}
}

static double
read_double(const CknnModelJson *settings, const char *key)
{
	return DatumGetFloat8(cknn_json_number(settings, key, numeric_float8));
}

/* Until now, the model's classes are the view's list of an enum's labels. */
void
cknn_statistics_parse(CknnModel *model, const char *json)
{
	CknnModelJson settings = {
		model, DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(json)))};

	cknn_json_format(&settings, 3);
	model->two_labels = read_labels(&settings, "labels", model->classes);
	model->rated_labels = read_labels(&settings, "rated", model->classes);
	model->classes = read_labels(&settings, "classes", model->classes);
	cknn_statistics_read(&settings);
	if (cknn_json_has(&settings, "rates"))
		model->base_rates = cknn_json_numbers(&settings, "rates");
	for (int i = 0; i < model->base_rates.ndims; i++)
		if (!(model->base_rates.values[i] >= 0 && model->base_rates.values[i] <= 1))
			cknn_json_reject(&settings, "rates");
	if (cknn_json_has(&settings, "lot_times"))
		model->holdout.cuts = cknn_json_numbers(&settings, "lot_times");
	if (model->holdout.cuts.ndims >= CKNN_ROW_BUCKETS)
		cknn_json_reject(&settings, "lot_times");
	model->found_time = model->time != NULL && cknn_json_has(&settings, "found_time");
	if (cknn_json_has(&settings, "lot_copies"))
		model->holdout.ncopies = read_double(&settings, "lot_copies");
	if (cknn_json_has(&settings, "domains"))
	{
		model->domains = cknn_domains_parse(cknn_json_string(&settings, "domains"),
											list_length(model->features));
		if (model->domains == NULL)
			cknn_json_reject(&settings, "domains");
	}

	if (model->fits_temperature)
		model->temperature = read_double(&settings, "temperature");
	if (model->fits_temperature && !(model->temperature > 0))
		cknn_json_reject(&settings, "temperature");

	if (!cknn_json_has(&settings, "trained_at"))
		return;
	model->trained = (CknnTrained){
		read_integer(&settings, "trained_at"), read_integer(&settings, "trained_rows"),
		cknn_json_has(&settings, "score") ? read_double(&settings, "score") : NAN};
	if (!IS_VALID_TIMESTAMP(model->trained.at))
		cknn_json_reject(&settings, "trained_at");
}

/*
 * calibrated.c
 *		A model's calibration: how it is stored, and when it stops holding.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/datum.h"

#include "model/calibrated.h"
#include "model/options.h"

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

char *
cknn_calibration_print(const CknnModel *model)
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
	JsonbValue *value =
		getKeyJsonValueFromContainer(reading->object, key, (int) strlen(key), NULL);

	if (value == NULL || value->type != jbvBinary)
		return (CknnDoubles){0};
	reading->nfound++;
	return cknn_read_doubles(cknn_reader_create(JSONBOID, CurrentMemoryContext),
							 JsonbPGetDatum(JsonbValueToJsonb(value)));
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
read_for_labels(Reading *reading, CknnCalibration *calibration)
{
	CknnDoubles probabilities = read_any(reading, "cut_probabilities");
	int nthresholds = probabilities.ndims;

	calibration->probability_model.nclasses =
		*read_member(reading, "classes", 1, 2, PG_INT32_MAX);
	memcpy(calibration->probability_model.coefficients,
		   read_member(reading, "coefficients", CKNN_PROBABILITY_TERMS,
					   -MAX_COEFFICIENT, MAX_COEFFICIENT),
		   sizeof(calibration->probability_model.coefficients));
	calibration->thresholds = (CknnThresholds){nthresholds, probabilities.values};
	calibration->thresholds.nrows =
		read_member(reading, "cut_rows", nthresholds, 1, PG_INT32_MAX);
	calibration->thresholds.accuracies =
		read_member(reading, "cut_accuracies", nthresholds, 0, 1);
}

CknnCalibration *
cknn_calibration_read(JsonbValue *json, CknnTask task)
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
	if (task == CKNN_TASK_REGRESSION)
		calibration->least_deviation =
			*read_member(&reading, "least_deviation", 1, 0, INFINITY);
	else
		read_for_labels(&reading, calibration);
	return reading.is_sound && calibration->remoteness.nrows > 0 &&
				   reading.nfound == JsonContainerSize(reading.object)
			   ? calibration
			   : NULL;
}

/* Text of everything that decides a model's answers, except for its projection */
static char *
describe_answers(const CknnModel *model)
{
	CknnModel *bare = cknn_model_copy(model);
	StringInfoData text;

	bare->calibration = NULL;
	bare->objective = CKNN_OBJECTIVE_DEFAULT;
	initStringInfo(&text);
	for (const CknnOption *option = cknn_option_table; option->name != NULL; option++)
		cknn_option_append_json(&text, option, bare);
	appendStringInfo(&text, "%s %s %s", cknn_settings_print(bare),
					 cknn_features_sql(model->features),
					 model->classes != NULL ? cknn_array_sql(model->classes) : "");
	return text.data;
}

static bool
is_same_projection(const CknnProjection *a, const CknnProjection *b)
{
	return a == NULL || b == NULL
			   ? a == b
			   : datumIsEqual(PointerGetDatum(a), PointerGetDatum(b), false, -1);
}

void
cknn_calibration_follow(const CknnModel *old, CknnModel *model)
{
	if (model->calibration == NULL || model->calibration != old->calibration ||
		(is_same_projection(old->transform.projection, model->transform.projection) &&
		 strcmp(describe_answers(old), describe_answers(model)) == 0))
		return;
	model->calibration = NULL;
	model->two_labels = NULL;
	ereport(NOTICE, errmsg("model \"%s\" is no longer calibrated", model->name),
			errdetail("Its answers may have changed."),
			errhint("Run cknn_calibrate()."));
}

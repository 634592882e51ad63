/*
 * scalars.c
 *		The encodings of amounts that are kept as text, and of times.
 *
 * A value that cannot be read is a gap, so that one bad row stops no prediction.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "utils/builtins.h"
#include "utils/datetime.h"

#include "transform/bytes.h"
#include "transform/feature.h"
#include "type/scalar_text.h"

/* The trend, and then the hour, the weekday and the day of the year */
#define NPARTS 4

/* Beyond the range of timestamps, a date is a gap. */
#define LEAST_DAY (-UNIX_EPOCH_JDATE + 2)
#define MOST_DAY 1e8

/* NULL unless the value is text */
static const char *
read_string(const CknnReader *reader, Datum value)
{
	if (reader->kind == CKNN_INPUT_TEXT)
		return TextDatumGetCString(value);
	return reader->kind == CKNN_INPUT_CSTRING ? DatumGetCString(value) : NULL;
}

static double
read_number(CknnReader *reader, Datum value)
{
	CknnDoubles numbers = cknn_read_with_gaps(reader, value);

	cknn_check_same_ndims(numbers.ndims, 1);
	return numbers.values[0];
}

static CknnDoubles
encode_amount(const CknnFeature *feature, CknnReader *reader, NullableDatum value)
{
	CknnDoubles amount = {1, palloc(sizeof(double))};
	const char *string;

	if (value.isnull || cknn_is_blank(reader, value.value))
		return cknn_fill_null(&feature->fill);
	string = read_string(reader, value.value);
	amount.values[0] =
		string != NULL ? cknn_amount_parse(string) : read_number(reader, value.value);
	return isfinite(amount.values[0]) ? amount : cknn_fill_null(&feature->fill);
}

static int
width(const CknnFeature *feature)
{
	return feature->clock.zone != NULL ? NPARTS : 1;
}

/* Without means, as before they are fitted, a gap leaves a row with no features. */
static void
pack_means(const CknnFeature *feature, StringInfo out)
{
	pq_sendbyte(out, feature->fill.fills_null);
	for (int i = 0; i < feature->fill.means.ndims; i++)
		pq_sendfloat8(out, feature->fill.means.values[i]);
}

static void
unpack_means(CknnFeature *feature, StringInfo in)
{
	CknnDoubles *means = &feature->fill.means;

	feature->fill.fills_null = pq_getmsgbyte(in) != 0;
	means->ndims = feature->fill.fills_null ? width(feature) : 0;
	means->values = palloc(sizeof(double) * means->ndims);
	for (int i = 0; i < means->ndims; i++)
		means->values[i] = pq_getmsgfloat8(in);
	cknn_check_doubles(*means, false);
}

const CknnEncoding cknn_amount_encoding = {true, encode_amount, width,
										   NULL, pack_means,	unpack_means};

static CknnDoubles
encode_time(const CknnFeature *feature, CknnReader *reader, NullableDatum value)
{
	CknnDoubles parts = {width(feature), palloc(sizeof(double) * NPARTS)};
	CknnMoment moment;
	const char *string;
	pg_time_t seconds;
	int julian;
	int year;

	if (value.isnull || cknn_is_blank(reader, value.value))
		return cknn_fill_null(&feature->fill);
	string = read_string(reader, value.value);
	moment = string != NULL ? cknn_moment_parse(string)
							: (CknnMoment){read_number(reader, value.value),
										   reader->number_type == TIMESTAMPTZOID ||
											   feature->base_type == TIMESTAMPTZOID};
	if (!(moment.days >= LEAST_DAY && moment.days <= MOST_DAY))
		return cknn_fill_null(&feature->fill);
	parts.values[0] = fmin(moment.days, feature->clock.last_day);
	if (feature->clock.zone == NULL)
		return parts;

	seconds = llrint(moment.days * SECS_PER_DAY);
	if (moment.is_instant)
		seconds += pg_localtime(&seconds, feature->clock.zone)->tm_gmtoff;
	seconds += (pg_time_t) UNIX_EPOCH_JDATE * SECS_PER_DAY;
	julian = (int) (seconds / SECS_PER_DAY);
	j2date(julian, &year, &(int){0}, &(int){0});
	parts.values[1] = (double) (seconds % SECS_PER_DAY) / SECS_PER_HOUR;
	parts.values[2] = julian % 7 + 1;
	parts.values[3] = julian - date2j(year, 1, 1) + 1;
	return parts;
}

static void
pack_time(const CknnFeature *feature, StringInfo out)
{
	cknn_bytes_put_text(out, feature->clock.zone != NULL
								 ? pg_get_timezone_name(feature->clock.zone)
								 : "");
	pq_sendfloat8(out, feature->clock.last_day);
	pack_means(feature, out);
}

static void
unpack_time(CknnFeature *feature, StringInfo in)
{
	const char *zone = cknn_bytes_get_text(in);

	feature->clock.zone = zone[0] != '\0' ? pg_tzset(zone) : NULL;
	if (zone[0] != '\0' && feature->clock.zone == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("a model's time zone \"%s\" is not recognized", zone));
	feature->clock.last_day = pq_getmsgfloat8(in);
	cknn_bytes_require(feature->clock.last_day >= LEAST_DAY);
	unpack_means(feature, in);
}

const CknnEncoding cknn_time_encoding = {true, encode_time, width,
										 NULL, pack_time,	unpack_time};

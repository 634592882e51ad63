/*
 * days.c
 *		Dates, times and intervals as numbers of days.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/timestamp.h"

#include "type/days.h"

#define DAYS_FROM_1970_TO_2000 (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE)

static double
date_days(DateADT date)
{
	if (DATE_NOT_FINITE(date))
		return DATE_IS_NOBEGIN(date) ? -INFINITY : INFINITY;
	return (double) date + DAYS_FROM_1970_TO_2000;
}

static double
timestamp_days(Timestamp time)
{
	if (TIMESTAMP_NOT_FINITE(time))
		return TIMESTAMP_IS_NOBEGIN(time) ? -INFINITY : INFINITY;
	return ((double) time + (double) DAYS_FROM_1970_TO_2000 * USECS_PER_DAY) /
		   USECS_PER_DAY;
}

double
cknn_time_to_days(Oid type, Datum value)
{
	if (type == DATEOID)
		return date_days(DatumGetDateADT(value));
	if (type == TIMEOID)
		return (double) DatumGetTimeADT(value) / USECS_PER_DAY;
	if (type == INTERVALOID)
		return DatumGetFloat8(DirectFunctionCall2(
				   interval_part, CStringGetTextDatum("epoch"), value)) /
			   SECS_PER_DAY;
	Assert(type == TIMESTAMPOID || type == TIMESTAMPTZOID);
	return timestamp_days(DatumGetTimestamp(value));
}

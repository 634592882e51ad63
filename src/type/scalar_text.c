/*
 * scalar_text.c
 *		Amounts and times that are kept as text.
 *
 * The server's own input functions follow lc_monetary, DateStyle and TimeZone, take
 * "now", and raise errors.  A stored vector can depend on none of that.
 */
#include "postgres.h"

#include <math.h>

#include "utils/datetime.h"

#include "pg/portable.h"
#include "type/scalar_text.h"
#include "type/vector.h"

#define DIGITS "0123456789"

/* In UTF-8: the dollar, pound, yen and euro */
static const char *const currencies[] = {"$", "\xC2\xA3", "\xC2\xA5", "\xE2\x82\xAC"};

/* Moves past the mark, if it is next. */
static bool
skip(const char **next, const char *mark)
{
	bool is_next = strncmp(*next, mark, strlen(mark)) == 0;

	*next += is_next ? strlen(mark) : 0;
	return is_next;
}

static bool
is_at_end(const char *next)
{
	return next[strspn(next, CKNN_SPACES)] == '\0';
}

/* Commas count only beside a currency, and in threes.  $1.200 could mean two things. */
double
cknn_amount_parse(const char *string)
{
	const char *next = cknn_to_utf8(string + strspn(string, CKNN_SPACES));
	double sign = skip(&next, "-") ? -1 : 1;
	bool has_currency = false;
	char *digits = palloc0(strlen(next) + 1);
	char *end = digits;
	double amount;

	for (int i = 0; i < (int) lengthof(currencies) && !has_currency; i++)
		has_currency = skip(&next, currencies[i]);
	if (!has_currency)
	{
		amount = strtod(next, &end);
		next = end == next ? "?" : end + strspn(end, " ");
		skip(&next, "%");
		return is_at_end(next) ? sign * amount : NAN;
	}

	for (next += strspn(next, " ");
		 isdigit((unsigned char) *next) || *next == '.' ||
		 (*next == ',' && strspn(next + 1, DIGITS) == 3 && strchr(digits, '.') == NULL);
		 next++)
		if (*next != ',')
			*end++ = *next;
	if (end - digits > 4 && end[-4] == '.' && digits[0] != '0')
		return NAN;
	amount = strtod(digits, &end);
	return end > digits && *end == '\0' && is_at_end(next) ? sign * amount : NAN;
}

/* Exactly so many digits, as a number up to most; or NaN */
static double
read_field(const char **next, int ndigits, int most)
{
	int number = 0;

	for (int i = 0; i < ndigits; i++)
	{
		if (!isdigit((unsigned char) **next))
			return NAN;
		number = 10 * number + *(*next)++ - '0';
	}
	return number <= most ? number : NAN;
}

static double
read_seconds(const char **next)
{
	double seconds = read_field(next, 2, HOURS_PER_DAY) * SECS_PER_HOUR;

	if (skip(next, ":") || isdigit((unsigned char) **next))
		seconds += read_field(next, 2, MINS_PER_HOUR - 1) * SECS_PER_MINUTE;
	if (skip(next, ":"))
		seconds += read_field(next, 2, SECS_PER_MINUTE);
	if (skip(next, "."))
		*next += strspn(*next, DIGITS);
	return seconds;
}

CknnMoment
cknn_moment_parse(const char *string)
{
	const char *next = string + strspn(string, CKNN_SPACES);
	double year = read_field(&next, 4, 9999);
	double month = skip(&next, "-") ? read_field(&next, 2, MONTHS_PER_YEAR) : NAN;
	double day = skip(&next, "-") ? read_field(&next, 2, 31) : NAN;
	CknnMoment moment = {NAN};
	double seconds = 0;

	if (!(year >= 1 && month >= 1 && day >= 1) ||
		day > day_tab[isleap((int) year)][(int) month - 1])
		return moment;
	if (!is_at_end(next) && (skip(&next, "T") || skip(&next, " ")))
	{
		seconds = read_seconds(&next);
		skip(&next, " ");
		moment.is_instant = true;
		if (skip(&next, "+"))
			seconds -= read_seconds(&next);
		else if (skip(&next, "-"))
			seconds += read_seconds(&next);
		else
			moment.is_instant = skip(&next, "Z") || skip(&next, "UTC");
	}
	if (is_at_end(next))
		moment.days = date2j((int) year, (int) month, (int) day) - UNIX_EPOCH_JDATE +
					  seconds / SECS_PER_DAY;
	return moment;
}

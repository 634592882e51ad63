/*
 * vector_text.c
 *		Vectors as text.
 *
 * Input is what Python, NumPy, JSON, SQL arrays, pgvector and spreadsheets print.
 * Where text could mean two things, or has lost something on its way here, the error
 * says why.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "common/shortest_dec.h"
#include "mb/pg_wchar.h"

#include "type/vector.h"

#define OPENERS "[{("
#define CLOSERS "]})"

/* Bytes of a bad element that an error quotes */
#define MAX_QUOTED 40

#define SYNTAX_ERROR(...)                                                              \
	ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION), __VA_ARGS__)

static const char *
skip_spaces(const char *p)
{
	return p + strspn(p, CKNN_SPACES);
}

static bool
is_one_of(char c, const char *set)
{
	return c != '\0' && strchr(set, c) != NULL;
}

static void
reject_nesting(void)
{
	SYNTAX_ERROR(
		errmsg("a vector must be one-dimensional"),
		errdetail("The text has the shape of a matrix, with a list in a list."),
		errhint("Pass one row at a time."));
}

static void
reject_token(const char *start, int length, int position)
{
	char *token = pnstrdup(start, pg_mbcliplen(start, length, MAX_QUOTED));

	if (length == 0)
		SYNTAX_ERROR(errmsg("vector element %d is missing", position));
	if (is_one_of(*start, OPENERS))
		reject_nesting();
	if (strstr(token, "...") != NULL)
		SYNTAX_ERROR(errmsg("vector element %d is an ellipsis", position),
					 errdetail("NumPy shortened the array when it printed it."),
					 errhint("Convert the array with .tolist(), not str()."));
	SYNTAX_ERROR(
		errmsg("vector element %d is not a number: \"%s\"", position, token),
		strchr(token, '(') != NULL
			? errhint("In Python, convert the array with .tolist() first.")
		: strchr(token, ':') != NULL
			? errhint(
				  "A sparse vector is written {1:0.5,7:2}/10, with its length at the end.")
			: 0);
}

static double
parse_element(const char **cursor, int position, bool as_float4, const double *gap)
{
	const char *start = *cursor;
	int length = (int) strcspn(start, CKNN_SPACES CLOSERS ",;");
	/* node-postgres quotes each element of an array. */
	int quote = length > 2 && start[0] == '"' && start[length - 1] == '"';
	char *end;
	double value;

	if (gap != NULL && length == 4 && pg_strncasecmp(start, "null", 4) == 0)
	{
		*cursor = start + length;
		return *gap;
	}
	errno = 0;
	value = as_float4 ? strtof(start + quote, &end) : strtod(start + quote, &end);
	if (length == 0 || end + quote != start + length)
		reject_token(start,
					 length + (start[length] == ')' && memchr(start, '(', length)),
					 position);
	if (!isfinite(value))
		cknn_reject_element(position, errno == ERANGE ? DBL_MAX : value);
	*cursor = start + length;
	return value;
}

static const char *
separator_name(char separator)
{
	return separator == ','	  ? "commas"
		   : separator == ';' ? "semicolons"
							  : "white space";
}

/* Whether the text has pgvector's sparse form, as in {1:0.5,7:2}/10 */
static bool
is_sparse(const char *p)
{
	const char *closer = *p == '{' ? strchr(p, '}') : NULL;

	return closer != NULL && *skip_spaces(closer + 1) == '/';
}

/* Reads a whole number and the character after it, with any spaces around them. */
static int64
parse_count(const char **cursor, char follower, const char *what)
{
	const char *start = skip_spaces(*cursor);
	char *end;
	int64 count = strtoi64(start, &end, 10);

	if (end == start || *skip_spaces(end) != follower)
		SYNTAX_ERROR(
			errmsg("sparse vector lacks a valid %s at \"%s\"", what,
				   pnstrdup(start,
							pg_mbcliplen(start, (int) strnlen(start, MAX_QUOTED + 1),
										 MAX_QUOTED))),
			errhint("Write it as {1:0.5,7:2}/10."));
	*cursor = follower != '\0' ? skip_spaces(skip_spaces(end) + 1) : end;
	return count;
}

/* pgvector's form.  Positions count from 1, and may come in any order. */
static CknnDoubles
parse_sparse(const char *p, bool as_float4, const double *gap)
{
	const char *closer = strchr(p, '}');
	const char *length = strchr(closer, '/') + 1;
	int64 ndims = parse_count(&length, '\0', "length");
	CknnDoubles result;
	bool *is_given;

	cknn_check_ndims(ndims);
	result = (CknnDoubles){(int) ndims, palloc0(sizeof(double) * ndims)};
	is_given = palloc0(ndims);
	p = skip_spaces(p + 1);
	for (bool has_more = p < closer; has_more;)
	{
		int64 position = parse_count(&p, ':', "position");

		if (position < 1 || position > ndims)
			SYNTAX_ERROR(
				errmsg("sparse vector has position %lld, but its positions are 1 to %d",
					   (long long) position, result.ndims));
		if (is_given[position - 1])
			SYNTAX_ERROR(errmsg("sparse vector has position %d twice", (int) position));
		is_given[position - 1] = true;
		result.values[position - 1] = parse_element(&p, (int) position, as_float4, gap);
		p = skip_spaces(p);
		has_more = p < closer;
		if (has_more && *p++ != ',')
			SYNTAX_ERROR(
				errmsg("vector has unexpected text after element %d", (int) position));
	}
	pfree(is_given);
	return result;
}

static CknnDoubles
parse(const char *text, bool as_float4, const double *gap)
{
	const char *p = skip_spaces(text);
	CknnDoubles result = {0};
	char closer = '\0';
	char separator = '\0';

	if (is_sparse(p))
		return parse_sparse(p, as_float4, gap);
	if (is_one_of(*p, OPENERS))
	{
		closer = CLOSERS[strchr(OPENERS, *p) - OPENERS];
		p = skip_spaces(p + 1);
	}
	if (*p == closer)
		cknn_check_ndims(0);

	/* An element and its separator take two bytes at least. */
	result.values = palloc(sizeof(double) * Min(strlen(p) / 2 + 1, CKNN_MAX_DIMS));
	for (;;)
	{
		double value = parse_element(&p, result.ndims + 1, as_float4, gap);
		char found = ' ';

		cknn_check_ndims(result.ndims + 1);
		result.values[result.ndims++] = value;
		p = skip_spaces(p);
		if (*p == '\0' || is_one_of(*p, CLOSERS))
			break;
		if (is_one_of(*p, ",;"))
		{
			found = *p;
			p = skip_spaces(p + 1);
		}

		/* Python prints a tuple of one as (5,). */
		if (result.ndims == 1 && *p == ')' && found == ',')
			break;
		if (separator != '\0' && separator != found)
			SYNTAX_ERROR(
				errmsg(
					"vector mixes separators after element %d, as decimal commas would",
					result.ndims),
				errdetail("It has both %s and %s between numbers.",
						  separator_name(separator), separator_name(found)),
				errhint("Write decimal points, and one kind of separator."));
		separator = found;
	}

	/* Check what is left after the last element. */
	if (closer != '\0' && *p++ != closer)
		SYNTAX_ERROR(errmsg("vector lacks a closing \"%c\" after element %d", closer,
							result.ndims));
	p = skip_spaces(p);
	if (is_one_of(p[strspn(p, CKNN_SPACES ",;")], OPENERS))
		reject_nesting();
	if (*p != '\0')
		SYNTAX_ERROR(
			errmsg("vector has unexpected text after element %d", result.ndims));
	return result;
}

CknnDoubles
cknn_vector_parse(const char *text, bool as_float4)
{
	return parse(text, as_float4, NULL);
}

CknnDoubles
cknn_vector_parse_with_gaps(const char *text, double gap)
{
	return parse(text, false, &gap);
}

CknnTextKind
cknn_text_kind(const char *text)
{
	const char *p = skip_spaces(text);
	const char *end = p + strlen(p);
	CknnTextKind kind = CKNN_TEXT_NOT_FINITE;

	while (end > p && is_one_of(end[-1], CKNN_SPACES))
		end--;
	if (p == end)
		return CKNN_TEXT_BLANK;

	/* Only the ends of a bracketed vector are checked.  The parser reports the rest. */
	if (is_sparse(p) && is_one_of(*skip_spaces(p + 1), "0123456789}"))
		return CKNN_TEXT_NUMBERS;
	if (is_one_of(*p, OPENERS) && end[-1] == CLOSERS[strchr(OPENERS, *p) - OPENERS] &&
		is_one_of(p[strspn(p, OPENERS CKNN_SPACES "\"")], "0123456789+-."))
	{
		/* It may name a range of numbers, as [18-25] and (65+) do. */
		const char *after = p + 1 + strspn(p + 1, "0123456789.");
		bool is_band =
			after > p + 1 && (is_one_of(*after, "+-") || strncmp(after, " - ", 3) == 0);

		return is_band ? CKNN_TEXT_WORDS : CKNN_TEXT_NUMBERS;
	}

	for (; p < end; p += strspn(p, CKNN_SPACES ",;"))
	{
		int length = (int) strcspn(p, CKNN_SPACES ",;");
		int quote = length > 2 && p[0] == '"' && p[length - 1] == '"';
		char *stop;
		double value = strtod(p + quote, &stop);

		if (length == 0 || stop + quote != p + length)
			return CKNN_TEXT_WORDS;
		if (isfinite(value))
			kind = CKNN_TEXT_NUMBERS;
		p += length;
	}
	return kind;
}

void
cknn_vector_print(StringInfo out, const float *values, int ndims)
{
	char digits[FLOAT_SHORTEST_DECIMAL_LEN];

	for (int i = 0; i < ndims; i++)
	{
		appendStringInfoChar(out, i == 0 ? '[' : ',');
		appendBinaryStringInfo(out, digits,
							   float_to_shortest_decimal_bufn(values[i], digits));
	}
	appendStringInfoChar(out, ']');
}

char *
cknn_doubles_print(CknnDoubles numbers, const char *brackets)
{
	char digits[DOUBLE_SHORTEST_DECIMAL_LEN];
	StringInfoData out;

	initStringInfo(&out);
	for (int i = 0; i < numbers.ndims; i++)
	{
		double_to_shortest_decimal_buf(numbers.values[i], digits);
		appendStringInfo(&out, "%s%s", i == 0 ? "" : ",", digits);
	}
	return psprintf("%c%s%c", brackets[0], out.data, brackets[1]);
}

PG_FUNCTION_INFO_V1(cknn_vector_in);
Datum
cknn_vector_in(PG_FUNCTION_ARGS)
{
	CknnDoubles doubles = cknn_vector_parse(PG_GETARG_CSTRING(0), true);

	PG_RETURN_POINTER(
		cknn_vector_check_typmod(cknn_vector_narrow(doubles), PG_GETARG_INT32(2)));
}

PG_FUNCTION_INFO_V1(cknn_vector_out);
Datum
cknn_vector_out(PG_FUNCTION_ARGS)
{
	CknnVector *vector = CKNN_GETARG_VECTOR(0);
	StringInfoData out;

	initStringInfo(&out);
	cknn_vector_print(&out, vector->values, cknn_vector_ndims(vector));
	PG_RETURN_CSTRING(out.data);
}

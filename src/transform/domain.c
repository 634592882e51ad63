/*
 * domain.c
 *		Telling which of a query's values no training row had.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "utils/builtins.h"

#include "transform/bytes.h"
#include "transform/domain.h"

#define HAS_GAPS 0x01
#define MATTERS 0x02

bool
cknn_feature_has_domain(const CknnFeature *feature)
{
	return feature->encoding > CKNN_ENCODING_FILL ||
		   cknn_type_is_scalar(feature->base_type);
}

int
cknn_known_compare(const void *a, const void *b)
{
	uint32 left = *(const uint32 *) a;
	uint32 right = *(const uint32 *) b;

	return (left > right) - (left < right);
}

CknnKeys
cknn_domain_keys(const CknnFeature *feature, Datum value)
{
	CknnKeys keys = cknn_encodings[feature->encoding]->list_keys(feature, value);

	return keys.count > 0 ? keys : (CknnKeys){1, palloc0(sizeof(uint64))};
}

/* Most texts have a new word or two, so it takes more than half. */
static bool
is_new(const CknnDomain *domain, CknnKeys keys)
{
	int nnew = 0;

	for (int i = 0; i < keys.count; i++)
		nnew += bsearch(&(uint32){keys.each[i] >> 32}, domain->known, domain->nknown,
						sizeof(uint32), cknn_known_compare) == NULL;
	return 2 * nnew > keys.count;
}

/* A number is far if it is outside the range by more than that is wide. */
static bool
is_unknown(const CknnDomain *domain, const CknnFeature *feature, CknnCells *cells,
		   CknnCell *cell)
{
	CknnFeature unfilled = *feature;
	double width = domain->most - domain->least;
	CknnDoubles numbers;

	if (cell->value.isnull)
		return !domain->has_gaps;
	if (cknn_feature_is_symbolic(feature))
		return is_new(domain, cknn_domain_keys(feature, cell->value.value));
	unfilled.fill = (CknnFill){0};
	numbers = cknn_encodings[feature->encoding]->encode(
		&unfilled, cknn_cell_reader(cells, cell), cell->value);
	if (numbers.ndims == 0)
		return !domain->has_gaps;
	return numbers.values[0] < domain->least - width ||
		   numbers.values[0] > domain->most + width;
}

CknnUnknown
cknn_domains_check(const CknnDomain *domains, const List *features, CknnCells *cells)
{
	CknnUnknown unknown = {0};

	for (int i = 0; i < list_length(features); i++)
		if (cknn_feature_has_domain(list_nth(features, i)) &&
			is_unknown(&domains[i], list_nth(features, i), cells, &cells->each[i]))
		{
			unknown.features = bms_add_member(unknown.features, i);
			unknown.matters |= domains[i].matters;
		}
	return unknown;
}

char *
cknn_domains_print(const CknnDomain *domains, int count)
{
	StringInfoData out;

	pq_begintypsend(&out);
	for (const CknnDomain *domain = domains; domain < domains + count; domain++)
	{
		pq_sendbyte(&out, (domain->has_gaps ? HAS_GAPS : 0) |
							  (domain->matters ? MATTERS : 0));
		pq_sendfloat8(&out, domain->least);
		pq_sendfloat8(&out, domain->most);
		pq_sendint32(&out, domain->nknown);
		for (int i = 0; i < domain->nknown; i++)
			pq_sendint32(&out, domain->known[i]);
	}
	return TextDatumGetCString(DirectFunctionCall2(binary_encode,
												   PointerGetDatum(pq_endtypsend(&out)),
												   CStringGetTextDatum("base64")));
}

CknnDomain *
cknn_domains_parse(const char *text, int count)
{
	bytea *bytes = DatumGetByteaP(DirectFunctionCall2(
		binary_decode, CStringGetTextDatum(text), CStringGetTextDatum("base64")));
	StringInfoData in = cknn_bytes_open(bytes);
	CknnDomain *domains = palloc(sizeof(CknnDomain) * count);

	for (CknnDomain *domain = domains; domain < domains + count; domain++)
	{
		int flags = pq_getmsgbyte(&in);

		*domain = (CknnDomain){(flags & HAS_GAPS) != 0, (flags & MATTERS) != 0};
		domain->least = pq_getmsgfloat8(&in);
		domain->most = pq_getmsgfloat8(&in);
		domain->nknown = (int) pq_getmsgint(&in, 4);
		if (domain->nknown < 0 || domain->nknown > 2 * CKNN_MAX_KNOWN)
			return NULL;
		domain->known = palloc(sizeof(uint32) * domain->nknown);
		for (int i = 0; i < domain->nknown; i++)
			domain->known[i] = pq_getmsgint(&in, 4);
	}
	return in.cursor == in.len ? domains : NULL;
}

/*
 * words.c
 *		Text and tags, as a few entries among many hash buckets.
 *
 * Stored vectors depend on every rule here, so none may change.  That is why characters
 * are told apart by their code points, and not by Unicode's tables.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "port/pg_bitutils.h"
#include "tsearch/ts_type.h"
#include "utils/lsyscache.h"

#include "learn/loops.h"
#include "transform/bytes.h"
#include "transform/words.h"

#define HALF (CKNN_WORD_BUCKETS / 2)

#define SHORTEST_RUN 3
#define LONGEST_RUN 5

#define PROJECTED_DIMS 256

/* In the packed form's last byte */
#define COUNTS_NULL 0x01
#define IS_PROJECTED 0x02

enum
{
	SEED_WORD = 2,
	SEED_RUN,
};

typedef enum CharacterClass
{
	SEPARATOR,
	LETTER,
	SINGLE, /* a word by itself, since its script has no spaces, or it is a symbol */
} CharacterClass;

/* Each class holds from its code point up to the next. */
static const struct
{
	pg_wchar first;
	CharacterClass class;
} classes[] = {
	{0x0080, SEPARATOR}, {0x00C0, LETTER},	{0x0E00, SINGLE},	 {0x10A0, LETTER},
	{0x1780, SINGLE},	 {0x1800, LETTER},	{0x2000, SEPARATOR}, {0x2070, SINGLE},
	{0x2C00, LETTER},	 {0x2E80, SINGLE},	{0x3000, SEPARATOR}, {0x3040, SINGLE},
	{0xA000, LETTER},	 {0xF900, SINGLE},	{0xFB00, LETTER},	 {0xFE00, SEPARATOR},
	{0xFF00, LETTER},	 {0x1F000, SINGLE},
};

typedef struct Counter
{
	uint64 is_used[CKNN_WORD_BUCKETS / 64];
	int counts[CKNN_WORD_BUCKETS]; /* of those that are used */
	int nused;
	StringInfoData keys; /* of each word or tag */
} Counter;

static CharacterClass
classify(pg_wchar character)
{
	int i = lengthof(classes) - 1;

	if (character < classes[0].first)
		return (character >= '0' && character <= '9') ||
					   ((character | 0x20) >= 'a' && (character | 0x20) <= 'z')
				   ? LETTER
				   : SEPARATOR;
	while (classes[i].first > character)
		i--;
	return classes[i].class;
}

/* A script without spaces has two or three characters to a word. */
int
cknn_words_estimate(const char *string)
{
	CknnCharacters text = cknn_characters(string);
	bool has_letter = false;
	bool has_digit = false;
	int count = 0;

	for (int i = 0; i <= text.count; i++)
	{
		pg_wchar character = text.each[i];

		has_digit |= character >= '0' && character <= '9';
		has_letter |= classify(character) == LETTER;
		count += classify(character) == SINGLE ? 2 : 0;
		if (character <= ' ')
		{
			count += has_letter && !has_digit ? CKNN_PARTS_PER_WORD : 0;
			has_letter = has_digit = false;
		}
	}
	return count;
}

static void
count(Counter *counter, int half, uint64 hash)
{
	int bucket = half * HALF + (int) (hash % HALF);
	uint64 bit = UINT64CONST(1) << (bucket % 64);

	if (counter->is_used[bucket / 64] & bit)
		counter->counts[bucket]++;
	else
	{
		counter->is_used[bucket / 64] |= bit;
		counter->counts[bucket] = 1;
		counter->nused++;
	}
}

static uint64
count_word(Counter *counter, const pg_wchar *word, int length)
{
	uint64 hash = cknn_characters_hash(SEED_WORD, word, length);

	appendBinaryStringInfo(&counter->keys, (char *) &hash, sizeof(hash));
	count(counter, 0, hash);
	return hash;
}

/* The characters count as having a space at each end. */
static void
count_runs(Counter *counter, const pg_wchar *characters, int length)
{
	for (int first = -1; first + SHORTEST_RUN <= length + 1; first++)
	{
		uint64 hash = cknn_mix(SEED_RUN);

		for (int i = first; i < first + LONGEST_RUN && i <= length; i++)
		{
			hash = cknn_mix(hash ^ (i >= 0 && i < length ? characters[i] : ' '));
			if (i - first + 1 >= SHORTEST_RUN)
				count(counter, 1, hash);
		}
	}
}

static void
count_text(Counter *counter, CknnCharacters text)
{
	uint64 previous = 0;
	int unbroken = 0; /* where the characters since the last separator start */

	for (int first = 0, end; first <= text.count; first = end)
	{
		CharacterClass class =
			first < text.count ? classify(text.each[first]) : SEPARATOR;
		uint64 hash;

		end = first + 1;
		if (class == SEPARATOR)
		{
			count_runs(counter, text.each + unbroken, first - unbroken);
			unbroken = end;
			continue;
		}
		while (class == LETTER && end < text.count &&
			   classify(text.each[end]) == LETTER)
			end++;
		hash = count_word(counter, text.each + first, end - first);
		if (previous != 0)
			count(counter, 0, cknn_mix(cknn_mix(previous) ^ hash));
		previous = hash;
	}
}

/* Its order is not the text's, so it has no pairs. */
static void
count_lexemes(Counter *counter, CknnFolding folding, TSVector vector)
{
	for (int i = 0; i < vector->size; i++)
	{
		const WordEntry *entry = &ARRPTR(vector)[i];

		count_text(counter,
				   cknn_characters_folded(
					   folding, pnstrdup(STRPTR(vector) + entry->pos, entry->len)));
	}
}

static void
count_tags(Counter *counter, CknnFolding folding, ArrayType *array)
{
	ArrayIterator tags = array_create_iterator(array, 0, NULL);
	Oid type = getBaseType(ARR_ELEMTYPE(array));
	Datum tag;
	bool isnull;

	for (int i = 0; i < CKNN_MAX_TEXT_LENGTH && array_iterate(tags, &tag, &isnull); i++)
	{
		CknnCharacters text =
			cknn_characters_folded(folding, isnull ? "" : cknn_string_read(type, tag));

		if (text.count > 0)
			count(counter, 1, count_word(counter, text.each, text.count) / HALF);
	}
}

static Counter *
count_value(const CknnFeature *feature, Datum value)
{
	CknnFolding folding = feature->words->folding;
	Counter *counter = palloc(sizeof(Counter));

	memset(counter->is_used, 0, sizeof(counter->is_used));
	counter->nused = 0;
	initStringInfo(&counter->keys);
	if (feature->words->is_set)
		count_tags(counter, folding, DatumGetArrayTypeP(value));
	else if (feature->base_type == TSVECTOROID)
		count_lexemes(counter, folding, DatumGetTSVector(value));
	else
		count_text(counter, cknn_characters_folded(
								folding, cknn_string_read(feature->base_type, value)));
	return counter;
}

static CknnKeys
list_keys(const CknnFeature *feature, Datum value)
{
	Counter *counter = count_value(feature, value);
	CknnKeys keys = {counter->keys.len / (int) sizeof(uint64),
					 (uint64 *) counter->keys.data};

	pfree(counter);
	return keys;
}

/* Each half has length 1/2, so texts with nothing in common are at distance 1. */
static CknnSparse
list_entries(const CknnFeature *feature, Datum value)
{
	Counter *counter = count_value(feature, value);
	CknnSparse entries = {0, palloc(sizeof(CknnNonzero) * counter->nused)};
	double sums_sq[2] = {0};

	for (int i = 0; i < (int) lengthof(counter->is_used); i++)
		for (uint64 bits = counter->is_used[i]; bits != 0; bits &= bits - 1)
		{
			int bucket = 64 * i + pg_rightmost_one_pos64(bits);
			float weight = feature->words->rarities[bucket];

			if (counter->counts[bucket] > 1 && !feature->words->is_set)
				weight = (float) (weight * (1 + cknn_log(counter->counts[bucket])));
			sums_sq[bucket / HALF] += (double) weight * weight;
			entries.each[entries.count++] = (CknnNonzero){bucket, weight};
		}
	for (int i = 0; i < 2; i++)
		sums_sq[i] = sums_sq[i] > 0 ? 0.5 / sqrt(sums_sq[i]) : 0;
	for (CknnNonzero *entry = entries.each; entry < entries.each + entries.count;
		 entry++)
		entry->value = (float) (entry->value * sums_sq[entry->input / HALF]);
	pfree(counter);
	return entries;
}

static int
width(const CknnFeature *feature)
{
	return feature->words->is_projected ? PROJECTED_DIMS : 1;
}

/*
 * A matrix of signs does as well as a Gaussian one (Achlioptas, 2003), and a row of it
 * is quicker to make than to fetch.
 */
CKNN_EVERY_WIDTH static void
project(CknnSparse entries, double *out)
{
	float sums[PROJECTED_DIMS] = {0};

	for (const CknnNonzero *entry = entries.each; entry < entries.each + entries.count;
		 entry++)
		for (int part = 0; part < PROJECTED_DIMS / 32; part++)
		{
			uint32 signs =
				(uint32) cknn_mix(entry->input * (PROJECTED_DIMS / 32) + part);

			for (int j = 0; j < 32; j++)
				sums[32 * part + j] += (signs >> j) & 1 ? -entry->value : entry->value;
		}
	for (int j = 0; j < PROJECTED_DIMS; j++)
		out[j] = sums[j] / sqrt(PROJECTED_DIMS);
}

static CknnDoubles
encode(const CknnFeature *feature, CknnReader *reader, NullableDatum value)
{
	CknnDoubles numbers = {width(feature), palloc0(sizeof(double) * width(feature))};

	if (value.isnull && !feature->fill.fills_null)
		return (CknnDoubles){0};
	if (!feature->words->is_projected)
		numbers.values[0] = value.isnull;
	else if (!value.isnull)
		project(list_entries(feature, value.value), numbers.values);
	return numbers;
}

static void
pack(const CknnFeature *feature, StringInfo out)
{
	cknn_folding_pack(feature->words->folding, out);
	pq_sendbytes(out, (const char *) feature->words->rarities, CKNN_WORD_BUCKETS);
	pq_sendbyte(out, (feature->fill.fills_null ? COUNTS_NULL : 0) |
						 (feature->words->is_projected ? IS_PROJECTED : 0));
}

static void
unpack(CknnFeature *feature, StringInfo in)
{
	CknnWords *words = palloc(sizeof(CknnWords));
	int flags;

	words->folding = cknn_folding_unpack(in);
	pq_copymsgbytes(in, (char *) words->rarities, CKNN_WORD_BUCKETS);
	flags = pq_getmsgbyte(in);
	words->is_projected = (flags & IS_PROJECTED) != 0;
	feature->fill.fills_null = (flags & COUNTS_NULL) != 0;
	words->is_set = cknn_kind_suits(CKNN_KIND_TAGS, feature->base_type);
	feature->words = words;
	cknn_bytes_require(
		flags <= (COUNTS_NULL | IS_PROJECTED) &&
		(words->is_set || cknn_kind_suits(CKNN_KIND_TEXT, feature->base_type)));
}

const CknnEncoding cknn_words_encoding = {false, encode, width,		NULL,
										  pack,	 unpack, list_keys, list_entries};

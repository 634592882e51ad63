/*
 * summary_texts.c
 *		An example of each kind of text that a column holds.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "fit/summary.h"
#include "pg/field.h"

void
cknn_texts_keep_least(char *kept, const char *string, int size)
{
	int nbytes = pg_mbcliplen(string, (int) strnlen(string, size), size - 1);

	if (nbytes > 0 && (kept[0] == '\0' || strncmp(string, kept, nbytes) < 0 ||
					   (strncmp(string, kept, nbytes) == 0 && kept[nbytes] != '\0')))
	{
		memset(kept, 0, size);
		memcpy(kept, string, nbytes);
	}
}

void
cknn_texts_merge_least(char *kept, const char *other, int size)
{
	cknn_summary_require(other[size - 1] == '\0' &&
						 pg_verifymbstr(other, (int) strlen(other), true));
	cknn_texts_keep_least(kept, other, size);
}

CknnTextKind
cknn_texts_add(CknnTexts *texts, const char *string)
{
	CknnTextKind kind = cknn_text_kind(string);

	cknn_texts_keep_least(texts->of[kind], string, sizeof(texts->of[kind]));
	return kind;
}

void
cknn_texts_merge(CknnTexts *texts, const CknnTexts *other)
{
	for (int kind = 0; kind < (int) lengthof(texts->of); kind++)
		cknn_texts_merge_least(texts->of[kind], other->of[kind],
							   sizeof(texts->of[kind]));
}

static Size
nbytes(const CknnSummary *summary)
{
	return sizeof(CknnTexts);
}

/* A shard's column need not have the type that its foreign table declares. */
static void
add(CknnSummary *summary, NullableDatum value, NullableDatum target)
{
	Oid type = summary->value.type;

	if (!value.isnull)
		cknn_texts_add(summary->data,
					   cknn_type_is_text(type)
						   ? TextDatumGetCString(value.value)
						   : text_to_cstring(cknn_type_to_text(type, value.value)));
}

static void
merge(CknnSummary *summary, const void *other)
{
	cknn_texts_merge(summary->data, other);
}

const CknnSummarizer cknn_texts_summarizer = {nbytes, add, merge};

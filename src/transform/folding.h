/*
 * folding.h
 *		Text without its letter case and Unicode form.
 *
 * The result depends on no setting, and not on the server's encoding.  It does depend
 * on the collation's and the server's Unicode tables, as an index on lower() would.
 */
#ifndef CKNN_FOLDING_H
#define CKNN_FOLDING_H

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"

/* Of a longer text, only the start is read. */
#define CKNN_MAX_TEXT_LENGTH 5000

typedef struct CknnFolding
{
	const char *name; /* of a collation in pg_catalog */
	Oid collation;
} CknnFolding;

/* Code points */
typedef struct CknnCharacters
{
	int count;
	pg_wchar *each;
} CknnCharacters;

/* The one that a new fit gets */
extern CknnFolding cknn_folding_choose(void);

extern void cknn_folding_pack(CknnFolding folding, StringInfo out);
extern CknnFolding cknn_folding_unpack(StringInfo in);

/* A value of any string type, or the start of a long one */
extern char *cknn_string_read(Oid base_type, Datum value);

/* As it stands */
extern CknnCharacters cknn_characters(const char *string);

/* In lower case and NFKC, without outer spaces */
extern CknnCharacters cknn_characters_folded(CknnFolding folding, const char *string);

/* Continues a hash, which starts as a small number. */
extern uint64 cknn_characters_hash(uint64 hash, const pg_wchar *each, int count);

#endif

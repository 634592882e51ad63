/*
 * key.h
 *		From an index's key to its vector.
 *
 * A key is a cvector, or a cknn_input, which names a private fit that is applied here.
 */
#ifndef CKNN_KEY_H
#define CKNN_KEY_H

#include "utils/rel.h"

#include "transform/site.h"

/* Whose right to the fit is checked */
typedef enum CknnKeyUser
{
	CKNN_KEY_FOR_TABLE,	 /* that of the table's owner, to write or check entries */
	CKNN_KEY_FOR_ROLE,	 /* the current role's, to order rows */
	CKNN_KEY_FOR_SEARCH, /* no one's, since one of our searches has done that */
} CknnKeyUser;

typedef struct CknnKeyReader
{
	Oid index;
	Oid table;
	CknnKeyUser user;
	CknnSite *site; /* NULL if the keys are vectors */
	bool lacks_fit; /* for the last key */
} CknnKeyReader;

extern CknnKeyReader *cknn_key_reader_create(Relation index, CknnKeyUser user,
											 MemoryContext context);

extern bool cknn_key_applies_fit(Relation index);

/*
 * NULL if the row has no vector.  For the table, that includes a fit that is missing or
 * may not be used, which sets lacks_fit.  For the others, that is an error.
 */
extern const CknnVector *cknn_key_read(CknnKeyReader *reader, Datum key, bool isnull);

/* Records for good that the index lacks a row, so that no search will use it. */
extern void cknn_index_mark_incomplete(Relation index, const CknnKeyReader *reader);

#endif

/*
 * kind.h
 *		The ways to read a column.
 */
#ifndef CKNN_KIND_H
#define CKNN_KIND_H

/* In the words of the option columns */
typedef enum CknnKind
{
	CKNN_KIND_OPEN, /* its values decide */
	CKNN_KIND_NUMBER,
	CKNN_KIND_CATEGORY,
	CKNN_KIND_TEXT,
	CKNN_KIND_TAGS,
	CKNN_KIND_TIME,
	CKNN_KIND_IGNORE,
	CKNN_NKINDS,
} CknnKind;

extern const char *const cknn_kind_names[CKNN_NKINDS];

/* Whether a column of this base type can be read so */
extern bool cknn_kind_suits(CknnKind kind, Oid type);

#endif

/*
 * bytes.h
 *		The pieces that packed values are made of.  docs/formats.md gives their layout.
 */
#ifndef CKNN_BYTES_H
#define CKNN_BYTES_H

#include "lib/stringinfo.h"

/* Raises an error unless what is being unpacked is well formed. */
extern void cknn_bytes_require(bool condition);
extern void cknn_bytes_require_known(const char *what, uint32 number, bool is_known);

/* For the pq_getmsg functions.  It points into the bytes. */
extern StringInfoData cknn_bytes_open(bytea *bytes);

/* A value of a type that has a binary form, which must be a varlena */
extern void cknn_bytes_put_value(StringInfo out, Oid type, const void *value);
extern void *cknn_bytes_get_value(StringInfo in, Oid type);

/* Text is in UTF-8, since a dump may be restored in another encoding. */
extern void cknn_bytes_put_text(StringInfo out, const char *text);
extern char *cknn_bytes_get_text(StringInfo in);

#endif

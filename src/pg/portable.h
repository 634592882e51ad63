/*
 * portable.h
 *		Text that means the same under any settings, and in any database.
 */
#ifndef CKNN_PORTABLE_H
#define CKNN_PORTABLE_H

#include "utils/array.h"

/* Whether the type prints the same under all settings */
extern bool cknn_type_prints_alike(Oid type);

/* Pins the settings that affect printing, and returns their new GUC nest level. */
extern int cknn_print_portably(void);

/* These leave the text as it is in SQL_ASCII, which cannot be converted. */
extern const char *cknn_to_utf8(const char *text);
extern char *cknn_from_utf8(const char *bytes, int nbytes);

/* A value's text under those settings, and the value that such text stands for */
extern char *cknn_portable_print(Oid type, Datum value);
extern Datum cknn_portable_parse(Oid type, const char *text);

#endif

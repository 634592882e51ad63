/*
 * field.h
 *		Values of the user's own types: ids, targets and scopes.
 */
#ifndef CKNN_FIELD_H
#define CKNN_FIELD_H

#include "access/tupdesc.h"
#include "fmgr.h"
#include "lib/stringinfo.h"
#include "utils/sortsupport.h"

#include "pg/names.h"

/* How to order, print and transfer values of one type.  They are never NULL. */
typedef struct CknnField
{
	Oid type; /* a base type, so that no domain's checks run again */
	int16 length;
	bool by_value;
	char alignment;
	Oid less_than;
	SortSupportData order;

	bool has_text_cast;
	FmgrInfo to_text; /* the cast if there is one, else the output function */

	bool is_binary;
	FmgrInfo send; /* the text functions, for a type with no binary form */
	FmgrInfo receive;
	Oid io_param;
} CknnField;

/* The fields that identify a row */
typedef struct CknnKey
{
	int nfields;
	CknnField *fields;
	TupleDesc record; /* for printing several */
} CknnKey;

/* Raises an error if the column's type has no order. */
extern void cknn_field_init(CknnField *field, const CknnColumn *column);

/* Detoasts the value into the current context. */
extern Datum cknn_field_copy(const CknnField *field, Datum value);

/* The position of a value among count that are in order, or -1 */
extern int cknn_field_search(CknnField *field, const Datum *values, int count,
							 Datum value);

/* What value::text gives, so that results join with the user's own casts */
extern text *cknn_field_to_text(CknnField *field, Datum value);

/* The same for a value of any base type, sortable or not */
extern text *cknn_type_to_text(Oid type, Datum value);

static inline int
cknn_field_compare(CknnField *field, Datum a, Datum b)
{
	return ApplySortComparator(a, false, b, false, &field->order);
}

/*
 * A form that another process or server can read.  Call these only from within
 * cknn_field_transfer(), which keeps text out of the client's encoding.
 */
extern void cknn_field_send(CknnField *field, Datum value, StringInfo out);
extern Datum cknn_field_receive(CknnField *field, StringInfo in);
extern void cknn_field_transfer(void (*action)(void *arg), void *arg);

/*
 * A faster form, for a process of this server: datumSerialize()'s.  The second and
 * third take a value for each field.  Restoring copies those that are passed by
 * reference.
 */
extern void cknn_datum_append(StringInfo out, NullableDatum value, bool by_value,
							  int length);
extern void cknn_fields_append(StringInfo out, const CknnField *fields, int count,
							   const Datum *values);
extern void cknn_fields_restore(char *bytes, int count, Datum *values);

/* From a list of CknnColumn */
extern void cknn_key_init(CknnKey *key, const List *columns);

/* One field prints as itself, and several as a row.  nulls may be NULL. */
extern text *cknn_key_to_text(const CknnKey *key, Datum *values, bool *nulls);

/* Like cknn_key_to_text(), but as a C string for a message, and never NULL */
extern char *cknn_key_describe(const CknnKey *key, Datum *values, bool *nulls);

extern int cknn_key_compare(const CknnKey *key, const Datum *a, const Datum *b);

/* The types of expressions, as a list of CknnColumn that have no names */
extern List *cknn_expression_columns(const List *expressions);

#endif

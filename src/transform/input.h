/*
 * input.h
 *		The type cknn_input: a row's columns, and the name of the fit to apply to them.
 *
 * An index's expression runs as whoever writes to its table.  If it gave the search
 * vector, anyone could call it, and work out the fit.  So it only packs the columns,
 * and the access method applies the fit.  A pack also takes a row past the limit on a
 * call's arguments.
 */
#ifndef CKNN_INPUT_H
#define CKNN_INPUT_H

#include "access/htup.h"

#include "transform/pipeline.h"

/* The columns that fit in one call, beside a few other arguments and the longest id */
#define CKNN_COLUMNS_PER_CALL (FUNC_MAX_ARGS - INDEX_MAX_KEYS - 4)

/* What a fit's pipeline is found by */
typedef struct CknnFitName
{
	Oid table; /* InvalidOid for none */
	pg_uuid_t digest;
} CknnFitName;

/* The row at one place in a statement */
typedef struct CknnRowInput
{
	CknnCells cells;
	CknnFitName fit;  /* that a cknn_input named */
	bool has_changed; /* in its fit or its cells' types; the caller resets this */

	/* private */
	int capacity;
	struct CknnArgument *arguments;
} CknnRowInput;

/* It keeps its memory in this context. */
extern void cknn_input_init(CknnRowInput *input, MemoryContext context);

/* These replace the cells, which then point into what they were given. */
extern void cknn_input_from_pack(CknnRowInput *input, Datum pack);
extern void cknn_input_from_record(CknnRowInput *input, HeapTupleHeader record);

/* Reads count arguments from first on.  A cknn_input stands for its cells. */
extern void cknn_input_from_arguments(CknnRowInput *input, FunctionCallInfo fcinfo,
									  int first, int count);

/*
 * SQL for a cknn_input of these features.  fit may be NULL.  Naming an object needs
 * USAGE on its schema, so a statement that only this server runs can go by its OID.
 */
extern char *cknn_input_sql(const List *features, const CknnFitName *fit, bool by_name);

/*
 * The features with their outer encodings, as a list of arguments.  Too many for one
 * call are nested in cknn_pack().
 */
extern char *cknn_input_arguments_sql(const List *features);

#endif

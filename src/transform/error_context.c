/*
 * error_context.c
 *		Saying which row and column a bad value is in.
 */
#include "postgres.h"

#include "pg/field.h"
#include "transform/error_context.h"

/*
 * An error in the data leaves no lock or buffer held, so the catalogs can still be read
 * to print the id.  After any other error they may not be.
 */
void
cknn_with_error_context(CknnErrorContext *place, void (*action)(void *arg))
{
	MemoryContext context = CurrentMemoryContext;

	PG_TRY();
	{
		action(place->arg);
	}
	PG_CATCH();
	{
		ErrorData *error;
		const char *id;

		MemoryContextSwitchTo(context);
		error = CopyErrorData();

		/* A row or a JSON object can also lack a feature, or have too many. */
		if (ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_DATA_EXCEPTION &&
			error->sqlerrcode != ERRCODE_UNDEFINED_COLUMN &&
			error->sqlerrcode != ERRCODE_PROGRAM_LIMIT_EXCEEDED)
			PG_RE_THROW();
		FlushErrorState();
		id = place->describe_row(place->arg);
		if (place->describe_column != NULL)
			place->column = place->describe_column(place->arg);
		error->message = place->column == NULL
							 ? psprintf("row with id %s: %s", id, error->message)
							 : psprintf("row with id %s, column \"%s\": %s", id,
										place->column, error->message);
		ReThrowError(error);
	}
	PG_END_TRY();
}

char *
cknn_describe_id(const List *columns, const NullableDatum *fields)
{
	Datum values[FUNC_MAX_ARGS];
	bool nulls[FUNC_MAX_ARGS];
	CknnKey key;

	cknn_key_init(&key, columns);
	for (int i = 0; i < key.nfields; i++)
	{
		values[i] = fields[i].value;
		nulls[i] = fields[i].isnull;
	}
	return cknn_key_describe(&key, values, nulls);
}

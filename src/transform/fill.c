/*
 * fill.c
 *		Filling the gaps in a column's numbers with their means.
 */
#include "postgres.h"

#include "transform/fill.h"

CknnDoubles
cknn_fill_read(const CknnFill *fill, CknnReader *reader, NullableDatum value)
{
	CknnDoubles means = fill->means;
	CknnDoubles numbers = {0};

	if (value.isnull || cknn_is_blank(reader, value.value))
	{
		if (fill->fills_null)
			numbers = (CknnDoubles){means.ndims,
									memcpy(palloc(sizeof(double) * means.ndims),
										   means.values, sizeof(double) * means.ndims)};
		return numbers;
	}
	if (means.ndims == 0)
		return cknn_read_doubles(reader, value.value);

	numbers = cknn_read_with_gaps(reader, value.value);
	if (numbers.ndims != means.ndims)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("value has %d dimensions, but the model expects %d",
					   numbers.ndims, means.ndims));
	for (int i = 0; i < numbers.ndims; i++)
		if (cknn_is_gap(numbers.values[i]))
			numbers.values[i] = means.values[i];
	return numbers;
}

PG_FUNCTION_INFO_V1(cknn_fill);
Datum
cknn_fill(PG_FUNCTION_ARGS)
{
	CknnDoubles numbers;

	if (PG_ARGISNULL(1) || PG_ARGISNULL(2))
		PG_RETURN_NULL();
	numbers = cknn_fill_read(
		&(CknnFill){cknn_doubles_in_array(PG_GETARG_ARRAYTYPE_P(1)), PG_GETARG_BOOL(2)},
		cknn_argument_reader(fcinfo, 0), fcinfo->args[0]);
	if (numbers.ndims == 0)
		PG_RETURN_NULL();
	PG_RETURN_ARRAYTYPE_P(cknn_doubles_to_array(numbers));
}

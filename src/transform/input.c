/*
 * input.c
 *		The type cknn_input: a row's columns, and the name of the fit to apply to them.
 *
 * The type has no input function, so its bytes can be trusted.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "pg/names.h"
#include "pg/portable.h"
#include "transform/input.h"

typedef enum Form
{
	FORM_NULL,
	FORM_VALUE,
	FORM_BYTES,
	FORM_TEXT, /* for a type whose layout could be altered while a pack is stored */
} Form;

typedef struct Member
{
	Oid type;
	Oid collation;
	Form form;
	Datum value; /* or the offset of its bytes or text in the pack */
} Member;

typedef struct Pack
{
	int32 vl_len_;
	int32 count;
	CknnFitName fit;
	Member members[FLEXIBLE_ARRAY_MEMBER];
} Pack;

typedef struct CknnArgument
{
	Oid type;
	Oid collation;
	bool is_pack;
} CknnArgument;

/* How to pack a type's values */
typedef struct Layout
{
	Form form;
	int16 length;
} Layout;

/* What the packing functions keep between their calls */
typedef struct Packer
{
	CknnRowInput input;
	Layout *layouts;
} Packer;

void
cknn_input_init(CknnRowInput *input, MemoryContext context)
{
	*input = (CknnRowInput){
		{.each = MemoryContextAlloc(context, 0), .context = context, .current = -1}};
}

/* A cell keeps its reader for as long as its type stays the same. */
static void
add_cell(CknnRowInput *input, Oid type, Oid collation, NullableDatum value)
{
	CknnCells *cells = &input->cells;
	CknnCell *cell;

	if (cells->count == input->capacity)
	{
		input->capacity = 2 * input->capacity + 1;
		cells->each = repalloc(cells->each, sizeof(CknnCell) * input->capacity);
		memset(cells->each + cells->count, 0,
			   sizeof(CknnCell) * (input->capacity - cells->count));
	}
	cell = &cells->each[cells->count++];
	if (cell->type != type || cell->collation != collation)
	{
		*cell = (CknnCell){.type = type, .collation = collation};
		input->has_changed = true;
	}
	cell->value = value;
}

static void
add_pack(CknnRowInput *input, Datum datum)
{
	const Pack *pack = (Pack *) PG_DETOAST_DATUM(datum);

	input->has_changed |= memcmp(&input->fit, &pack->fit, sizeof(CknnFitName)) != 0;
	input->fit = pack->fit;
	for (const Member *member = pack->members; member < pack->members + pack->count;
		 member++)
	{
		NullableDatum value = {member->value, member->form == FORM_NULL};

		if (member->form == FORM_BYTES)
			value.value = PointerGetDatum((const char *) pack + member->value);
		else if (member->form == FORM_TEXT)
			value.value =
				cknn_portable_parse(member->type, (const char *) pack + member->value);
		add_cell(input, member->type, member->collation, value);
	}
}

void
cknn_input_from_pack(CknnRowInput *input, Datum pack)
{
	int old_count = input->cells.count;

	input->cells.count = 0;
	add_pack(input, pack);
	input->has_changed |= input->cells.count != old_count;
}

/* A named type can change between calls, so this looks up its columns each time. */
void
cknn_input_from_record(CknnRowInput *input, HeapTupleHeader record)
{
	TupleDesc desc = lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(record),
											HeapTupleHeaderGetTypMod(record));
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(record),
						   .t_data = record};
	Datum *values = palloc(sizeof(Datum) * desc->natts);
	bool *nulls = palloc(sizeof(bool) * desc->natts);

	heap_deform_tuple(&tuple, desc, values, nulls);
	input->has_changed |= input->cells.count != desc->natts;
	input->cells.count = 0;
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		add_cell(input,
				 column->atttypid < FirstGenbkiObjectId ? column->atttypid
														: getBaseType(column->atttypid),
				 column->attcollation, (NullableDatum){values[i], nulls[i]});
	}
	ReleaseTupleDesc(desc);
}

void
cknn_input_from_arguments(CknnRowInput *input, FunctionCallInfo fcinfo, int first,
						  int count)
{
	int old_count = input->cells.count;

	if (input->arguments == NULL)
	{
		CknnArgument *arguments =
			MemoryContextAlloc(input->cells.context, sizeof(CknnArgument) * count);

		for (int i = 0; i < count; i++)
		{
			Oid type = getBaseType(cknn_argument_type(fcinfo, first + i));
			const Node *call = fcinfo->flinfo->fn_expr;

			arguments[i] = (CknnArgument){
				type,
				IsA(call, FuncExpr) ? exprCollation(list_nth(
										  ((const FuncExpr *) call)->args, first + i))
									: InvalidOid,
				type == cknn_input_type()};
		}
		input->arguments = arguments;
	}

	input->cells.count = 0;
	for (int i = 0; i < count; i++)
	{
		const CknnArgument *argument = &input->arguments[i];

		if (argument->is_pack && !PG_ARGISNULL(first + i))
			add_pack(input, PG_GETARG_DATUM(first + i));
		else
			add_cell(input, argument->type, argument->collation,
					 fcinfo->args[first + i]);
	}
	input->has_changed |= input->cells.count != old_count;
}

static bool
has_fixed_layout(Oid type)
{
	char kind = get_typtype(type);

	if (OidIsValid(get_element_type(type)))
		return has_fixed_layout(getBaseType(get_element_type(type)));
	return kind == TYPTYPE_BASE || kind == TYPTYPE_ENUM || type == UNKNOWNOID ||
		   (type < FirstGenbkiObjectId && kind != TYPTYPE_PSEUDO);
}

static const Packer *
read_arguments(FunctionCallInfo fcinfo, int first)
{
	Packer *packer = fcinfo->flinfo->fn_extra;
	const CknnCells *cells;

	if (packer == NULL)
	{
		packer = fcinfo->flinfo->fn_extra =
			MemoryContextAlloc(fcinfo->flinfo->fn_mcxt, sizeof(Packer));
		cknn_input_init(&packer->input, fcinfo->flinfo->fn_mcxt);
		packer->layouts = MemoryContextAlloc(fcinfo->flinfo->fn_mcxt, 0);
	}
	cknn_input_from_arguments(&packer->input, fcinfo, first, PG_NARGS() - first);
	if (!packer->input.has_changed)
		return packer;

	cells = &packer->input.cells;
	if (cells->count > MaxTupleAttributeNumber)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
				errmsg("a row can have at most %d columns", MaxTupleAttributeNumber));
	packer->layouts = repalloc(packer->layouts, sizeof(Layout) * cells->count);
	for (int i = 0; i < cells->count; i++)
	{
		Layout *layout = &packer->layouts[i];
		bool by_value;

		get_typlenbyval(cells->each[i].type, &layout->length, &by_value);
		layout->form = !has_fixed_layout(cells->each[i].type) ? FORM_TEXT
					   : by_value							  ? FORM_VALUE
															  : FORM_BYTES;
	}
	packer->input.has_changed = false;
	return packer;
}

static Pack *
pack_arguments(FunctionCallInfo fcinfo, int first)
{
	const Packer *packer = read_arguments(fcinfo, first);
	const CknnCells *cells = &packer->input.cells;
	Size nbytes = MAXALIGN(offsetof(Pack, members) + sizeof(Member) * cells->count);
	Size offset = nbytes;
	Pack *pack;

	/* First make each value plain bytes, and measure it. */
	for (int i = 0; i < cells->count; i++)
	{
		NullableDatum *value = &cells->each[i].value;
		Layout layout = packer->layouts[i];

		if (value->isnull || layout.form == FORM_VALUE)
			continue;
		if (layout.form == FORM_TEXT)
			value->value =
				CStringGetDatum(cknn_portable_print(cells->each[i].type, value->value));
		else if (layout.length == -1)
			value->value = PointerGetDatum(PG_DETOAST_DATUM(value->value));
		nbytes += MAXALIGN(datumGetSize(value->value, false,
										layout.form == FORM_TEXT ? -2 : layout.length));
	}

	pack = palloc0(nbytes);
	SET_VARSIZE(pack, nbytes);
	pack->count = cells->count;
	for (int i = 0; i < cells->count; i++)
	{
		const CknnCell *cell = &cells->each[i];
		Member *member = &pack->members[i];

		member->type = cell->type;
		member->collation = cell->collation;
		member->form = cell->value.isnull ? FORM_NULL : packer->layouts[i].form;
		if (member->form == FORM_VALUE)
			member->value = cell->value.value;
		else if (member->form != FORM_NULL)
		{
			Size length = datumGetSize(
				cell->value.value, false,
				member->form == FORM_TEXT ? -2 : packer->layouts[i].length);

			memcpy((char *) pack + offset, DatumGetPointer(cell->value.value), length);
			member->value = offset;
			offset += MAXALIGN(length);
		}
	}
	return pack;
}

PG_FUNCTION_INFO_V1(cknn_pack);
Datum
cknn_pack(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(pack_arguments(fcinfo, 0));
}

PG_FUNCTION_INFO_V1(cknn_fit_input);
Datum
cknn_fit_input(PG_FUNCTION_ARGS)
{
	Pack *pack;

	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		PG_RETURN_NULL();
	pack = pack_arguments(fcinfo, 2);
	pack->fit = (CknnFitName){PG_GETARG_OID(0), *PG_GETARG_UUID_P(1)};
	PG_RETURN_POINTER(pack);
}

PG_FUNCTION_INFO_V1(cknn_input_in);
Datum
cknn_input_in(PG_FUNCTION_ARGS)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot accept a value of type cknn_input"));
}

PG_FUNCTION_INFO_V1(cknn_input_out);
Datum
cknn_input_out(PG_FUNCTION_ARGS)
{
	PG_RETURN_CSTRING(
		psprintf("(%d columns)", ((Pack *) PG_GETARG_VARLENA_P(0))->count));
}

char *
cknn_input_arguments_sql(const List *features)
{
	StringInfoData sql;

	if (list_length(features) <= CKNN_COLUMNS_PER_CALL)
		return cknn_features_list_sql(cknn_features_outer(features));
	initStringInfo(&sql);
	for (int i = 0; i < list_length(features); i += CKNN_COLUMNS_PER_CALL)
		appendStringInfo(&sql, "%s%s", i == 0 ? "" : ", ",
						 cknn_input_sql(list_truncate(list_copy_tail(features, i),
													  CKNN_COLUMNS_PER_CALL),
										NULL, false));
	return sql.data;
}

char *
cknn_input_sql(const List *features, const CknnFitName *fit, bool by_name)
{
	if (fit == NULL)
		return psprintf("%s(%s)", cknn_qualify("cknn_pack"),
						cknn_input_arguments_sql(features));
	return psprintf("%s(%s::pg_catalog.regclass, '%s'::pg_catalog.uuid, %s)",
					cknn_qualify("cknn_fit_input"),
					quote_literal_cstr(by_name ? cknn_relation_sql(fit->table)
											   : psprintf("%u", fit->table)),
					cknn_digest_print(&fit->digest),
					cknn_input_arguments_sql(features));
}

/*
 * bytes.c
 *		The pieces that packed values are made of.
 */
#include "postgres.h"

#include "fmgr.h"
#include "libpq/pqformat.h"
#include "utils/lsyscache.h"

#include "pg/compat.h"
#include "pg/portable.h"
#include "transform/bytes.h"

void
cknn_bytes_require(bool condition)
{
	if (!condition)
		ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
				errmsg("a model's numbers are malformed"));
}

void
cknn_bytes_require_known(const char *what, uint32 number, bool is_known)
{
	if (!is_known)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a model's numbers have unknown %s %u", what, number),
				errhint("A later version of cknn may have written them."));
}

StringInfoData
cknn_bytes_open(bytea *bytes)
{
	return (StringInfoData){.data = VARDATA(bytes),
							.len = (int) VARSIZE(bytes) - VARHDRSZ};
}

static void
put_piece(StringInfo out, const char *data, Size nbytes)
{
	pq_sendint32(out, nbytes);
	pq_sendbytes(out, data, (int) nbytes);
}

/*
 * Returns a piece that points into the input.  A receive function may touch the byte
 * after the piece, so there must be one.
 */
static StringInfoData
get_piece(StringInfo in)
{
	int nbytes = (int) pq_getmsgint(in, 4);
	char *data = unconstify(char *, pq_getmsgbytes(in, nbytes));

	cknn_bytes_require(in->cursor < in->len);
	return (StringInfoData){.data = data, .len = nbytes};
}

void
cknn_bytes_put_value(StringInfo out, Oid type, const void *value)
{
	Oid send;
	bool is_varlena;
	bytea *bytes;

	getTypeBinaryOutputInfo(type, &send, &is_varlena);
	bytes = OidSendFunctionCall(send, PointerGetDatum(value));
	put_piece(out, VARDATA(bytes), VARSIZE(bytes) - VARHDRSZ);
	pfree(bytes);
}

void *
cknn_bytes_get_value(StringInfo in, Oid type)
{
	StringInfoData piece = get_piece(in);
	Oid receive;
	Oid parameter;

	getTypeBinaryInputInfo(type, &receive, &parameter);
	return DatumGetPointer(OidReceiveFunctionCall(receive, &piece, parameter, -1));
}

void
cknn_bytes_put_text(StringInfo out, const char *text)
{
	const char *utf8 = cknn_to_utf8(text);

	put_piece(out, utf8, strlen(utf8));
}

char *
cknn_bytes_get_text(StringInfo in)
{
	StringInfoData piece = get_piece(in);

	return cknn_from_utf8(piece.data, piece.len);
}

/*
 * entries.c
 *		SQL functions that hand bytes to a decoder.  Only the sanitized build has them.
 *
 * Each copies its input to a chunk of just that size, so that ASan sees a read past it.
 */
#include "postgres.h"

#include "access/relation.h"
#include "libpq/pqformat.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "fit/summary.h"
#include "search/partial.h"
#include "shard/shard.h"

/* fuzz_input(text, example) reads a value of the example's type. */
PG_FUNCTION_INFO_V1(fuzz_input);
Datum
fuzz_input(PG_FUNCTION_ARGS)
{
	Oid function;
	Oid io_param;

	getTypeInputInfo(get_fn_expr_argtype(fcinfo->flinfo, 1), &function, &io_param);
	return OidInputFunctionCall(function, text_to_cstring(PG_GETARG_TEXT_PP(0)),
								io_param, -1);
}

/* fuzz_receive(bytea, example) does the same from the binary form. */
PG_FUNCTION_INFO_V1(fuzz_receive);
Datum
fuzz_receive(PG_FUNCTION_ARGS)
{
	bytea *bytes = PG_GETARG_BYTEA_P_COPY(0);
	StringInfoData in = {.data = VARDATA(bytes), .len = (int) VARSIZE_ANY_EXHDR(bytes)};
	Oid function;
	Oid io_param;
	Datum value;

	getTypeBinaryInputInfo(get_fn_expr_argtype(fcinfo->flinfo, 1), &function,
						   &io_param);
	value = OidReceiveFunctionCall(function, &in, io_param, -1);
	pq_getmsgend(&in);
	return value;
}

/*
 * fuzz_merge(partials, nqueries, k, example id..., example target) merges as a search
 * does, and lists the hits.  It returns NULL if a partial result gave up or objected.
 */
PG_FUNCTION_INFO_V1(fuzz_merge);
Datum
fuzz_merge(PG_FUNCTION_ARGS)
{
	List *examples =
		list_copy_tail(castNode(FuncExpr, fcinfo->flinfo->fn_expr)->args, 3);
	CknnStats stats = {0};
	CknnObjection objection;
	CknnRowType type;
	CknnTopK topk;
	StringInfoData out;

	cknn_row_type_init(&type, cknn_expression_columns(examples), false);
	cknn_topk_init(&topk, &type.methods, PG_GETARG_INT32(1), PG_GETARG_INT32(2),
				   INFINITY);
	if (!cknn_partial_merge(PG_GETARG_BYTEA_P_COPY(0), &type, &topk, &stats,
							&objection))
		PG_RETURN_NULL();

	initStringInfo(&out);
	for (int query = 0; query < topk.nqueries; query++)
	{
		const CknnHit *hits = cknn_topk_rank(&topk, query);

		for (int i = 0; i < topk.heaps[query].count; i++)
			appendStringInfo(
				&out, "%d %g %s %s\n", query, hits[i].distance,
				cknn_key_describe(&type.id, cknn_row_values(hits[i].row), NULL),
				text_to_cstring(cknn_field_to_text(
					type.target, cknn_row_target(&type, hits[i].row))));
	}
	PG_RETURN_TEXT_P(cstring_to_text(out.data));
}

/*
 * fuzz_summary(pieces, kind) merges shards' summaries of two dimensions, and checks a
 * profile.  It returns NULL if they are from another kind of server.
 */
PG_FUNCTION_INFO_V1(fuzz_summary);
Datum
fuzz_summary(PG_FUNCTION_ARGS)
{
	CknnSummary summary = {PG_GETARG_INT32(1), .ndims = 2};
	const CknnProfile *profile;

	cknn_summary_reset(&summary);
	if (!cknn_summary_receive(&summary, PG_GETARG_BYTEA_P_COPY(0)))
		PG_RETURN_NULL();
	if (summary.kind != CKNN_SUMMARY_PROFILE)
		PG_RETURN_TEXT_P(cstring_to_text(""));
	profile = summary.data;
	PG_RETURN_TEXT_P(
		cstring_to_text(psprintf("%g %d %d %s %s", cknn_profile_ndistinct(profile),
								 cknn_levels_leak_target(&profile->levels, 1, true),
								 cknn_levels_leak_target(&profile->levels, 1, false),
								 profile->error, profile->texts.of[CKNN_TEXT_WORDS])));
}

/* fuzz_flip(index, block, offset, mask) changes those bits of a temporary index. */
PG_FUNCTION_INFO_V1(fuzz_flip);
Datum
fuzz_flip(PG_FUNCTION_ARGS)
{
	Relation index = relation_open(PG_GETARG_OID(0), AccessExclusiveLock);
	Buffer buffer = ReadBuffer(index, PG_GETARG_INT32(1));
	const bytea *mask = PG_GETARG_BYTEA_P(3);
	int offset = PG_GETARG_INT32(2);

	for (int i = 0; i < (int) VARSIZE_ANY_EXHDR(mask) && offset + i < BLCKSZ; i++)
		((uint8 *) BufferGetPage(buffer))[offset + i] ^= (uint8) VARDATA(mask)[i];
	MarkBufferDirty(buffer);
	ReleaseBuffer(buffer);
	CacheInvalidateRelcache(index);
	relation_close(index, NoLock);
	PG_RETURN_VOID();
}

/*
 * key.c
 *		From an index's key to its vector.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "index/key.h"
#include "index/page.h"
#include "transform/fit_table.h"

CknnKeyReader *
cknn_key_reader_create(Relation index, CknnKeyUser user, MemoryContext context)
{
	CknnKeyReader *reader = MemoryContextAlloc(context, sizeof(CknnKeyReader));

	*reader =
		(CknnKeyReader){RelationGetRelid(index), index->rd_index->indrelid, user,
						cknn_key_applies_fit(index) ? cknn_site_create(context) : NULL};
	return reader;
}

bool
cknn_key_applies_fit(Relation index)
{
	return index->rd_opcintype[0] == cknn_input_type();
}

static bool
is_allowed(const CknnKeyReader *reader)
{
	return cknn_fit_is_allowed(&reader->site->input.fit,
							   cknn_relation_owner(reader->table), reader->table);
}

static void
key_error_callback(void *arg)
{
	const CknnKeyReader *reader = arg;
	const char *name = get_rel_name(reader->index);
	int feature = reader->site->input.cells.current;

	if (feature >= 0)
		errcontext("feature column %d of index \"%s\"", feature + 1, name);
	else
		errcontext("applying a model's fit for index \"%s\"", name);
}

static const CknnVector *
apply_fit(CknnKeyReader *reader, Datum key)
{
	CknnSite *site = reader->site;

	cknn_input_from_pack(&site->input, key);
	if (site->input.has_changed)
	{
		bool may_open = reader->user != CKNN_KEY_FOR_TABLE || is_allowed(reader);

		if (reader->user == CKNN_KEY_FOR_ROLE)
			cknn_site_require_fit(site);
		else if (may_open)
			cknn_site_open_fit(site, NULL);
		site->input.has_changed = false;
		reader->lacks_fit = !may_open || site->pipeline == NULL;
	}
	if (reader->lacks_fit && reader->user != CKNN_KEY_FOR_TABLE)
		cknn_site_reject_lost_fit(site);
	return reader->lacks_fit
			   ? NULL
			   : cknn_pipeline_require(site->pipeline, &site->input.cells);
}

const CknnVector *
cknn_key_read(CknnKeyReader *reader, Datum key, bool isnull)
{
	ErrorContextCallback callback = {error_context_stack, key_error_callback, reader};
	const CknnVector *vector;

	if (isnull)
		return NULL;
	if (reader->site == NULL)
		return cknn_vector_from_datum(key);
	error_context_stack = &callback;
	vector = apply_fit(reader, key);
	error_context_stack = callback.previous;
	return vector;
}

/* Like an entry, the mark stays if the transaction aborts. */
void
cknn_index_mark_incomplete(Relation index, const CknnKeyReader *reader)
{
	const char *fit = get_rel_name(reader->site->input.fit.table);
	CknnMeta meta;
	Buffer buffer = cknn_meta_lock(index, &meta);

	if (meta.is_incomplete)
	{
		UnlockReleaseBuffer(buffer);
		return;
	}
	meta.is_incomplete = true;
	cknn_meta_write(index, buffer, meta);

	/* Training will build it again. */
	if (cknn_digest_is_nil(&reader->site->input.fit.digest))
		return;
	ereport(
		WARNING,
		errmsg("index \"%s\" is incomplete, and will not be searched",
			   RelationGetRelationName(index)),
		is_allowed(reader)
			? errdetail("Its model's fit is missing from table \"%s\", or is damaged.",
						fit != NULL ? fit : "?")
			: errdetail("The owner of table \"%s\" may not use its model's fit.",
						get_rel_name(reader->table)),
		errhint(
			"Train the model again, or REINDEX once the fit can be read.  If the model is gone, drop the index."));
}

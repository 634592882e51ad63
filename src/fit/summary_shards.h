/*
 * summary_shards.h
 *		Having shards summarize their own rows, and merging what they send.
 */
#ifndef CKNN_SUMMARY_SHARDS_H
#define CKNN_SUMMARY_SHARDS_H

#include "fit/summary.h"

/*
 * Fills a list of CknnSummary.  others_sql selects the target and the id.  Returns
 * false if the rows must be read here instead.
 */
extern bool cknn_summarize_on_shards(const CknnModel *model, List *summaries,
									 const char *others_sql);

/* Merges what shards sent.  False if one has another byte order or encoding. */
extern bool cknn_summary_receive(CknnSummary *summary, const bytea *pieces);

#endif

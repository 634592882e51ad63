/*
 * site.h
 *		A place that applies a packed pipeline to row after row.
 *
 * Unpacked pipelines are cached in each backend, and found by their hashes, so none can
 * be out of date.  The cache checks no privilege: that is for the callers.
 */
#ifndef CKNN_SITE_H
#define CKNN_SITE_H

#include "transform/input.h"

typedef struct CknnSite
{
	CknnRowInput input;
	const CknnPipeline *pipeline; /* NULL if none was found */
	CknnHash hash;				  /* of the pipeline */
	Oid role;					  /* that cknn_site_require_fit() last allowed */

	/* private */
	struct CknnUnpacked *entry;
	MemoryContextCallback on_reset;
} CknnSite;

/* The site lasts as long as the context. */
extern CknnSite *cknn_site_create(MemoryContext context);

/*
 * These set the pipeline, for the types of the site's input, and reset has_changed.
 *
 * The first reads the fit that the input names.  If proof is not NULL, it finds nothing
 * unless that is the rest of the fit's hash.
 */
extern void cknn_site_open_fit(CknnSite *site, const pg_uuid_t *proof);

/* bytes may be NULL, if this connection may have been sent them before. */
extern void cknn_site_open_sent(CknnSite *site, const CknnHash *hash, bytea *bytes);

/* Opens the fit for the current role, or raises an error. */
extern void cknn_site_require_fit(CknnSite *site);

/* Whether the table has a pipeline with that whole hash */
extern bool cknn_fit_has_hash(Oid table, const CknnHash *hash);

extern void cknn_site_reject_lost_fit(const CknnSite *site);

extern void cknn_site_cache_init(void);

#endif

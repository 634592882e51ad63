/*
 * domain.h
 *		What a feature column held when its model was calibrated.
 *
 * No distance tells a new value from an old one, since a gap is filled, and a network
 * puts a new category among the others.  So queries are checked against these.
 */
#ifndef CKNN_DOMAIN_H
#define CKNN_DOMAIN_H

#include "transform/pipeline.h"

/* The commonest so many values of a category are kept, or up to twice as many words. */
#define CKNN_MAX_KNOWN 100000

typedef struct CknnDomain
{
	bool has_gaps;
	bool matters; /* to the distance, and its values are seldom new */

	/* Of a single number, and otherwise infinite */
	double least;
	double most;

	/* The upper halves of its values' or words' keys, rising */
	int nknown;
	uint32 *known;
} CknnDomain;

typedef struct CknnUnknown
{
	Bitmapset *features; /* by their positions */
	bool matters;		 /* one of them does */
} CknnUnknown;

/* All but vectors have one. */
extern bool cknn_feature_has_domain(const CknnFeature *feature);

/* For qsort() and bsearch() */
extern int cknn_known_compare(const void *a, const void *b);

/* A value with no words has one key all the same. */
extern CknnKeys cknn_domain_keys(const CknnFeature *feature, Datum value);

/* There is a domain and a cell for each feature. */
extern CknnUnknown cknn_domains_check(const CknnDomain *domains, const List *features,
									  CknnCells *cells);

/* As base64.  The second returns NULL unless the text has so many. */
extern char *cknn_domains_print(const CknnDomain *domains, int count);
extern CknnDomain *cknn_domains_parse(const char *text, int count);

#endif

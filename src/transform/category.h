/*
 * category.h
 *		Categories as features: each has a dimension of its own, where possible.
 *
 * The dimensions are one for each listed value, then one for NULL, then the buckets.
 * Any other value goes to a bucket by its hash, so rare values and new ones need not
 * be stored, and are still equal to themselves and apart from nearly all others.
 */
#ifndef CKNN_CATEGORY_H
#define CKNN_CATEGORY_H

#include "utils/array.h"
#include "utils/typcache.h"

#include "type/vector.h"

#define CKNN_MAX_LISTED 1000
#define CKNN_MAX_BUCKETS 512

typedef struct CknnCategories
{
	ArrayType *listed;
	int nbuckets;
	int32 seed;		  /* of the hash that chooses a bucket */
	double height;	  /* what a value's own dimension holds; the rest hold 0 */
	bool counts_null; /* if not, NULL gives no features */
	bool hashes_utf8; /* if not, strings are hashed in the server's encoding */

	/* private */
	TypeCacheEntry *type;
	Oid collation;
	int nlisted;
	struct CknnListed *by_hash;
} CknnCategories;

/* Whether values of this base type can be hashed and listed */
extern bool cknn_type_can_be_category(Oid type);

/* Checks the public fields, and sets the private ones. */
extern void cknn_categories_prepare(CknnCategories *categories, Oid collation);

static inline int
cknn_categories_width(const CknnCategories *categories)
{
	return categories->nlisted + 1 + categories->nbuckets;
}

extern CknnDoubles cknn_categories_encode(const CknnCategories *categories,
										  NullableDatum value);

/*
 * Raises an error unless values of the one base type can be compared with the list's.
 */
extern void cknn_categories_check_type(Oid type, Oid listed_type);

/* The steps of choosing a bucket, exported for the search for a good seed */
extern uint64 cknn_category_hash(Oid base_type, Oid collation, Datum value);
extern uint64 cknn_category_hash_utf8(Oid base_type, Oid collation, Datum value);
extern int cknn_category_bucket(uint64 hash, int32 seed, int nbuckets);

#endif

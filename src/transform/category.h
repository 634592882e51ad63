/*
 * category.h
 *		An enum, a set of its labels, or a category that was fitted before 0.3.0.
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

	bool is_set; /* a value is an array of those */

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
 * Raises an error unless values of the base type can be compared with those that were
 * packed.  Only the server's own types keep their OIDs, so others are InvalidOid.
 */
extern void cknn_categories_check_packed_type(Oid type, Oid packed_type);

/* Orders uint64 keys or hashes, for qsort() and bsearch(). */
extern int cknn_keys_compare(const void *a, const void *b);

/* By the type's own hash function */
extern uint64 cknn_category_hash(Oid base_type, Oid collation, Datum value);

/* The enum that an array's elements have, or InvalidOid */
extern Oid cknn_enum_of_array(Oid base_type);

#endif

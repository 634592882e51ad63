/*
 * words.h
 *		Text and tags, as a few entries among many hash buckets.
 *
 * The lower half of the buckets counts words and pairs of words, and the upper half
 * runs of 3 to 5 characters.  A tag counts once in each.  docs/formats.md has the
 * rules.
 *
 * A network reads the entries themselves.  For any other model, a seeded projection
 * makes features of them.
 */
#ifndef CKNN_WORDS_H
#define CKNN_WORDS_H

#include "transform/feature.h"

/* An inverse document frequency is stored in so many parts of 1. */
#define CKNN_RARITY_UNITS 16

typedef struct CknnWords
{
	CknnFolding folding;
	bool is_set;	   /* of tags */
	bool is_projected; /* if not, its one feature only says whether it is NULL */
	uint8 rarities[CKNN_WORD_BUCKETS];
} CknnWords;

extern const CknnEncoding cknn_words_encoding;

/* About how many words it has that are not numbers or ids, in parts of a word */
#define CKNN_PARTS_PER_WORD 5
extern int cknn_words_estimate(const char *string);

#endif

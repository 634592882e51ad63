/*
 * terms.h
 *		From a row's features to a network's inputs.
 *
 * The terms are one array of numbers, which a fit stores.  Each has the fields below,
 * and then its knots in rising order.  It reads z = (feature - shift) * factor.  With
 * no knots, it gives one input: z, squashed into -3 to 3.  Otherwise it gives an input
 * for each knot, and the two knots around z share 1 between them.
 */
#ifndef CKNN_TERMS_H
#define CKNN_TERMS_H

#include "learn/network.h"

enum
{
	CKNN_TERM_FEATURE, /* its position.  Principal components follow the features. */
	CKNN_TERM_SHIFT,
	CKNN_TERM_FACTOR,
	CKNN_TERM_NKNOTS,
	CKNN_TERM_FIELDS,
};

/* The input of a category's value, which is 1 squashed */
#define CKNN_CATEGORY_INPUT 0.9486833f

typedef struct CknnTerms
{
	int length;
	double *numbers;
} CknnTerms;

/*
 * Sets those of the inputs that are not 0, with the same bits on every CPU.  The terms
 * need not be trusted: it returns false unless they fit both counts.
 */
extern bool cknn_terms_apply(CknnTerms terms, const double *features, int nfeatures,
							 float *inputs, int ninputs);

/*
 * A network maps even a strange long vector to an ordinary place.  So two sums of
 * squares measure it: along its principal components, and of what those leave out. Each
 * is scaled to pass 1 for hardly any row.  There is an extent for each feature and
 * component.
 */
typedef struct CknnExtent
{
	double center;
	double along;
	double across;
} CknnExtent;

#define CKNN_EXTENT_FIELDS 3

/* The greater of those two sums */
extern double cknn_strangeness(const CknnExtent *extents, const double *features,
							   int count);

/* What a network reads */
typedef struct CknnReading
{
	CknnTerms terms;

	/* Long vectors' principal components, as cknn_matrix_generate() lays them out */
	int ncomponents;
	float *basis;
	CknnExtent *extents; /* NULL if there are no components, or too few rows */

	CknnInputs inputs; /* for the subset's rows */

	/*
	 * For each input: if it is a category's value, its share of the rows.  It is
	 * negative for an element of a code that no row has.
	 */
	float *shares;
} CknnReading;

/*
 * Counts the features that are read by their components, and marks them in is_long,
 * unless that is NULL.
 */
extern int cknn_terms_count_long(const CknnOrigin *origins, int nfeatures,
								 bool *is_long);

/*
 * Chooses terms that suit the subset.  origins has an entry for each of the rows'
 * dimensions.  Returns false if LAPACK did not converge.
 */
extern bool cknn_terms_fit(const CknnExamples *examples, CknnSubset subset,
						   CknnRows rows, const CknnOrigin *origins, int nquantiles,
						   CknnReading *reading);

#endif

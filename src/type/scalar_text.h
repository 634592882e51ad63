/*
 * scalar_text.h
 *		Amounts and times that are kept as text, read alike under any settings.
 */
#ifndef CKNN_SCALAR_TEXT_H
#define CKNN_SCALAR_TEXT_H

typedef struct CknnMoment
{
	double days;	 /* since 1970; NaN if it is not a time */
	bool is_instant; /* has an offset, so days is in UTC */
} CknnMoment;

/* A number such as 1.5e3, -$1,200.50 or 12%; or NaN */
extern double cknn_amount_parse(const char *string);

/* A date of ISO 8601, perhaps with a time of day, and that with an offset */
extern CknnMoment cknn_moment_parse(const char *string);

#endif

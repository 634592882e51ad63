/*
 * days.h
 *		Dates, times and intervals as numbers of days.
 */
#ifndef CKNN_DAYS_H
#define CKNN_DAYS_H

/*
 * extract(epoch FROM value) / 86400, so the same under every TimeZone.  It may be
 * infinite.
 */
extern double cknn_time_to_days(Oid type, Datum value);

#endif

/*
 * leakage.h
 *		Finding the columns that are the target in another form.
 */
#ifndef CKNN_LEAKAGE_H
#define CKNN_LEAKAGE_H

#define CKNN_MAX_LEVELS 1024

/* One value of the target, and what a column holds in its rows */
typedef struct CknnLevel
{
	uint64 hash;
	double target;
	int64 nrows;
	int64 nvalues; /* rows in which the column is not NULL */
	double value;  /* NaN if those differ */
} CknnLevel;

typedef struct CknnLevels
{
	uint64 mask; /* a level is kept if its hash has none of these bits */
	int64 count;
	CknnLevel items[CKNN_MAX_LEVELS + 1]; /* in order of hash */
} CknnLevels;

/* A category's value is any number that stands for it, and a vector's is NaN. */
extern void cknn_levels_add(CknnLevels *levels, const CknnLevel *level);
extern void cknn_levels_merge(CknnLevels *levels, const CknnLevels *other);

/*
 * Whether this column, one of ncolumns, is the target in another form.  With
 * is_ordered, it must also rise or fall with the target.
 */
extern bool cknn_levels_leak_target(const CknnLevels *levels, int ncolumns,
									bool is_ordered);

#endif

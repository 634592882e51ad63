/*
 * usable_copies.c
 *		Finding the columns that are the target in another form.
 *
 * A level is one value of the target.  For each level we keep the one value that each
 * column has in its rows, if there is just one.  When levels are too many, half are
 * dropped by a bit of their hash, as in Wegman's adaptive sampling (Flajolet, 1990).
 * Those that remain have seen all their rows, in whatever order they came.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "utils/hsearch.h"

#include "model/usable_profile.h"

#define MAX_LEVELS 1024

/* How often any of a table's unrelated columns may pass for a copy */
#define MAX_CHANCE 1e-4

typedef struct Cell
{
	double value; /* NaN if the rows differ */
	int64 nrows;  /* in which it is not NULL */
} Cell;

typedef struct Level
{
	uint64 hash;
	double target;
	int64 nrows;
	Cell cells[FLEXIBLE_ARRAY_MEMBER];
} Level;

struct CknnCopies
{
	int ncolumns;
	HTAB *levels;
	uint64 mask;	/* a level is kept if its hash has none of these bits */
	Level *current; /* NULL if this row's is not kept */
};

/* One column at one level */
typedef struct Pair
{
	double key; /* to sort by */
	Cell cell;
} Pair;

CknnCopies *
cknn_copies_begin(int ncolumns)
{
	CknnCopies *copies = palloc0(sizeof(CknnCopies));
	HASHCTL control = {.keysize = sizeof(uint64),
					   .entrysize = offsetof(Level, cells) + sizeof(Cell) * ncolumns,
					   .hcxt = CurrentMemoryContext};

	copies->ncolumns = ncolumns;
	copies->levels = hash_create("cknn target levels", 16, &control,
								 HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	return copies;
}

static void
halve_levels(CknnCopies *copies)
{
	HASH_SEQ_STATUS status;
	const Level *level;

	copies->mask = copies->mask << 1 | 1;
	hash_seq_init(&status, copies->levels);
	while ((level = hash_seq_search(&status)) != NULL)
		if (level->hash & copies->mask)
			hash_search(copies->levels, &level->hash, HASH_REMOVE, NULL);
}

void
cknn_copies_add_row(CknnCopies *copies, uint64 target_hash, double target)
{
	Level *level;
	bool is_known;

	copies->current = NULL;
	if (target_hash & copies->mask)
		return;
	level = hash_search(copies->levels, &target_hash, HASH_ENTER, &is_known);
	if (!is_known)
	{
		level->target = target;
		level->nrows = 0;
		memset(level->cells, 0, sizeof(Cell) * copies->ncolumns);
	}
	level->nrows++;
	while (hash_get_num_entries(copies->levels) > MAX_LEVELS)
		halve_levels(copies);
	if (!(target_hash & copies->mask))
		copies->current = level;
}

void
cknn_copies_add_value(CknnCopies *copies, int column, double value)
{
	Cell *cell;

	if (copies->current == NULL)
		return;
	cell = &copies->current->cells[column];
	cell->value = cell->nrows == 0 || cell->value == value ? value : NAN;
	cell->nrows++;
}

static int
compare_pairs(const void *a, const void *b)
{
	double left = ((const Pair *) a)->key;
	double right = ((const Pair *) b)->key;

	return (left > right) - (left < right);
}

/*
 * Returns how many pairs there are, or 0 if the target does not determine the column.
 * Rows with NULL are passed over, unless they are exactly those of one class: NULL is
 * then that class's other name.
 */
static int
collect_pairs(const CknnCopies *copies, int column, bool is_ordered, Pair *pairs)
{
	HASH_SEQ_STATUS status;
	const Level *level;
	const Level *with_nulls = NULL;
	int nwith_nulls = 0;
	int npairs = 0;
	bool is_determined = true;

	hash_seq_init(&status, copies->levels);
	while ((level = hash_seq_search(&status)) != NULL)
	{
		Cell cell = level->cells[column];

		is_determined &= !isnan(cell.value);
		if (cell.nrows > 0)
			pairs[npairs++] = (Pair){is_ordered ? level->target : cell.value, cell};
		if (cell.nrows < level->nrows)
		{
			with_nulls = level;
			nwith_nulls++;
		}
	}
	if (!is_ordered && nwith_nulls == 1 && with_nulls->cells[column].nrows == 0)
		pairs[npairs++] = (Pair){INFINITY, {INFINITY, with_nulls->nrows}};
	return is_determined ? npairs : 0;
}

static double
log_factorial(int64 n)
{
	return lgamma((double) n + 1);
}

/*
 * A shuffle of the column's n rows gives its present order with chance
 * (n1! n2! ...) / n!, where n1, n2, ... count its values.  At most 2 orders are
 * monotone, and at most v! name the classes with its v values.
 */
bool
cknn_copies_include(const CknnCopies *copies, int column, bool is_ordered)
{
	Pair pairs[MAX_LEVELS];
	int npairs = collect_pairs(copies, column, is_ordered, pairs);
	int nrises = 0;
	int nfalls = 0;
	int nvalues;
	int64 nrows = 0;
	int64 nequal = 0;
	double log_chance = 0;

	CHECK_FOR_INTERRUPTS();
	qsort(pairs, npairs, sizeof(Pair), compare_pairs);
	for (int i = 0; i < npairs; i++)
	{
		nrows += pairs[i].cell.nrows;
		nequal += pairs[i].cell.nrows;
		if (i + 1 < npairs && pairs[i + 1].cell.value == pairs[i].cell.value)
			continue;
		log_chance += log_factorial(nequal);
		nequal = 0;
		if (i + 1 < npairs)
			++*(pairs[i + 1].cell.value > pairs[i].cell.value ? &nrises : &nfalls);
	}
	nvalues = nrises + nfalls + 1;

	/* Rounding may merge some targets.  A column with few steps may be their cause. */
	if (is_ordered ? Min(nrises, nfalls) > 0 || nvalues * 2 <= npairs
				   : nvalues != npairs)
		return false;
	log_chance += log_factorial(is_ordered ? 2 : nvalues) - log_factorial(nrows);
	return log_chance < log(MAX_CHANCE / copies->ncolumns);
}

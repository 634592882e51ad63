/*
 * sampling.c
 *		Picking training rows by a hash of their ids.
 */
#include "postgres.h"

#include <math.h>

#include "model/rows.h"
#include "model/sampling.h"
#include "pg/grouping.h"
#include "pg/hash.h"
#include "pg/layout.h"

char *
cknn_sampling_hash_sql(const CknnModel *model, int64 seed)
{
	return cknn_hash_sql(model->id, cknn_rows_id_sql(model), seed);
}

int64
cknn_sampling_bound(double share)
{
	return 2 * share - 1 < 1 ? (int64) ((2 * share - 1) * 0x1p63) : PG_INT64_MAX;
}

/* Seven standard deviations of a Poisson count, and a margin for small ones */
double
cknn_sampling_safe_share(int64 nwanted, int64 nrows)
{
	return ((double) nwanted + 7 * sqrt((double) nwanted) + 30) /
		   (double) Max(nrows, 1);
}

void
cknn_sampling_keep_share(CknnStatement *statement, const char *hash_sql, double share)
{
	if (share < 1)
		appendStringInfo(&statement->sql,
						 " AND %s OPERATOR(pg_catalog.<=) '%lld'::pg_catalog.int8",
						 hash_sql, (long long) cknn_sampling_bound(share));
}

/*
 * The statement's other conditions may depend on the same hash, so the new one could
 * leave too few rows.  They are counted again, and if so it is taken back.
 */
void
cknn_sampling_thin(CknnStatement *statement, const CknnModel *model, int64 seed,
				   int nwanted)
{
	CknnLayout layout = cknn_layout(model->source);
	int nbytes = statement->sql.len;
	double share;

	if (model->id == NIL || layout.nshards == 0 || layout.lacks_extension)
		return;
	share = cknn_sampling_safe_share(nwanted, cknn_statement_count(statement));
	cknn_sampling_keep_share(statement, cknn_sampling_hash_sql(model, seed), share);
	if (share < 1 && cknn_statement_count(statement) < nwanted)
	{
		statement->sql.len = nbytes;
		statement->sql.data[nbytes] = '\0';
	}
}

void
cknn_sampling_order(CknnStatement *statement, const CknnModel *model, int64 seed,
					int nwanted)
{
	appendStringInfo(&statement->sql, " ORDER BY %s LIMIT %d",
					 cknn_sampling_hash_sql(model, seed), nwanted);
}

/* LIMIT alone would have each shard send nwanted rows, or on postgres_fdw all. */
void
cknn_sampling_pick(CknnStatement *statement, const CknnModel *model, int64 seed,
				   int nwanted)
{
	cknn_sampling_thin(statement, model, seed, nwanted);
	cknn_sampling_order(statement, model, seed, nwanted);
}

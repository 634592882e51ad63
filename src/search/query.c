/*
 * query.c
 *		One query, on its way from a vector to its neighbors, and what a search did.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "pg/guc.h"
#include "search/query.h"

CknnStats cknn_last_stats;

CknnTransform
cknn_query_transform(const CknnModel *model)
{
	return model->candidates > 0 ? cknn_transform_unprojected(model->transform)
								 : model->transform;
}

void
cknn_query_set_vector(CknnQuery *query, const CknnModel *model,
					  const CknnVector *vector)
{
	query->vector = vector;
	if (model->candidates > 0)
	{
		query->unprojected = vector;
		query->vector = cknn_projection_apply(cknn_model_projection(model), vector);
	}
}

void
cknn_query_check(CknnQuery *query, const CknnModel *model, CknnCells *cells)
{
	CknnUnknown unknown;
	Datum *names;
	int count = 0;

	if (model->domains == NULL || cells->count == 0)
		return;
	unknown = cknn_domains_check(model->domains, model->features, cells);
	if (unknown.features == NULL)
		return;
	names = palloc(sizeof(Datum) * cells->count);
	for (int i = -1; (i = bms_next_member(unknown.features, i)) >= 0;)
		names[count++] =
			CStringGetTextDatum(((CknnColumn *) list_nth(model->features, i))->name);
	query->unknown = cknn_make_array(TEXTOID, names, count);
	query->rests_on_unknown = unknown.matters;
}

/* If duplicates with smaller ids have crowded that row out, the last hit goes. */
void
cknn_query_leave_out(CknnQuery *query, const CknnKey *id, int nkept)
{
	CknnNeighbors *neighbors = &query->neighbors;

	for (int i = 0; i < neighbors->count; i++)
		if (cknn_key_compare(id, cknn_row_values(neighbors->hits[i].row), query->id) ==
			0)
		{
			memmove(&neighbors->hits[i], &neighbors->hits[i + 1],
					sizeof(CknnHit) * (--neighbors->count - i));
			break;
		}
	neighbors->count = Min(neighbors->count, nkept);
}

void
cknn_stats_begin(CknnStats *stats)
{
	*stats =
		(CknnStats){.route = "scan", .kernel = cknn_kernel.name, .role = GetUserId()};
	INSTR_TIME_SET_CURRENT(stats->started);
}

void
cknn_stats_end(CknnStats *stats)
{
	instr_time elapsed;

	INSTR_TIME_SET_CURRENT(elapsed);
	INSTR_TIME_SUBTRACT(elapsed, stats->started);
	stats->elapsed_ms = INSTR_TIME_GET_MILLISEC(elapsed);
	cknn_last_stats = *stats;
}

/*
 * scoped.c
 *		Prepared statements that read the rows of one scope.
 *
 * A scope's value can decide which partitions are read, and whether an index pays, so
 * it is usually built into a plan of its own.  But a table may have thousands of small
 * scopes that the statistics do not tell apart, and those share one plan.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/pg_index.h"
#include "catalog/pg_statistic.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "index/range_search.h"
#include "model/rows.h"
#include "search/scoped.h"

typedef struct Rows
{
	CknnPredictor *predictor;
	Datum scope;
	int nbound;			/* conditions in the WHERE clause */
	int nextras;		/* conditions whose columns are selected instead */
	bool takes_vectors; /* from the index */
} Rows;

bool
cknn_scoped_has_own_plan(CknnPredictor *predictor, Datum scope)
{
	return predictor->model->scope != NULL &&
		   (predictor->common_scopes == NULL ||
			cknn_map_find(predictor->common_scopes, scope) != NULL);
}

CknnPlanKey
cknn_scoped_key(CknnPredictor *predictor, const Datum *scope, CknnWriteStatement write,
				int variant)
{
	const CknnField *field = &predictor->scope;
	CknnPlanKey key = {predictor->serial, write, variant};

	if (!cknn_scoped_has_own_plan(predictor, *scope))
		return key;
	key.constant = field->by_value ? (const void *) scope : DatumGetPointer(*scope);
	key.constant_nbytes =
		field->by_value ? sizeof(Datum) : datumGetSize(*scope, false, field->length);
	return key;
}

void
cknn_scoped_restrict(CknnStatement *statement, CknnPredictor *predictor, Datum scope)
{
	Oid type = predictor->scope.type;

	if (predictor->model->scope != NULL)
		cknn_statement_equate(statement, predictor->model->scope,
							  cknn_scoped_has_own_plan(predictor, scope)
								  ? cknn_statement_bind_constant(statement, type, scope)
								  : cknn_statement_bind_later(statement, type));
}

static void
write_rows(CknnStatement *statement, void *arg)
{
	const Rows *rows = arg;
	const CknnModel *model = rows->predictor->model;
	const CknnConditions *conditions = &rows->predictor->conditions;
	List *columns = list_concat(cknn_rows_fields(model),
								cknn_conditions_columns(conditions, rows->nextras));

	cknn_rows_begin(statement, model);
	cknn_rows_select(statement, model,
					 psprintf("%s, %s", cknn_columns_sql(columns),
							  cknn_rows_vector_sql(statement, model)));
	cknn_conditions_restrict(statement, conditions, rows->nbound);
	cknn_scoped_restrict(statement, rows->predictor, rows->scope);
}

static CknnPrepared *
prepare_rows(CknnPredictor *predictor, const Datum *scope, int nbound, int nextras)
{
	CknnPlanKey key = cknn_scoped_key(predictor, scope, write_rows, nbound - nextras);
	Rows *rows = palloc(sizeof(Rows));

	Assert(nbound == 0 || nextras == 0);
	*rows = (Rows){predictor, *scope, nbound, nextras};
	return cknn_prepare(&key, rows);
}

Datum *
cknn_scoped_values(const CknnPredictor *predictor, const CknnQuery *query, int nleading)
{
	Datum *values = palloc(sizeof(Datum) * (nleading + query->operands.count + 1));

	*cknn_conditions_bind(&predictor->conditions, query->operands, values + nleading) =
		query->scope;
	return values;
}

CknnPrepared *
cknn_scoped_prepare_matches(CknnPredictor *predictor, const CknnQuery *query)
{
	return prepare_rows(predictor, &query->scope,
						cknn_conditions_nbound(query->operands), 0);
}

CknnPrepared *
cknn_scoped_prepare_rows(CknnPredictor *predictor, const Datum *scope)
{
	return prepare_rows(predictor, scope, 0, predictor->conditions.nmatched);
}

static void
write_all_rows(CknnStatement *statement, void *arg)
{
	const Rows *rows = arg;
	CknnPredictor *predictor = rows->predictor;
	const CknnModel *model = predictor->model;
	List *columns =
		list_concat(cknn_rows_fields(model),
					cknn_conditions_columns(&predictor->conditions, rows->nextras));

	cknn_rows_begin(statement, model);
	cknn_rows_select(
		statement, model,
		psprintf("%s, %s, %s", cknn_columns_sql(columns),
				 rows->takes_vectors
					 ? cknn_statement_read_by(
						   statement, (CknnRangePlan){predictor->fit_indexes}, true)
					 : cknn_rows_vector_sql(statement, model),
				 model->scope != NULL ? cknn_column_sql(model->scope) : "true"));
	statement->is_serial = rows->takes_vectors;
}

CknnPrepared *
cknn_scoped_prepare_all(CknnPredictor *predictor, int ndims, bool may_use_index)
{
	Rows *rows = palloc(sizeof(Rows));
	CknnPrepared *prepared;

	*rows = (Rows){predictor, .nextras = predictor->conditions.nmatched,
				   .takes_vectors = may_use_index && predictor->has_whole_vectors};
	prepared = cknn_prepare(
		&(CknnPlanKey){predictor->serial, write_all_rows, rows->takes_vectors}, rows);
	if (rows->takes_vectors && prepared->outline.is_direct)
	{
		prepared->read_by = cknn_range_queries_create(0, ndims);
		prepared->vector = cknn_vector_alloc(ndims);
		return prepared;
	}
	rows->takes_vectors = false;
	return cknn_prepare(&(CknnPlanKey){predictor->serial, write_all_rows}, rows);
}

/* Whether knowing a scope's value could let the planner skip a table or use an index */
static bool
is_divided(Relation source)
{
	ListCell *cell;

	foreach(cell, RelationGetIndexList(source))
	{
		HeapTuple index =
			SearchSysCache1(INDEXRELID, ObjectIdGetDatum(lfirst_oid(cell)));
		bool is_partial;

		if (!HeapTupleIsValid(index))
			continue;
		is_partial = !heap_attisnull(index, Anum_pg_index_indpred, NULL);
		ReleaseSysCache(index);
		if (is_partial)
			return true;
	}
	return source->rd_rel->relhassubclass ||
		   !RELKIND_HAS_TABLE_AM(source->rd_rel->relkind);
}

/*
 * Collects the most common values.  Without a histogram, the statistics list every
 * value, so common_scopes stays NULL and every scope gets its own plans.
 */
void
cknn_scoped_read_statistics(CknnPredictor *predictor)
{
	const CknnModel *model = predictor->model;
	Relation source = relation_open(model->source, AccessShareLock);
	HeapTuple statistics =
		is_divided(source)
			? NULL
			: SearchSysCache3(STATRELATTINH, ObjectIdGetDatum(model->source),
							  Int16GetDatum(model->scope->attnum), BoolGetDatum(false));
	AttStatsSlot slot;

	relation_close(source, NoLock);
	if (!HeapTupleIsValid(statistics))
		return;
	if (get_attstatsslot(&slot, statistics, STATISTIC_KIND_HISTOGRAM, InvalidOid, 0))
	{
		free_attstatsslot(&slot);
		predictor->common_scopes = cknn_map_create(
			&predictor->scope, sizeof(CknnMapEntry), CurrentMemoryContext);
		get_attstatsslot(&slot, statistics, STATISTIC_KIND_MCV, InvalidOid,
						 ATTSTATSSLOT_VALUES);
		for (int i = 0; i < slot.nvalues; i++)
			cknn_map_enter(predictor->common_scopes, slot.values[i]);
		free_attstatsslot(&slot);
	}
	ReleaseSysCache(statistics);
}

/*
 * swap.c
 *		Exchanging what two models are.
 *
 * Each view takes the other's definition, which names its fit's table.  An index names
 * that table too, so nothing is copied or built.  The tables and indexes then exchange
 * names, so that each is still called after its model.  The tables' grants stay with
 *the names.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_class.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/relcache.h"

#include "model/stored.h"
#include "pg/catalog.h"
#include "pg/command.h"
#include "pg/compat.h"
#include "pg/names.h"
#include "transform/fit_table.h"

typedef struct Side
{
	Oid relid;
	CknnModel *model;

	/* What is renamed; either may be missing */
	Oid table;
	const CknnSourceIndex *index;
} Side;

static void
reject(const Side *sides, const char *detail, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot swap models \"%s\" and \"%s\"", sides[0].model->name,
				   sides[1].model->name),
			errdetail("%s", detail), hint != NULL ? errhint("%s", hint) : 0);
}

static void
check_sides(const Side *sides)
{
	if (sides[0].relid == sides[1].relid)
		reject(sides, "They are the same model.", NULL);
	if (sides[0].model->task != sides[1].model->task)
		reject(sides, "One classifies, and the other regresses.", NULL);
	if (cknn_relation_owner(sides[0].relid) != cknn_relation_owner(sides[1].relid))
		reject(sides, "They have different owners.",
			   "Give both, and their fits' tables, to one role.");
	if (get_rel_persistence(sides[0].relid) != get_rel_persistence(sides[1].relid))
		reject(sides, "Only one of them is temporary.", NULL);
	for (int i = 0; i < 2; i++)
		if (sides[i].model->format < CKNN_MODEL_FORMAT)
			reject(sides, "An earlier version of cknn made one of them.",
				   psprintf("First run cknn_alter_model(%s, '{}').",
							quote_literal_cstr(cknn_relation_sql(sides[i].relid))));
}

/* A subscriber knows a published table by its name, so that stays. */
static bool
lock_sides(CknnLocker *locker, void *arg)
{
	Side *sides = arg;

	for (Side *side = sides; side < sides + 2; side++)
	{
		CknnModel *model;

		cknn_locker_take(locker, side->relid, AccessExclusiveLock);
		cknn_locker_take(locker, cknn_view_source(side->relid), AccessShareLock);
		model = cknn_view_read(side->relid);
		cknn_fit_require(model);
		*side = (Side){side->relid, model};
		if (cknn_fit_is_owned(model) && !cknn_fit_table_is_published(model->fit.table))
		{
			side->table = model->fit.table;
			cknn_locker_take(locker, side->table, AccessExclusiveLock);
		}
		side->index = cknn_model_find_index(model, model->source);
		if (side->index != NULL && cknn_model_chose_index(model, side->index) &&
			cknn_owns_relation(model->source, GetUserId()))
			cknn_locker_take(locker, side->index->oid, ShareUpdateExclusiveLock);
		else
			side->index = NULL;
	}
	return true;
}

static void
rename_relation(Oid relid, const char *name)
{
	cknn_execute(
		psprintf("ALTER %s %s RENAME TO %s",
				 get_rel_relkind(relid) == RELKIND_RELATION ? "TABLE" : "INDEX",
				 cknn_relation_sql(relid), quote_identifier(name)),
		true);
}

static void
rename_table(Oid relid, const char *name)
{
	Relation table = table_open(relid, NoLock);
	List *indexes = RelationGetIndexList(table);
	ListCell *cell;

	table_close(table, NoLock);
	rename_relation(relid, name);
	foreach(cell, indexes)
		rename_relation(
			lfirst_oid(cell),
			ChooseRelationName(name, NULL, "pkey", get_rel_namespace(relid), true));
}

/* Frees the names for the other side, and moves the table to its new model's schema. */
static void
set_aside(const Side *side, Oid schema)
{
	if (side->index != NULL)
		rename_relation(side->index->oid, psprintf("cknn_%u", side->index->oid));
	if (!OidIsValid(side->table))
		return;
	rename_table(side->table, psprintf("cknn_%u", side->table));
	if (get_rel_namespace(side->table) != schema)
		cknn_execute(psprintf("ALTER TABLE %s SET SCHEMA %s",
							  cknn_relation_sql(side->table),
							  quote_identifier(get_namespace_name(schema))),
					 true);
}

void
cknn_models_swap(Oid a, Oid b)
{
	Side sides[2] = {{Min(a, b)}, {Max(a, b)}};

	cknn_require_update();
	for (int i = 0; i < 2; i++)
	{
		cknn_require_ownership(sides[i].relid);
		cknn_require_creation(get_rel_namespace(sides[i].relid));
	}
	cknn_lock_politely(lock_sides, sides);
	check_sides(sides);

	if (OidIsValid(sides[0].table) && OidIsValid(sides[1].table))
		cknn_fit_tables_swap_grants(sides[0].table, sides[1].table);
	for (int i = 0; i < 2; i++)
	{
		CknnModel *model = sides[i].model;

		model->relid = sides[1 - i].relid;
		model->name = get_rel_name(model->relid);
		cknn_view_write(model, cknn_relation_sql(model->relid));
		set_aside(&sides[i], get_rel_namespace(model->relid));
	}
	for (const Side *side = sides; side < sides + 2; side++)
	{
		if (OidIsValid(side->table))
			rename_table(side->table,
						 cknn_fit_table_choose_name(get_rel_namespace(side->table),
													side->model->name, InvalidOid));
		if (side->index != NULL)
			rename_relation(side->index->oid,
							cknn_model_choose_index(side->model, side->model->source));
	}
}

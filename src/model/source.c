/*
 * source.c
 *		Which relations can be a model's source, and what identifies their rows.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "model/source.h"
#include "pg/layout.h"

void
cknn_source_set(CknnModel *model, Oid relid)
{
	Relation source = relation_open(relid, AccessShareLock);
	char kind = source->rd_rel->relkind;

	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE &&
		kind != RELKIND_FOREIGN_TABLE && kind != RELKIND_VIEW &&
		kind != RELKIND_MATVIEW)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" cannot be the source of a model",
					   RelationGetRelationName(source)),
				errdetail_relkind_not_supported(kind));
	if (relid == model->relid)
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("model \"%s\" cannot be its own source", model->name));

	model->source = relid;
	model->shard = cknn_shard_list_key(relid);
	relation_close(source, NoLock);
}

CknnColumn *
cknn_source_find_column(const CknnModel *model, const char *name)
{
	ListCell *cell;

	foreach(cell, model->aliases)
		if (strcmp(((CknnAlias *) lfirst(cell))->name, name) == 0)
			return ((CknnAlias *) lfirst(cell))->column;
	return model->aliases == NIL ? cknn_column_named(model->source, name) : NULL;
}

CknnColumn *
cknn_source_require_column(const CknnModel *model, const char *name, const char *option)
{
	CknnColumn *column = cknn_source_find_column(model, name);

	return column != NULL ? column : cknn_require_column(model->source, name, option);
}

bool
cknn_source_is_readable(const CknnModel *model)
{
	Relation source = relation_open(model->source, NoLock);
	bool is_scannable = RelationIsScannable(source);

	relation_close(source, NoLock);
	return is_scannable;
}

List *
cknn_source_natural_id(Oid relid)
{
	List *key = cknn_primary_key(relid);

	if (key != NIL || !cknn_has_unique_ctid(relid))
		return key;
	return list_make1(cknn_column(relid, SelfItemPointerAttributeNumber));
}

List *
cknn_source_choose_id(Oid relid, const char *option)
{
	List *id;

	if (option != NULL)
		return cknn_parse_columns(relid, option, "id");
	id = cknn_source_natural_id(relid);
	if (id == NIL)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("\"%s\" has no primary key", get_rel_name(relid)),
			errhint("Name a column that is unique and not NULL with the option id."));
	if (((CknnColumn *) linitial(id))->attnum == SelfItemPointerAttributeNumber)
		ereport(NOTICE,
				errmsg("\"%s\" has no primary key, so its rows are identified by ctid",
					   get_rel_name(relid)),
				errdetail("Ids and ties hold only until rows move."),
				errhint("Add a primary key, or pass the option id."));
	return id;
}

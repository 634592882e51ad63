/*
 * fdw.c
 *		Tables whose rows are on other servers.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "commands/extension.h"
#include "foreign/foreign.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/varlena.h"

#include "shard/fdw.h"

CknnColumn *
cknn_list_partition_key(Relation rel)
{
	PartitionKey key = RelationGetPartitionKey(rel);

	if (key == NULL || key->strategy != PARTITION_STRATEGY_LIST ||
		key->partattrs[0] == InvalidAttrNumber)
		return NULL;
	return cknn_column(RelationGetRelid(rel), key->partattrs[0]);
}

bool
cknn_has_foreign_rows(Oid relid)
{
	ListCell *cell;

	foreach(cell, find_all_inheritors(relid, NoLock, NULL))
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE)
			return true;
	return false;
}

bool
cknn_server_knows_type(Oid server, Oid type, char **extension)
{
	ListCell *option;
	ListCell *name;

	*extension = get_extension_name(getExtensionOfObject(TypeRelationId, type));
	foreach(option, GetForeignServer(server)->options)
	{
		List *names = NIL;

		if (*extension != NULL &&
			strcmp(lfirst_node(DefElem, option)->defname, "extensions") == 0)
			SplitIdentifierString(pstrdup(defGetString(lfirst(option))), ',', &names);
		foreach(name, names)
			if (strcmp(lfirst(name), *extension) == 0)
				return true;
	}
	return type < FirstGenbkiObjectId;
}

/*
 * fdw.h
 *		Tables whose rows are on other servers.
 */
#ifndef CKNN_FDW_H
#define CKNN_FDW_H

#include "pg/names.h"

/* NULL unless the relation is partitioned by LIST on a plain column */
extern CknnColumn *cknn_list_partition_key(Relation rel);

/* Whether the relation, or any of its partitions, is a foreign table */
extern bool cknn_has_foreign_rows(Oid relid);

/*
 * Whether postgres_fdw will send expressions of this type to the server.  Sets
 * *extension to the name of the type's extension, or to NULL.
 */
extern bool cknn_server_knows_type(Oid server, Oid type, char **extension);

#endif

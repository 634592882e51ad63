/*
 * citus.h
 *		Tables that Citus keeps on other servers.
 */
#ifndef CKNN_CITUS_H
#define CKNN_CITUS_H

#include "nodes/parsenodes.h"

#include "pg/columns.h"

extern bool cknn_citus_is_installed(void);

/* 0 unless Citus manages the table.  A reference table has one. */
extern int cknn_citus_nshards(Oid relid);

/* NULL unless Citus distributes the table by a column */
extern CknnColumn *cknn_citus_distribution_column(Oid relid);

/* Whether the rewritten query reads a table that Citus manages */
extern bool cknn_citus_is_read_by(const Query *query);

/* Whether Citus has copied the view to its workers, as it does when it makes shards */
extern bool cknn_citus_has_copied(Oid view);

/*
 * Citus sends values as text, which its workers read under their own settings.  This is
 * cknn_guc_print_exactly(), but sets nothing unless Citus is installed.
 */
extern int cknn_citus_print_exactly(void);

#endif

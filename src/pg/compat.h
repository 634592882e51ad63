/*
 * compat.h
 *		Differences between PostgreSQL versions.  Code is written for the newest.
 */
#ifndef CKNN_COMPAT_H
#define CKNN_COMPAT_H

#if PG_VERSION_NUM < 150001
#error "cknn needs PostgreSQL 15.1 or later"
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#define cknn_relation_locator(relation) ((relation)->rd_locator)
#define cknn_tuplesort_getdatum(sort, value, isnull)                                   \
	tuplesort_getdatum(sort, true, true, value, isnull, NULL)
#define cknn_function_aclcheck(oid, role, mode)                                        \
	object_aclcheck(ProcedureRelationId, oid, role, mode)
#define cknn_schema_aclcheck(oid, role, mode)                                          \
	object_aclcheck(NamespaceRelationId, oid, role, mode)
#define cknn_type_aclcheck(oid, role, mode)                                            \
	object_aclcheck(TypeRelationId, oid, role, mode)
#define cknn_owns_relation(oid, role) object_ownercheck(RelationRelationId, oid, role)
#else
#define cknn_relation_locator(relation) ((relation)->rd_node)
#define cknn_tuplesort_getdatum(sort, value, isnull)                                   \
	tuplesort_getdatum(sort, true, value, isnull, NULL)
#define cknn_schema_aclcheck(oid, role, mode) pg_namespace_aclcheck(oid, role, mode)
#define cknn_type_aclcheck(oid, role, mode) pg_type_aclcheck(oid, role, mode)
#define cknn_owns_relation(oid, role) pg_class_ownercheck(oid, role)
#define cknn_function_aclcheck(oid, role, mode) pg_proc_aclcheck(oid, role, mode)
#endif

#if PG_VERSION_NUM >= 170000
#define cknn_is_autovacuum_worker() AmAutoVacuumWorkerProcess()
#define cknn_snapshots_can_expire() false
#define TestForOldSnapshot(snapshot, relation, page) ((void) 0)
#define cknn_json_lexer(string, encoding)                                              \
	makeJsonLexContextCstringLen(NULL, string, strlen(string), encoding, false)
#else
#define cknn_json_lexer(string, encoding)                                              \
	makeJsonLexContextCstringLen(string, strlen(string), encoding, false)
#define cknn_is_autovacuum_worker() IsAutoVacuumWorkerProcess()
#define cknn_snapshots_can_expire() (old_snapshot_threshold >= 0)
#endif

#if PG_VERSION_NUM < 170000
#define RestrictSearchPath() ((void) 0)
#endif

#if PG_VERSION_NUM >= 180000
#define cknn_vacuum_delay_point() vacuum_delay_point(false)
#define cknn_index_beginscan(table, index, snapshot, nkeys, norderbys)                 \
	index_beginscan(table, index, snapshot, NULL, nkeys, norderbys)
#define cknn_init_toast_snapshot(snapshot) (*(snapshot) = *get_toast_snapshot())
#define cknn_disable_path(path) ((path)->disabled_nodes = 2)
#define cknn_count_index_search(desc)                                                  \
	((desc)->instrument ? (void) (desc)->instrument->nsearches++ : (void) 0)
#define cknn_executor_run(desc) ExecutorRun(desc, ForwardScanDirection, 0)
#define CKNN_EXECUTOR_RUN_PARAMETERS                                                   \
	QueryDesc *desc, ScanDirection direction, uint64 count
#define CKNN_EXECUTOR_RUN_ARGUMENTS desc, direction, count
#else
#define cknn_vacuum_delay_point() vacuum_delay_point()
#define cknn_index_beginscan index_beginscan
#define cknn_init_toast_snapshot(snapshot) init_toast_snapshot(snapshot)
#define cknn_disable_path(path) ((void) 0)
#define cknn_count_index_search(desc) ((void) 0)
#define CKNN_EXECUTOR_RUN_PARAMETERS                                                   \
	QueryDesc *desc, ScanDirection direction, uint64 count, bool once
#define CKNN_EXECUTOR_RUN_ARGUMENTS desc, direction, count, once
#define cknn_executor_run(desc) ExecutorRun(desc, ForwardScanDirection, 0, true)
#endif

#endif

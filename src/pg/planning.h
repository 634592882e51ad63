/*
 * planning.h
 *		Steering the planner, and deciding on parallel workers.
 */
#ifndef CKNN_PLANNING_H
#define CKNN_PLANNING_H

#include "pg/outline.h"
#include "pg/statement.h"

/* Calls plan, which should run the planner, under the settings that we need. */
extern void cknn_planning_steer(const CknnStatement *statement, bool in_parallel,
								void (*plan)(void *arg), void *arg);

/* The statement that cknn_planning_steer() is planning, if it has this text */
extern const CknnStatement *cknn_planning_statement(const char *text);

extern int cknn_planning_most_workers(void);

/*
 * How many workers to ask for, given the serial plan and the work for each row that the
 * planner cannot see
 */
extern int cknn_planning_nworkers(const CknnOutline *serial, double row_ns);

/* How long work that would take one process serial_ns takes with so many workers */
extern double cknn_planning_shared_ns(double serial_ns, int nworkers);

#endif

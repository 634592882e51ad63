/*
 * offered.h
 *		The search aggregate, in a form that Citus can run on its workers.
 */
#ifndef CKNN_OFFERED_H
#define CKNN_OFFERED_H

#include "nodes/primnodes.h"

/* The call of cknn_offer_row() that is the aggregate's last argument, or NULL */
extern const FuncExpr *cknn_offering_call(const Aggref *aggregate);

#endif

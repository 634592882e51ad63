/*
 * outer_query.h
 *		Keeping a user's query out of parallel mode if a model cannot be read in it.
 */
#ifndef CKNN_OUTER_QUERY_H
#define CKNN_OUTER_QUERY_H

extern void cknn_outer_query_init(void);

#endif

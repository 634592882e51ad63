/*
 * assertion.h
 *		Assert(), for the folders that do not include postgres.h.
 */
#ifndef CKNN_ASSERTION_H
#define CKNN_ASSERTION_H

/*
 * This says whether the server has assertions.  A cross build of the unit tests lacks
 * it.
 */
#if !defined(PG_VERSION_NUM) && __has_include("pg_config.h")
#include "pg_config.h"
#endif

#ifdef USE_ASSERT_CHECKING
#include <assert.h>
#define CKNN_ASSERT(condition) assert(condition)
#else
#define CKNN_ASSERT(condition) ((void) 0)
#endif

#endif

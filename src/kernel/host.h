/*
 * host.h
 *		What the folders that include no PostgreSQL headers need from their program.
 *
 * The extension supplies these from the server, and the unit tests from libc.  Any of
 * them may fail by not returning, so that code holds nothing but memory, and leaves it
 * to the host to free an object as a whole.
 */
#ifndef CKNN_HOST_H
#define CKNN_HOST_H

#include <string.h>

/* For USE_ASSERT_CHECKING.  A cross build of the unit tests has no such file. */
#if !defined(PG_VERSION_NUM) && __has_include("pg_config.h")
#include "pg_config.h"
#endif

#ifdef USE_ASSERT_CHECKING
#include <assert.h>
#define CKNN_ASSERT(condition) assert(condition)
#else
#define CKNN_ASSERT(condition) ((void) 0)
#endif

/* Returns uninitialized memory for count items, aligned to a cache line. */
extern void *cknn_host_alloc(size_t count, size_t item_nbytes);

/*
 * The same for memory that can grow, and that is aligned only for a double.  old may be
 * NULL.  Otherwise the memory lasts as long as old would have.
 */
extern void *cknn_host_resize(void *old, size_t count, size_t item_nbytes);

/* Calls action, and then frees whatever it allocated. */
extern void cknn_host_with_scratch(void (*action)(void *arg), void *arg);

/* qsort_r(), but safe if compare does not return */
extern void cknn_host_sort(void *items, size_t count, size_t item_nbytes,
						   int (*compare)(const void *a, const void *b, void *arg),
						   void *arg);

/* Called often enough that a canceled query stops promptly. */
extern void cknn_host_check_interrupts(void);

/* Any call into OpenBLAS may end in one of these. */
extern void cknn_host_out_of_memory(size_t nbytes) __attribute__((noreturn));
extern void cknn_host_cannot_load(const char *reason) __attribute__((noreturn));

#define CKNN_ALLOC(type, count) ((type *) cknn_host_alloc((count), sizeof(type)))
#define CKNN_ALLOC_ZERO(type, count)                                                   \
	((type *) memset(CKNN_ALLOC(type, count), 0, (count) * sizeof(type)))

#define CKNN_CACHE_LINE 64

#define CKNN_MIN(a, b) ((a) < (b) ? (a) : (b))
#define CKNN_MAX(a, b) ((a) > (b) ? (a) : (b))
#define CKNN_DIVIDE_UP(n, step) (((n) + (step) -1) / (step))
#define CKNN_ROUND_UP(n, step) (CKNN_DIVIDE_UP(n, step) * (step))

/* For sorting numbers that are not NaN */
static inline int
cknn_compare_doubles(const void *left, const void *right, void *arg)
{
	double a = *(const double *) left;
	double b = *(const double *) right;

	return (a > b) - (a < b);
}

#endif

/*
 * neighbor.c
 *		Another user of OpenBLAS in the backend, as NumPy would be.
 */
#include "postgres.h"

#include <dlfcn.h>

#include "fmgr.h"
#include "utils/builtins.h"

PG_MODULE_MAGIC;

/* Loads the system's default OpenBLAS, and returns its number of threads. */
PG_FUNCTION_INFO_V1(neighbor_threads);
Datum
neighbor_threads(PG_FUNCTION_ARGS)
{
	void *library = dlopen("libopenblas.so.0", RTLD_NOW | RTLD_GLOBAL);

	if (library == NULL)
		elog(ERROR, "%s", dlerror());
	PG_RETURN_INT32(((int (*)(void)) dlsym(library, "openblas_get_num_threads"))());
}

PG_FUNCTION_INFO_V1(neighbor_getenv);
Datum
neighbor_getenv(PG_FUNCTION_ARGS)
{
	const char *value = getenv(text_to_cstring(PG_GETARG_TEXT_PP(0)));

	if (value == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(value));
}

/*
 * openblas.c
 *		Loads a private copy of OpenBLAS that keeps to one thread.
 *
 * A threaded OpenBLAS starts its threads in a constructor, as many as the environment
 * says.  A library's constructors run before those of whatever links to it, so cknn.so
 * does not link to it.  It loads cknn-openblas.so, under an environment of our making.
 *
 * dlmopen() gives that module its own copies of OpenBLAS and of libc.  Another user of
 * OpenBLAS in the process, such as NumPy in PL/Python, shares no state with ours,
 * whichever comes first.
 */
#include "kernel/openblas.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernel/kernel.h"

#define MODULE_NAME "cknn-openblas.so"
#define MAX_VARIABLES 32

/* More than OpenBLAS and the libraries that it needs take to map */
#define LIBRARIES_NBYTES ((size_t) 128 << 20)

static CknnOpenblas *module;

/* The module is installed beside the file that holds this code. */
static void *
open_module(void)
{
	/* The module's libc keeps a pointer to these. */
	static char *variables[MAX_VARIABLES + 1] = {"OPENBLAS_NUM_THREADS=1",
												 "OMP_NUM_THREADS=1"};
	char **environment = environ;
	int count = 2;
	char path[PATH_MAX];
	Dl_info self;
	const char *slash;
	void *handle;

	if (dladdr(&module, &self) == 0 || (slash = strrchr(self.dli_fname, '/')) == NULL)
		cknn_host_cannot_load("The folder of " MODULE_NAME " is unknown.");
	snprintf(path, sizeof(path), "%.*s/" MODULE_NAME, (int) (slash - self.dli_fname),
			 self.dli_fname);

	/*
	 * OpenBLAS's own variables are passed on, after ours, because getenv() takes the
	 * first match.  OpenMP's are not: they could bind the backend to a CPU.
	 */
	for (char **entry = environ; entry && *entry && count < MAX_VARIABLES; entry++)
		if (strncmp(*entry, "OPENBLAS_", strlen("OPENBLAS_")) == 0)
			variables[count++] = *entry;
	variables[count] = NULL;

	environ = variables;
#ifdef LM_ID_NEWLM
	handle = dlmopen(LM_ID_NEWLM, path, RTLD_LAZY);
#else
	/* Without namespaces, only a static OpenBLAS is private. */
	handle = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
#endif
	environ = environment;
	return handle;
}

void
cknn_blas_load(void)
{
	void *volatile room;
	void *handle;

	if (module != NULL)
		return;

	/*
	 * A library's constructor may exit the process if it cannot allocate, as
	 * libgfortran's does.  The dynamic linker also gives no error code.  So look for
	 * room first.
	 */
	room = malloc(LIBRARIES_NBYTES);
	if (room == NULL)
		cknn_host_out_of_memory(LIBRARIES_NBYTES);
	free(room);

	handle = open_module();
	module = handle ? dlsym(handle, "cknn_openblas_module") : NULL;
	if (module == NULL)
	{
		char reason[PATH_MAX];

		/* Reporting may call the dynamic linker, which would free its message. */
		snprintf(reason, sizeof(reason), "%s", dlerror());
		cknn_host_cannot_load(reason);
	}
	module->out_of_memory = cknn_host_out_of_memory;
}

const CknnOpenblas *
cknn_openblas(void)
{
	cknn_blas_load();
	return module;
}

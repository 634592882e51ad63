/*
 * module.c
 *		cknn-openblas.so, the only file that is linked with OpenBLAS.
 *
 * ../openblas.c loads it first in a namespace of its own.  So a function defined here
 * replaces the one of that name for our OpenBLAS, shared or static, and for nothing
 * else in the process.
 */
#include "kernel/openblas.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

#define REPLACES(name) __asm__(#name) __attribute__((visibility("protected")))

/* OpenBLAS's buffers are larger than this, and its other requests at load smaller. */
#define MIN_BUFFER_NBYTES (1 << 20)

#define MAX_KEYS 64

#ifdef OPENBLAS_USE64BITINT
#error "cknn needs an OpenBLAS with 32-bit integers"
#endif

/* OpenBLAS installs no header for this. */
extern void blas_memory_free(void *buffer);

extern __attribute__((visibility("default"))) CknnOpenblas cknn_openblas_module;

CknnOpenblas cknn_openblas_module = {
	.saxpy = cblas_saxpy,
	.sdot = cblas_sdot,
	.sgemm = cblas_sgemm,
	.srot = cblas_srot,
	.sswap = cblas_sswap,
	.ssymv = cblas_ssymv,
	.ssyr2 = cblas_ssyr2,
	.strmm = cblas_strmm,
	.strsm = cblas_strsm,
	.sgeqrf = sgeqrf_,
	.slarfg = slarfg_,
	.sorgqr = sorgqr_,
	.sormqr = sormqr_,
	.spotrf = spotrf_,
};

/*
 * OpenBLAS has no way to report that it is out of memory.  For its work buffer (128 MB
 * on x86-64) it tries mmap() and malloc() in turn for ever, in driver/others/memory.c,
 * and its sgemm for small matrices uses malloc()'s result unchecked.  So we supply its
 * malloc(), whose memory can be passed to libc's free().
 */
extern void *cknn_openblas_malloc(size_t nbytes) REPLACES(malloc);

void *
cknn_openblas_malloc(size_t nbytes)
{
	void *block = NULL;

	if (posix_memalign(&block, _Alignof(max_align_t), nbytes) == 0)
		return block;

	if (cknn_openblas_module.out_of_memory != NULL)
	{
		/*
		 * OpenBLAS holds no lock here, but may have claimed a slot in its table of
		 * buffers.  That slot's address is still NULL.  Release it, or repeated
		 * failures would fill the table.  The USE_TLS build claims a slot only
		 * afterwards, and cannot take NULL.
		 */
		if (strstr(openblas_get_config(), "USE_TLS") == NULL)
			blas_memory_free(NULL);
		cknn_openblas_module.out_of_memory(nbytes);
	}

#ifdef __GLIBC__
	/*
	 * This is a constructor, and an error must not jump out of the dynamic linker.  The
	 * OpenMP build reserves a buffer there for its parallel regions, which never run
	 * here.  A token block ends its loop.  Only its fork handler would put that block
	 * to other use, and the server's libc does not run the handlers of this one.
	 */
	if (nbytes >= MIN_BUFFER_NBYTES)
		return calloc(1, 1);
#endif
	return NULL;
}

/*
 * The OpenMP build asks its runtime how many threads to use.  Answering here also keeps
 * the runtime from starting up: LLVM's aborts if a process starts two copies of it.
 */
#define ANSWER(name, answer)                                                           \
	extern int cknn_##name(void) REPLACES(name);                                       \
	int cknn_##name(void)                                                              \
	{                                                                                  \
		return answer;                                                                 \
	}

ANSWER(omp_get_max_threads, 1)
ANSWER(omp_get_num_places, 0)
ANSWER(omp_in_parallel, 0)

/*
 * Each copy of glibc numbers its keys from 0, but both keep the values in the thread's
 * one array.  So the namespace's would overwrite the server's, such as OpenSSL's.  With
 * one thread, a plain array will do.
 */
static const void *key_values[MAX_KEYS];

extern int cknn_openblas_new_key(pthread_key_t *key) REPLACES(pthread_key_create);
extern const void *cknn_openblas_get(pthread_key_t key) REPLACES(pthread_getspecific);
extern int cknn_openblas_set(pthread_key_t key, const void *value)
	REPLACES(pthread_setspecific);

int
cknn_openblas_new_key(pthread_key_t *key)
{
	static pthread_key_t nkeys;

	if (nkeys == MAX_KEYS)
		return EAGAIN;
	*key = nkeys++;
	return 0;
}

const void *
cknn_openblas_get(pthread_key_t key)
{
	return key_values[key];
}

int
cknn_openblas_set(pthread_key_t key, const void *value)
{
	key_values[key] = value;
	return 0;
}

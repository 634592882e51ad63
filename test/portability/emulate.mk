# Read after the Makefile.  Runs the unit tests under EMULATOR.

.PHONY: emulate
emulate: test/unit/run
	$(EMULATOR) test/unit/run --reduced

# These include no PostgreSQL headers, so any compiler can build them.
ifdef SYSROOT
libdir_aarch64 = $(SYSROOT)/usr/lib/aarch64-linux-gnu
override CFLAGS := $(filter-out -m% -fcf-protection%,$(CFLAGS))
override CPPFLAGS = -D_GNU_SOURCE -Isrc -I$(SYSROOT)/usr/include \
	-I$(SYSROOT)/usr/include/aarch64-linux-gnu/openblas-serial
OPENBLAS_LIBS = $(libdir_aarch64)/openblas-serial/libopenblas.a \
	$(libdir_aarch64)/libgfortran.so.5 -Wl,-rpath,$(libdir_aarch64)
SHLIB_LINK += -L$(libdir_aarch64) -Wl,-rpath,$(libdir_aarch64)
endif

# Only a failed allocation inside OpenBLAS would call the two missing functions.
ifdef REFERENCE_BLAS
libdir_x86_64 = /usr/lib/x86_64-linux-gnu
OPENBLAS_LIBS = $(libdir_x86_64)/lapack/liblapack.so $(libdir_x86_64)/blas/libblas.so \
	-Wl,-rpath,$(libdir_x86_64)/lapack:$(libdir_x86_64)/blas \
	-Wl,--defsym=blas_memory_free=0,--defsym=openblas_get_config=0
endif

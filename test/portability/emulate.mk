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
OPENBLAS_LIBS = $(libdir_aarch64)/openblas-serial/libopenblas.a -l:libgfortran.so.5 \
	-L$(libdir_aarch64) -Wl,-rpath,$(libdir_aarch64)
endif

# Only a failed allocation inside OpenBLAS would call blas_memory_free().
ifdef REFERENCE_BLAS
libdir_x86_64 = /usr/lib/x86_64-linux-gnu
OPENBLAS_LIBS = $(libdir_x86_64)/lapack/liblapack.a $(libdir_x86_64)/blas/libblas.a \
	-l:libgfortran.so.5 -Wl,--defsym=blas_memory_free=cknn_host_out_of_memory
endif

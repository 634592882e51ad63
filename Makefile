# make, make install and make installcheck are the usual PGXS targets.  The tasks
# other than check install what they need first, so they must work before PGXS is there.

TASKS = check test test-all fuzz soak demo psql bench paper accuracy lint dist deb
here := $(dir $(firstword $(MAKEFILE_LIST)))

ifneq ($(filter $(TASKS),$(MAKECMDGOALS)),)

.PHONY: $(TASKS)
$(TASKS):
	@$(here)tools/$@

else

# Paths matching a pattern, relative to this file, so that VPATH builds work.
files = $(sort $(patsubst $(here)%,%,$(wildcard $(addprefix $(here),$(1)))))

EXTENSION = cknn
MODULE_big = cknn
DATA = $(call files,sql/extension/*.sql)
OBJS = $(patsubst %.c,%.o,$(call files,src/*.c src/*/*.c))
REGRESS = $(basename $(notdir $(call files,sql/*.sql)))
REGRESS_OPTS = --inputdir=$(here) --load-extension=cknn --encoding=UTF8 --no-locale

# Only this module is linked with OpenBLAS.  src/kernel/openblas.c says why, and
# docs/install.md describes the variables.
OPENBLAS_MODULE = cknn-openblas.so
OPENBLAS_OBJ = src/kernel/openblas/module.o
OPENBLAS_PC ?= openblas
OPENBLAS_LINK ?= $(if $(wildcard $(openblas_libdir)/libopenblas.so),shared,static)
OPENBLAS_CPPFLAGS ?= $(shell pkg-config --cflags $(OPENBLAS_PC))
OPENBLAS_LIBS ?= $(or $(openblas_$(OPENBLAS_LINK)),$(error OPENBLAS_LINK must be shared or static))

openblas_libdir = $(or $(shell pkg-config --variable=libdir $(OPENBLAS_PC)), \
	$(error pkg-config cannot find $(OPENBLAS_PC): install OpenBLAS, or set OPENBLAS_PC))
openblas_shared = $(shell pkg-config --libs $(OPENBLAS_PC)) -Wl,-rpath,$(openblas_libdir)
# pkg-config's -lgfortran would need a Fortran compiler to be installed.
openblas_static = $(openblas_libdir)/libopenblas.a -Wl,--as-needed $(wildcard $(foreach runtime, \
	libgfortran.so.5 libgomp.so.1,$(shell $(CC) -print-file-name=$(runtime)))) -lpthread

PG_CPPFLAGS = -I$(here)src $(OPENBLAS_CPPFLAGS)
# Fusing a multiply with an add would make results depend on the CPU.
PG_CFLAGS = -ffp-contract=off -fno-math-errno -MMD -MP
SHLIB_LINK = -ldl -lm

UNIT_OBJS = $(patsubst %.c,%.o,$(call files,test/unit/*.c))
DEPENDS = $(OBJS:.o=.d) $(UNIT_OBJS:.o=.d) $(OPENBLAS_OBJ:.o=.d)
EXTRA_CLEAN = $(DEPENDS) $(UNIT_OBJS) test/unit/run \
	$(OPENBLAS_OBJ) $(OPENBLAS_MODULE) test/unit/$(OPENBLAS_MODULE)

# JIT inlining has nothing to gain here, and would compile our arithmetic anew.
override with_llvm = no

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

# These include no PostgreSQL headers, and their plain loops should vectorize.
PURE_OBJS = $(filter src/kernel/% src/stats/% src/learn/% src/knn/% src/quantize/%,$(OBJS))
$(PURE_OBJS): OPTIMIZE = -O3 -fno-semantic-interposition

%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE.c) $(OPTIMIZE) -o $@ $<

# The server's folders may hold another OpenBLAS, so they come last.  Without -z defs,
# one that lacks LAPACK would link.
$(OPENBLAS_MODULE) test/unit/$(OPENBLAS_MODULE): $(OPENBLAS_OBJ)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -shared -o $@ $< $(OPENBLAS_LIBS) -lm $(LDFLAGS) -Wl,-z,defs

all: $(OPENBLAS_MODULE)
install: install-openblas
uninstall: uninstall-openblas

.PHONY: install-openblas uninstall-openblas
install-openblas: $(OPENBLAS_MODULE) installdirs
	$(INSTALL_SHLIB) $< '$(DESTDIR)$(pkglibdir)/'

uninstall-openblas:
	rm -f '$(DESTDIR)$(pkglibdir)/$(OPENBLAS_MODULE)'

test/unit/run: $(UNIT_OBJS) $(PURE_OBJS) | test/unit/$(OPENBLAS_MODULE)
	$(CC) $(CFLAGS) -o $@ $^ $(SHLIB_LINK) -lcmocka

.PHONY: unit
unit: test/unit/run
	test/unit/run

-include $(DEPENDS)

endif

# make, make install and make installcheck are the usual PGXS targets.  The tasks
# install what they need first, so they must work before PGXS is there.

TASKS = test test-all fuzz soak demo psql bench paper accuracy lint dist deb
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

# OpenBLAS is linked statically, in its serial build, with its symbols hidden.  A
# shared one would resolve to the system's default, which starts threads on load.
OPENBLAS_PC ?= $(firstword $(wildcard \
	/usr/lib/$(shell $(CC) -print-multiarch)/openblas-serial/pkgconfig/openblas.pc) openblas)
OPENBLAS_CPPFLAGS ?= $(shell pkg-config --cflags $(OPENBLAS_PC))
OPENBLAS_LIBS ?= $(shell pkg-config --variable=libdir $(OPENBLAS_PC))/libopenblas.a \
	-l:libgfortran.so.5

PG_CPPFLAGS = -I$(here)src $(OPENBLAS_CPPFLAGS)
# Fusing a multiply with an add would make results depend on the CPU.
PG_CFLAGS = -ffp-contract=off -fno-math-errno -MMD -MP
SHLIB_LINK = $(OPENBLAS_LIBS) -Wl,--exclude-libs,ALL -lm

UNIT_OBJS = $(patsubst %.c,%.o,$(call files,test/unit/*.c))
DEPENDS = $(OBJS:.o=.d) $(UNIT_OBJS:.o=.d)
EXTRA_CLEAN = $(DEPENDS) $(UNIT_OBJS) test/unit/run

# JIT inlining has nothing to gain here, and would compile our arithmetic anew.
override with_llvm = no

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

# These include no PostgreSQL headers, and their plain loops should vectorize.
PURE_OBJS = $(filter src/kernel/% src/core/%,$(OBJS))
$(PURE_OBJS): OPTIMIZE = -O3 -fno-semantic-interposition

%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE.c) $(OPTIMIZE) -o $@ $<

test/unit/run: $(UNIT_OBJS) $(PURE_OBJS)
	$(CC) $(CFLAGS) -o $@ $^ $(SHLIB_LINK) -lcmocka

.PHONY: unit
unit: test/unit/run
	test/unit/run

-include $(DEPENDS)

endif

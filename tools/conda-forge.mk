# Read after the Makefile, so that the system's gcc can build for conda-forge's
# PostgreSQL.  Other servers are unaffected.

# gcc knows this warning only from version 14.
override CFLAGS := $(filter-out -Wmissing-variable-declarations,$(CFLAGS))
override CPPFLAGS += -idirafter tools/include

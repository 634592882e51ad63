# Read after the Makefile.  Builds with ASan, UBSan and assertions, and links in the
# test-only code: the redzones, and the fuzzer's entry points.

# PostgreSQL's -fwrapv would hide signed overflow.
override CFLAGS += -O1 -g1 -fno-wrapv -fno-omit-frame-pointer -fno-sanitize-recover=all \
	-fsanitize=address,undefined,float-cast-overflow
$(PURE_OBJS): OPTIMIZE = -O2

# In the module's namespace, the sanitizers' runtime would be loaded a second time.
$(OPENBLAS_OBJ) $(OPENBLAS_MODULE) test/unit/$(OPENBLAS_MODULE): \
	override CFLAGS += -fno-sanitize=all

# Every server exports the function that a failed Assert() calls.  This symbol changes
# the layout only of the allocators' own structs, whose fields cknn does not touch.
override CPPFLAGS += -DUSE_ASSERT_CHECKING

TEST_OBJS = test/sanitize/redzones.o test/fuzz/entries.o
WRAPPED = palloc palloc0 palloc_extended MemoryContextAlloc MemoryContextAllocZero \
	repalloc repalloc_huge pnstrdup text_to_cstring pg_detoast_datum_copy

OBJS += $(TEST_OBJS)
$(shlib): $(TEST_OBJS)
$(shlib): SHLIB_LINK += $(WRAPPED:%=-Wl,--wrap=%)

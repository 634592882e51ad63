# Read after the Makefile.  Checks the order of src/ that docs/architecture.md gives.

FOLDERS = kernel stats learn knn quantize pg type transform index model search fit evaluate \
	shard api

# The first command prints each include of a later folder, other than the shards' interface.
# The second lists which object uses which, and tsort fails if they form a circle.
.PHONY: layers
layers: $(OBJS)
	later='$(FOLDERS) '; for folder in $(FOLDERS); do later=$${later#* }; \
		for other in $$later; do grep -r --include='*.[ch]' "^#include \"$$other/" src/$$folder; done; \
	done | { ! grep -v '"shard/shard.h"'; }
	nm -A $(OBJS) | awk -F '[: ]+' '$$2 == "U" { uses[$$1, $$3] } $$3 ~ /^[TDBR]$$/ { owner[$$4] = $$1 } \
		END { for (use in uses) { split(use, u, SUBSEP); if (u[2] in owner) print u[1], owner[u[2]] } }' | \
		tsort >/dev/null

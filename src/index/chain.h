/*
 * chain.h
 *		Linked lists of pages.
 */
#ifndef CKNN_CHAIN_H
#define CKNN_CHAIN_H

#include "index/page.h"

/* Writes a chain of at least one page, and returns its first block. */
extern BlockNumber cknn_chain_write(const CknnPages *pages, CknnPageKind kind,
									const void *items, Size count);

/*
 * Copies the page at *block, and moves that on to the next.  Returns false at the
 * chain's end, or if the generation is outdated.
 */
extern bool cknn_chain_read(CknnPages *pages, CknnPageKind kind, BlockNumber *block,
							PGAlignedBlock *copy);

/* The rest need a generation that cannot be replaced meanwhile. */

/* Puts items at the ends of pages that have room, or on new ones. */
extern void cknn_chain_add(CknnPages *pages, CknnPageKind kind, BlockNumber first,
						   const void *items, int count);

/* Moves a chain's hint, unless from is given and the hint is no longer that. */
extern void cknn_chain_set_hint(CknnPages *pages, CknnPageKind kind, BlockNumber first,
								const BlockNumber *from, BlockNumber to);

/* Makes insertions that begin later pass over the room in all pages but the tail. */
extern void cknn_chain_hint_at_tail(CknnPages *pages, CknnPageKind kind,
									BlockNumber first);

#endif

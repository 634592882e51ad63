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
 * Copies the page at *block, and advances *block to the next page.  Returns false at
 * the chain's end, or if the generation is outdated.
 */
extern bool cknn_chain_read(CknnPages *pages, CknnPageKind kind, BlockNumber *block,
							PGAlignedBlock *copy);

/* For the functions below, the caller must keep the generation from being replaced. */

/* Puts items at the ends of pages that have room, or on new ones. */
extern void cknn_chain_add(CknnPages *pages, CknnPageKind kind, BlockNumber first,
						   const void *items, int count);

/*
 * Sets a chain's first_with_room hint.  If from is not NULL, it does so only if the
 * hint still equals *from.
 */
extern void cknn_chain_set_hint(CknnPages *pages, CknnPageKind kind, BlockNumber first,
								const BlockNumber *from, BlockNumber to);

/* Points the hint at the tail, so later insertions ignore room in earlier pages. */
extern void cknn_chain_hint_at_tail(CknnPages *pages, CknnPageKind kind,
									BlockNumber first);

#endif

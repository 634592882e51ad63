/*
 * chain.c
 *		Linked lists of pages.
 */
#include "postgres.h"

#include "access/generic_xlog.h"
#include "miscadmin.h"

#include "index/chain.h"

/* Pages are written last to first, so that each one's successor has a known block. */
BlockNumber
cknn_chain_write(const CknnPages *pages, CknnPageKind kind, const void *items,
				 Size count)
{
	Size capacity = cknn_page_capacity(kind.item_nbytes);
	BlockNumber next = InvalidBlockNumber;
	PGAlignedBlock page;

	do
	{
		Size first = count > 0 ? (count - 1) / capacity * capacity : 0;

		CHECK_FOR_INTERRUPTS();
		cknn_page_init(pages, page.data, kind);
		if (count > 0)
			cknn_page_add(page.data, (const char *) items + first * kind.item_nbytes,
						  (int) (count - first));
		cknn_page_opaque(page.data)->next = next;
		next = cknn_page_write(pages, page.data);
		count = first;
	} while (count > 0);
	return next;
}

bool
cknn_chain_read(CknnPages *pages, CknnPageKind kind, BlockNumber *block,
				PGAlignedBlock *copy)
{
	Buffer buffer;
	Page page;

	CHECK_FOR_INTERRUPTS();
	if (!BlockNumberIsValid(*block) || pages->is_outdated)
		return false;
	buffer = cknn_page_lock(pages, *block, BUFFER_LOCK_SHARE, kind);
	if (!BufferIsValid(buffer))
		return false;
	page = BufferGetPage(buffer);
	memcpy(copy->data, page, Min(((PageHeader) page)->pd_lower, BLCKSZ));
	*cknn_page_opaque(copy->data) = *cknn_page_opaque(page);
	UnlockReleaseBuffer(buffer);
	*block = cknn_page_opaque(copy->data)->next;
	return true;
}

/*
 * Fills a page that is exclusively locked.  If it is the tail, what is left goes to new
 * pages after it.  Returns the number of items that found a point.
 */
static int
add_to_page(const CknnPages *pages, CknnPageKind kind, Buffer buffer, const char *items,
			int count)
{
	GenericXLogState *record = GenericXLogStart(pages->index);
	Page page = GenericXLogRegisterBuffer(record, buffer, 0);
	int nadded = cknn_page_add(page, items, count);

	if (nadded < count && !BlockNumberIsValid(cknn_page_opaque(page)->next))
	{
		cknn_page_opaque(page)->next = cknn_chain_write(
			pages, kind, items + nadded * kind.item_nbytes, count - nadded);
		nadded = count;
	}
	GenericXLogFinish(record);
	return nadded;
}

void
cknn_chain_add(CknnPages *pages, CknnPageKind kind, BlockNumber first,
			   const void *items, int count)
{
	Buffer buffer = cknn_page_lock(pages, first, BUFFER_LOCK_SHARE, kind);
	BlockNumber hint = cknn_page_opaque(BufferGetPage(buffer))->first_with_room;
	BlockNumber block = BlockNumberIsValid(hint) ? hint : first;
	BlockNumber last = block;

	UnlockReleaseBuffer(buffer);
	for (int done = 0; done < count;)
	{
		const CknnPageOpaque *opaque;

		CHECK_FOR_INTERRUPTS();
		buffer = cknn_page_lock(pages, block, BUFFER_LOCK_EXCLUSIVE, kind);
		opaque = cknn_page_opaque(BufferGetPage(buffer));
		if (cknn_page_has_room(BufferGetPage(buffer)) ||
			!BlockNumberIsValid(opaque->next))
			done += add_to_page(pages, kind, buffer,
								(const char *) items + done * kind.item_nbytes,
								count - done);
		last = block;
		block = opaque->next;
		UnlockReleaseBuffer(buffer);
	}

	/* Leave the hint alone if it has changed: VACUUM may have found room earlier on. */
	if (last != hint && last != first)
		cknn_chain_set_hint(pages, kind, first, &hint, last);
}

void
cknn_chain_set_hint(CknnPages *pages, CknnPageKind kind, BlockNumber first,
					const BlockNumber *from, BlockNumber to)
{
	Buffer buffer = cknn_page_lock(pages, first, BUFFER_LOCK_EXCLUSIVE, kind);
	BlockNumber hint = cknn_page_opaque(BufferGetPage(buffer))->first_with_room;

	if (hint != to && (from == NULL || hint == *from))
	{
		GenericXLogState *record = GenericXLogStart(pages->index);

		cknn_page_opaque(GenericXLogRegisterBuffer(record, buffer, 0))
			->first_with_room = to;
		GenericXLogFinish(record);
	}
	UnlockReleaseBuffer(buffer);
}

void
cknn_chain_hint_at_tail(CknnPages *pages, CknnPageKind kind, BlockNumber first)
{
	BlockNumber tail = first;
	PGAlignedBlock page;

	for (BlockNumber next = first; cknn_chain_read(pages, kind, &next, &page);)
		if (BlockNumberIsValid(next))
			tail = next;
	if (tail != first)
		cknn_chain_set_hint(pages, kind, first, NULL, tail);
}

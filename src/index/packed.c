/*
 * packed.c
 *		The rows that a generation was written with.
 */
#include "postgres.h"

#include "commands/vacuum.h"
#include "miscadmin.h"

#include "index/packed.h"
#include "pg/compat.h"

/* A slice's entries take at most this, unless one block's take more. */
#define SLICE_NBYTES ((Size) 160 * 1024)

StaticAssertDecl(CKNN_SQ4_ROWS == CKNN_BOX_POINTS, "list_within() takes whole blocks");

static const CknnPageKind prefixes_kind = {CKNN_PREFIX_LINE_NBYTES, .is_packed = true};

/* Items on their way to a list of pages */
typedef struct Stream
{
	PGAlignedBlock page;
	CknnPageKind kind;
	BlockNumber *next_block;
} Stream;

struct CknnPacker
{
	const CknnPages *pages;
	CknnDirectory *directory;
	Stream entries;
	Stream prefixes;
	CknnSq4Block *block;
	int nfilled; /* of its rows */
	int cluster;
	int64 nrows;
	int64 nblocks;
};

static void
flush_stream(const CknnPacker *packer, Stream *stream)
{
	if (cknn_page_nitems(stream->page.data) == 0)
		return;
	cknn_vacuum_delay_point();
	*stream->next_block++ = cknn_page_write(packer->pages, stream->page.data);
	cknn_page_init(packer->pages, stream->page.data, stream->kind);
}

static void
add_items(const CknnPacker *packer, Stream *stream, const void *items, int count)
{
	for (int done = 0; done < count;)
	{
		done += cknn_page_add(stream->page.data,
							  (const char *) items + done * stream->kind.item_nbytes,
							  count - done);
		if (!cknn_page_has_room(stream->page.data))
			flush_stream(packer, stream);
	}
}

CknnPacker *
cknn_packer_begin(const CknnPages *pages, CknnDirectory *directory)
{
	CknnPacker *packer = palloc0(sizeof(CknnPacker));

	packer->pages = pages;
	packer->directory = directory;
	packer->block = palloc0(cknn_directory_block_nbytes(directory));
	packer->entries.kind = cknn_packed_entries_kind(&directory->meta);
	packer->entries.next_block = directory->entry_pages;
	cknn_page_init(pages, packer->entries.page.data, packer->entries.kind);
	packer->prefixes.kind = prefixes_kind;
	packer->prefixes.next_block = directory->prefix_pages;
	cknn_page_init(pages, packer->prefixes.page.data, prefixes_kind);
	return packer;
}

static void
flush_block(CknnPacker *packer)
{
	Size nbytes = cknn_directory_block_nbytes(packer->directory);

	if (packer->nfilled == 0)
		return;
	add_items(packer, &packer->prefixes, packer->block,
			  (int) (nbytes / CKNN_PREFIX_LINE_NBYTES));
	memset(packer->block, 0, nbytes);
	packer->nfilled = 0;
	packer->nblocks++;
}

static void
start_cluster(CknnPacker *packer, int cluster)
{
	Assert(cluster >= packer->cluster);
	while (packer->cluster < cluster)
	{
		flush_block(packer);
		packer->cluster++;
		packer->directory->first_rows[packer->cluster] = packer->nrows;
		packer->directory->first_blocks[packer->cluster] = packer->nblocks;
	}
}

void
cknn_packer_add(CknnPacker *packer, int cluster, const CknnEntry *entry,
				const CknnSq4 *prefix)
{
	start_cluster(packer, cluster);
	add_items(packer, &packer->entries, entry, 1);
	packer->nrows++;
	cknn_sq4_put(&packer->directory->frame, prefix, packer->block, packer->nfilled++);
	if (packer->nfilled == CKNN_SQ4_ROWS)
		flush_block(packer);
}

void
cknn_packer_end(CknnPacker *packer)
{
	Assert(packer->nrows == packer->directory->meta.npacked);
	start_cluster(packer, packer->directory->meta.nclusters);
	flush_stream(packer, &packer->entries);
	flush_stream(packer, &packer->prefixes);
}

CknnSlice
cknn_slice_create(const CknnDirectory *directory)
{
	Size entry_nbytes = cknn_entry_nbytes(&directory->meta);
	int64 most = Min(directory->meta.npacked + CKNN_SQ4_ROWS,
					 (int64) Min(SLICE_NBYTES / entry_nbytes, CKNN_MAX_SLICE_ROWS));
	Size nblocks = Max(most / CKNN_SQ4_ROWS, 1);
	CknnSlice slice = {(int) nblocks * CKNN_SQ4_ROWS, .entry_nbytes = entry_nbytes};

	if (directory->meta.npacked > 0)
	{
		slice.prefixes =
			cknn_host_alloc(nblocks, cknn_directory_block_nbytes(directory));
		slice.entries = cknn_host_alloc(slice.capacity, entry_nbytes);
	}
	return slice;
}

void
cknn_slice_rewind(CknnSlice *slice, int cluster)
{
	slice->cluster = cluster;
	slice->first = slice->count = 0;
}

bool
cknn_slice_advance(CknnSlice *slice, const CknnDirectory *directory)
{
	CHECK_FOR_INTERRUPTS();
	slice->first += slice->count;
	slice->count =
		(int) Min(slice->capacity,
				  cknn_directory_npacked(directory, slice->cluster) - slice->first);
	return slice->count > 0;
}

/* The first line of the block of prefixes that holds one of a cluster's rows */
static int64
line_of(const CknnDirectory *directory, int cluster, int64 row)
{
	return (directory->first_blocks[cluster] + row / CKNN_SQ4_ROWS) *
		   (int64) (cknn_directory_block_nbytes(directory) / CKNN_PREFIX_LINE_NBYTES);
}

bool
cknn_slice_read_prefixes(CknnSlice *slice, CknnPages *pages,
						 const CknnDirectory *directory)
{
	int64 capacity = cknn_page_capacity(CKNN_PREFIX_LINE_NBYTES);
	int64 line = line_of(directory, slice->cluster, slice->first);
	int64 end = line_of(directory, slice->cluster,
						slice->first + slice->count + CKNN_SQ4_ROWS - 1);
	char *copy = (char *) slice->prefixes;

	/*
	 * A search mostly waits for memory, and the CPU's own prefetching starts anew on
	 * each page.  So all the lines are prefetched before any is read.
	 */
	for (int64 next = line, count; next < end; next += count)
	{
		count = Min(end - next, capacity - next % capacity);
		cknn_page_prefetch(directory->prefix_buffers[next / capacity],
						   next % capacity * CKNN_PREFIX_LINE_NBYTES,
						   count * CKNN_PREFIX_LINE_NBYTES);
	}

	while (line < end)
	{
		int64 count = Min(end - line, capacity - line % capacity);
		Buffer buffer = cknn_page_lock_again(
			pages, directory->prefix_pages[line / capacity],
			&directory->prefix_buffers[line / capacity], prefixes_kind);

		if (!BufferIsValid(buffer))
			return false;
		memcpy(copy, cknn_page_item(BufferGetPage(buffer), (int) (line % capacity)),
			   count * CKNN_PREFIX_LINE_NBYTES);
		UnlockReleaseBuffer(buffer);
		copy += count * CKNN_PREFIX_LINE_NBYTES;
		line += count;
	}
	return true;
}

bool
cknn_slice_read_entries(CknnSlice *slice, CknnPages *pages,
						const CknnDirectory *directory, const int *rows, int count)
{
	CknnPageKind kind = cknn_packed_entries_kind(&directory->meta);
	int64 capacity = cknn_page_capacity(kind.item_nbytes);
	int64 first = directory->first_rows[slice->cluster] + slice->first;

	for (int i = 0; rows != NULL && i < count; i++)
		cknn_page_prefetch(directory->entry_buffers[(first + rows[i]) / capacity],
						   (first + rows[i]) % capacity * kind.item_nbytes,
						   kind.item_nbytes);
	for (int i = 0; i < count && !pages->is_outdated;)
	{
		int64 number = (first + (rows != NULL ? rows[i] : i)) / capacity;
		Buffer buffer = cknn_page_lock_again(pages, directory->entry_pages[number],
											 &directory->entry_buffers[number], kind);

		for (; i < count; i++)
		{
			int64 item = first + (rows != NULL ? rows[i] : i) - number * capacity;

			if (item >= capacity)
				break;
			if (BufferIsValid(buffer))
				memcpy(cknn_slice_entry(slice, i),
					   cknn_page_item(BufferGetPage(buffer), (int) item),
					   kind.item_nbytes);
			else
				memset(cknn_slice_entry(slice, i), 0, kind.item_nbytes);
		}
		if (BufferIsValid(buffer))
			UnlockReleaseBuffer(buffer);
	}
	return !pages->is_outdated;
}

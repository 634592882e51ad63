/*
 * directory.c
 *		A generation's clusters: where their centers are, and where their rows are kept.
 */
#include "postgres.h"

#include <math.h>

#include "access/generic_xlog.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "index/directory.h"
#include "pg/catalog.h"
#include "pg/guc.h"

/* Limits the default number of centers, since each backend keeps its own copy. */
#define MAX_CENTERS_NBYTES ((Size) 64 * 1024 * 1024)

/* The pages hold a stream of words. */
#define WORD_NBYTES 4

static const CknnPageKind words_kind = {WORD_NBYTES};

typedef struct Sizes
{
	Size stored_nbytes;
	Size memory_nbytes; /* with the struct */
} Sizes;

CknnSpace
cknn_index_space(Relation index, int ndims)
{
	bool is_cosine =
		OidIsValid(get_opfamily_member(index->rd_opfamily[0], index->rd_opcintype[0],
									   cknn_vector_type(), CKNN_COSINE_STRATEGY));

	return (CknnSpace){cknn_kernel,
					   is_cosine ? CKNN_METRIC_COSINE : CKNN_METRIC_EUCLIDEAN,
					   .ndims = ndims};
}

/*
 * The square root balances the centers that a search reads against the entries.  There
 * are fewer if a cluster would not fill a page.
 */
int
cknn_default_nclusters(double nrows, int ndims)
{
	double count = sqrt(Max(nrows, 0));

	count = Min(count, nrows * (double) cknn_entry_nbytes(&(CknnMeta){.ndims = ndims}) /
						   BLCKSZ);
	count = Min(count, (double) MAX_CENTERS_NBYTES / sizeof(float) / Max(ndims, 1));
	return (int) Max(Min(count, CKNN_MAX_CLUSTERS), 1);
}

/*
 * Reserves an aligned array at offset *nbytes of the stream, and advances *nbytes.  If
 * stream is NULL, it only counts.
 */
static void *
take(char *stream, Size *nbytes, int64 count, Size item_nbytes)
{
	Size start = TYPEALIGN(item_nbytes, *nbytes);

	*nbytes = start + item_nbytes * count;
	return stream != NULL ? stream + start : NULL;
}

/* Points the directory's arrays into the stream, or with NULL, only measures them. */
static Sizes
lay_out(CknnDirectory *directory, char *stream)
{
	const CknnMeta *meta = &directory->meta;
	int64 count = meta->nclusters;
	int64 page_nlines = cknn_page_capacity(CKNN_PREFIX_LINE_NBYTES);
	int64 max_lines;
	int64 nprefix_pages;
	Size nbytes = 0;
	Size stored_nbytes;

	directory->overflow = take(stream, &nbytes, count, sizeof(BlockNumber));
	directory->clusters.count = meta->nclusters;
	directory->clusters.centers =
		take(stream, &nbytes, count * meta->ndims, sizeof(float));
	if (meta->npacked == 0)
		return (Sizes){nbytes, sizeof(CknnDirectory) + nbytes};

	directory->rotated_centers =
		take(stream, &nbytes, count * meta->ncomponents, sizeof(double));
	directory->first_rows = take(stream, &nbytes, count + 1, sizeof(int64));
	directory->first_blocks = take(stream, &nbytes, count + 1, sizeof(int64));
	directory->frame = (CknnSq4Frame){
		{meta->ndims, meta->ncomponents,
		 take(stream, &nbytes, (int64) meta->ncomponents * meta->ndims, sizeof(float)),
		 meta->rotation_error},
		meta->scale};
	max_lines =
		(meta->npacked / CKNN_SQ4_ROWS + count) *
		(int64) (cknn_directory_block_nbytes(directory) / CKNN_PREFIX_LINE_NBYTES);
	nprefix_pages = max_lines / page_nlines + 1;
	directory->prefix_pages = take(stream, &nbytes, nprefix_pages, sizeof(BlockNumber));
	directory->entry_pages =
		take(stream, &nbytes, cknn_meta_nentry_pages(meta), sizeof(BlockNumber));
	stored_nbytes = nbytes;
	directory->prefix_buffers = take(stream, &nbytes, nprefix_pages, sizeof(Buffer));
	directory->entry_buffers =
		take(stream, &nbytes, cknn_meta_nentry_pages(meta), sizeof(Buffer));
	return (Sizes){stored_nbytes, sizeof(CknnDirectory) + nbytes};
}

static Sizes
sizes_of(const CknnMeta *meta)
{
	return lay_out(&(CknnDirectory){*meta}, NULL);
}

CknnDirectory *
cknn_directory_create(Relation index, const CknnMeta *meta)
{
	CknnDirectory *directory = palloc_extended(sizes_of(meta).memory_nbytes,
											   MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);

	directory->meta = *meta;
	directory->clusters.space = cknn_index_space(index, meta->ndims);
	lay_out(directory, (char *) (directory + 1));
	for (int i = 0; i < meta->nclusters; i++)
		directory->overflow[i] = InvalidBlockNumber;
	return directory;
}

void
cknn_directory_write(const CknnPages *pages, CknnDirectory *directory)
{
	directory->meta.directory =
		cknn_chain_write(pages, words_kind, directory + 1,
						 sizes_of(&directory->meta).stored_nbytes / WORD_NBYTES);
}

static void
read_stream(CknnPages *pages, const CknnMeta *meta, void *stream, Size nbytes)
{
	Size page_nbytes = (Size) WORD_NBYTES * cknn_page_capacity(WORD_NBYTES);
	BlockNumber block = meta->directory;

	for (Size done = 0; done < nbytes; done += page_nbytes)
	{
		Buffer buffer = cknn_page_lock(pages, block, BUFFER_LOCK_SHARE, words_kind);

		if (!BufferIsValid(buffer))
			return;
		memcpy((char *) stream + done, cknn_page_item(BufferGetPage(buffer), 0),
			   Min(page_nbytes, nbytes - done));
		block = cknn_page_opaque(BufferGetPage(buffer))->next;
		UnlockReleaseBuffer(buffer);
		CHECK_FOR_INTERRUPTS();
	}
}

/* Positions that pass this test stay within the lists of pages. */
static bool
has_sound_positions(const CknnDirectory *directory)
{
	const CknnMeta *meta = &directory->meta;

	if (meta->npacked == 0)
		return true;
	for (int i = 0; i < meta->nclusters; i++)
	{
		int64 end = directory->first_rows[i + 1];

		if (directory->first_rows[i] < 0 || end < directory->first_rows[i] ||
			end > meta->npacked || directory->first_blocks[0] != 0 ||
			directory->first_blocks[i + 1] !=
				directory->first_blocks[i] +
					(cknn_directory_npacked(directory, i) + CKNN_SQ4_ROWS - 1) /
						CKNN_SQ4_ROWS)
			return false;
	}
	return true;
}

/*
 * Numbers that pass this test give no NaN.  A component has length 1, so a center's
 * coordinate along it is at most the center's length.  Both limits here are doubled.
 */
static bool
has_sound_numbers(const CknnDirectory *directory)
{
	const CknnRotation *rotation = &directory->frame.rotation;
	bool is_sound = true;

	for (int i = 0; i < rotation->ncomponents * rotation->ndims; i++)
		is_sound &= fabsf(rotation->basis[i]) <= 2;
	for (int cluster = 0; cluster < directory->meta.nclusters; cluster++)
	{
		const float *center = cknn_clusters_center(&directory->clusters, cluster);
		double length = sqrt(
			cknn_kernel.routines->products(center, center, directory->meta.ndims).aa);

		is_sound &= isfinite(length) != 0;
		for (int i = 0; i < rotation->ncomponents; i++)
			is_sound &= fabs(cknn_directory_rotated_center(directory, cluster)[i]) <=
						2 * length;
	}
	return is_sound;
}

CknnDirectory *
cknn_directory_load(CknnPages *pages, const CknnMeta *meta)
{
	CknnDirectory *directory;

	if (meta->npacked > (int64) RelationGetNumberOfBlocks(pages->index) * BLCKSZ)
		cknn_report_corruption(pages->index, "The metapage's sizes are out of range.");
	directory = cknn_directory_create(pages->index, meta);
	read_stream(pages, meta, directory + 1, sizes_of(meta).stored_nbytes);
	if (pages->is_outdated)
		return NULL;
	if (!has_sound_positions(directory))
		cknn_report_corruption(pages->index, "The directory's sizes are out of range.");
	if (!has_sound_numbers(directory))
		cknn_report_corruption(pages->index,
							   "The directory's numbers are out of range.");
	return directory;
}

/* The directory is copied to the relcache last, so an error leaves no partial copy. */
CknnDirectory *
cknn_directory_get(CknnPages *pages, const CknnMeta *meta)
{
	Relation index = pages->index;
	CknnDirectory *directory = index->rd_amcache;

	Assert(meta->nclusters > 0);
	if (directory != NULL && directory->meta.generation > meta->generation)
		pages->is_outdated = true;
	if (pages->is_outdated)
		return NULL;
	if (directory == NULL || directory->meta.generation != meta->generation)
	{
		CknnDirectory *loaded = cknn_directory_load(pages, meta);
		Size nbytes = sizes_of(meta).memory_nbytes;

		if (loaded == NULL)
			return NULL;
		cknn_directory_forget(index);
		directory = index->rd_amcache =
			memcpy(MemoryContextAllocHuge(index->rd_indexcxt, nbytes), loaded, nbytes);
		lay_out(directory, (char *) (directory + 1));
		pfree(loaded);
	}
	directory->clusters.space.kernel = cknn_kernel;
	return directory;
}

void
cknn_directory_forget(Relation index)
{
	if (index->rd_amcache != NULL)
		pfree(index->rd_amcache);
	index->rd_amcache = NULL;
}

BlockNumber *
cknn_directory_read_overflow(CknnPages *pages, const CknnMeta *meta)
{
	BlockNumber *overflow = palloc0(sizeof(BlockNumber) * (meta->nclusters + 1));

	read_stream(pages, meta, overflow, sizeof(BlockNumber) * meta->nclusters);
	overflow[meta->nclusters] = meta->nulls;
	return overflow;
}

void
cknn_directory_add(CknnPages *pages, CknnDirectory *directory, int cluster,
				   const CknnEntry *entries, int count)
{
	CknnPageKind kind = cknn_overflow_kind(&directory->meta, cluster);

	/* The lock on the directory's page lets just one backend create the chain. */
	if (!BlockNumberIsValid(directory->overflow[cluster]))
	{
		int capacity = cknn_page_capacity(WORD_NBYTES);
		BlockNumber block = directory->meta.directory;
		BlockNumber first;
		PGAlignedBlock copy;
		Buffer buffer;

		for (int i = 0; i < cluster / capacity; i++)
			cknn_chain_read(pages, words_kind, &block, &copy);
		buffer = cknn_page_lock(pages, block, BUFFER_LOCK_EXCLUSIVE, words_kind);
		first =
			*(BlockNumber *) cknn_page_item(BufferGetPage(buffer), cluster % capacity);
		if (!BlockNumberIsValid(first))
		{
			GenericXLogState *record = GenericXLogStart(pages->index);
			Page page;

			first = cknn_chain_write(pages, kind, NULL, 0);
			page = GenericXLogRegisterBuffer(record, buffer, 0);
			*(BlockNumber *) cknn_page_item(page, cluster % capacity) = first;
			GenericXLogFinish(record);
		}
		UnlockReleaseBuffer(buffer);
		directory->overflow[cluster] = first;
	}
	cknn_chain_add(pages, kind, directory->overflow[cluster], entries, count);
}

void
cknn_index_check_ndims(int ndims)
{
	if (ndims > CKNN_MAX_INDEX_DIMS)
		ereport(
			ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("a cknn index holds at most %d dimensions, not %d",
				   CKNN_MAX_INDEX_DIMS, ndims),
			errhint("Index a projection of the vectors, made with cknn_project()."));
}

void
cknn_index_check_vector(Relation index, const CknnVector *vector, int index_ndims)
{
	int ndims = cknn_vector_ndims(vector);

	cknn_index_check_ndims(ndims);
	if (index_ndims != 0 && ndims != index_ndims)
		ereport(
			ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg_plural(
				"vector has %d dimension, but index \"%s\" holds vectors of %d",
				"vector has %d dimensions, but index \"%s\" holds vectors of %d", ndims,
				ndims, RelationGetRelationName(index), index_ndims),
			errdetail(
				"An index keeps the length of its first vector until it is rebuilt."));
}

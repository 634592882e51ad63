/*
 * directory.c
 *		An index's clusters: where their centers are, and where their chains start.
 */
#include "postgres.h"

#include <math.h>

#include "access/generic_xlog.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "index/directory.h"
#include "server/guc.h"

/* Every backend that uses an index holds its centers. */
#define MAX_CENTERS_NBYTES ((Size) 16 * 1024 * 1024)

#define WORDS_PER_PAGE                                                                 \
	((BLCKSZ - MAXALIGN(SizeOfPageHeaderData) - MAXALIGN(sizeof(CknnPageOpaque))) /    \
	 CKNN_WORD_NBYTES)

CknnSpace
cknn_index_space(Relation index, int ndims)
{
	Oid type = index->rd_opcintype[0];
	bool is_cosine = OidIsValid(
		get_opfamily_member(index->rd_opfamily[0], type, type, CKNN_COSINE_STRATEGY));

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

	count = Min(count, nrows * (double) cknn_entry_nbytes(ndims) / BLCKSZ);
	count = Min(count, (double) MAX_CENTERS_NBYTES / sizeof(float) / Max(ndims, 1));
	return (int) Max(Min(count, CKNN_MAX_CLUSTERS), 1);
}

CknnMeta
cknn_meta_read(Relation index)
{
	Buffer buffer = cknn_page_lock(index, CKNN_META_BLOCK, BUFFER_LOCK_SHARE,
								   sizeof(CknnMeta), NULL);
	CknnMeta meta = *(CknnMeta *) cknn_page_item(BufferGetPage(buffer), 0);

	UnlockReleaseBuffer(buffer);
	if (meta.format != CKNN_INDEX_FORMAT)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("index \"%s\" has unknown format %u",
					   RelationGetRelationName(index), meta.format),
				errhint("Install the version of cknn that wrote it, or REINDEX it."));
	if (meta.ndims < 0 || meta.ndims > CKNN_MAX_INDEX_DIMS || meta.nclusters < 0 ||
		meta.nclusters > CKNN_MAX_CLUSTERS ||
		(meta.ndims == 0) != (meta.nclusters == 0))
		cknn_report_corruption(index, "The metapage's sizes are out of range.");
	return meta;
}

void
cknn_meta_write(Relation index, Buffer buffer, const CknnMeta *meta)
{
	GenericXLogState *record = GenericXLogStart(index);

	*(CknnMeta *) cknn_page_item(GenericXLogRegisterBuffer(record, buffer, 0), 0) =
		*meta;
	GenericXLogFinish(record);
}

static Size
count_words(int nclusters, int ndims)
{
	return (Size) nclusters * (1 + ndims);
}

static void
read_words(Relation index, BlockNumber block, uint32 *words, Size nwords)
{
	for (Size done = 0; done < nwords; done += WORDS_PER_PAGE)
	{
		Buffer buffer =
			cknn_page_lock(index, block, BUFFER_LOCK_SHARE, CKNN_WORD_NBYTES, NULL);
		Page page = BufferGetPage(buffer);

		memcpy(words + done, cknn_page_item(page, 0),
			   CKNN_WORD_NBYTES * Min(WORDS_PER_PAGE, nwords - done));
		block = cknn_page_opaque(page)->next;
		UnlockReleaseBuffer(buffer);
		CHECK_FOR_INTERRUPTS();
	}
}

/* The relcache frees its copy with one pfree(), so that is a single allocation. */
static CknnDirectory *
load(Relation index, CknnMeta meta, const CknnSpace *space)
{
	Size nwords = count_words(meta.nclusters, meta.ndims);
	uint32 *words = palloc(CKNN_WORD_NBYTES * nwords);
	CknnDirectory *directory;

	read_words(index, meta.directory, words, nwords);
	directory = MemoryContextAlloc(
		meta.nclusters > 0 ? index->rd_indexcxt : CurrentMemoryContext,
		sizeof(CknnDirectory) + sizeof(BlockNumber) * meta.nclusters +
			cknn_clusters_nbytes(meta.nclusters, meta.ndims));
	directory->meta = meta;
	directory->heads = memcpy(directory + 1, words, CKNN_WORD_NBYTES * nwords);
	cknn_clusters_init(&directory->clusters, space, meta.nclusters,
					   directory->heads + meta.nclusters);
	pfree(words);
	return directory;
}

/* An index with no clusters may gain one at any time, so that is not cached. */
CknnDirectory *
cknn_directory_get(Relation index)
{
	CknnDirectory *directory = index->rd_amcache;

	if (directory == NULL)
	{
		CknnMeta meta = cknn_meta_read(index);
		CknnSpace space = cknn_index_space(index, meta.ndims);

		directory = load(index, meta, &space);
		if (meta.nclusters > 0)
			index->rd_amcache = directory;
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
cknn_directory_copy_heads(const CknnDirectory *directory)
{
	BlockNumber *heads = palloc(sizeof(BlockNumber) * (directory->meta.nclusters + 1));

	memcpy(heads, directory->heads, sizeof(BlockNumber) * directory->meta.nclusters);
	heads[directory->meta.nclusters] = directory->meta.nulls;
	return heads;
}

/* Pages are written last to first, so that each one's successor has a known block. */
BlockNumber
cknn_directory_write(Relation index, const CknnClusters *clusters,
					 const BlockNumber *heads)
{
	Size nwords = count_words(clusters->count, clusters->space.ndims);
	uint32 *words = palloc(CKNN_WORD_NBYTES * nwords);
	BlockNumber next = InvalidBlockNumber;
	PGAlignedBlock page;

	memcpy(words, heads, CKNN_WORD_NBYTES * clusters->count);
	memcpy(words + clusters->count, clusters->centers,
		   CKNN_WORD_NBYTES * (nwords - clusters->count));
	while (nwords > 0)
	{
		Size count = (nwords - 1) % WORDS_PER_PAGE + 1;

		nwords -= count;
		cknn_page_init(page.data, CKNN_WORD_NBYTES);
		memcpy(cknn_page_item(page.data, 0), words + nwords, CKNN_WORD_NBYTES * count);
		cknn_page_set_nitems(page.data, (int) count);
		cknn_page_opaque(page.data)->next = next;
		next = cknn_page_append(index, MAIN_FORKNUM, page.data);
	}
	pfree(words);
	return next;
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
			errmsg("vector has %d dimensions, but index \"%s\" holds vectors of %d",
				   ndims, RelationGetRelationName(index), index_ndims),
			errdetail(
				"An index keeps the length of its first vector until it is rebuilt."));
}

CknnRowEntry
cknn_entry_make(Relation index, ItemPointer tid, const CknnVector *vector)
{
	const CknnDirectory *directory = cknn_directory_get(index);
	const CknnClusters *clusters = &directory->clusters;
	int ndims = vector == NULL ? 0 : directory->meta.ndims;
	CknnRowEntry made = {palloc0(cknn_entry_nbytes(ndims)), cknn_entry_nbytes(ndims),
						 directory->meta.nulls};
	float *place;
	int cluster;

	made.entry->tid = *tid;
	if (vector == NULL)
		return made;
	if (ndims == 0)
		cknn_report_corruption(index, "It has no clusters, but the table has vectors.");
	cknn_index_check_vector(index, vector, ndims);
	place = palloc(sizeof(float) * ndims);
	cknn_place(&clusters->space, vector->values, place);
	cknn_clusters_assign(clusters, place, 1, &cluster);
	cknn_residual_encode(place, cknn_clusters_center(clusters, cluster), ndims,
						 cknn_entry_residual(made.entry));
	made.head = directory->heads[cluster];
	return made;
}

/*
 * chunks.c
 *		The exact k nearest for a block of queries, found by any number of processes.
 *
 * A step's tasks are taken from a counter.  What one step writes, later steps only
 * read, so the caller's barrier is the only other synchronization.
 */
#include "knn/chunk_memory.h"
#include "knn/chunks.h"
#include "knn/team.h"

/* A stream that fills one chunk is taken to fill this many. */
#define LATER_CHUNKS 8

/* Pruning does better as radii shrink, so it is not judged before so many rows. */
#define JUDGED_ROWS 32768

/* A process may own this many times its even share of the queries. */
#define MAX_SHARE 1.25

/* A team of fewer queries is mostly padding, so it is made anew for each chunk. */
#define MIN_KEPT_QUERIES (CKNN_PANEL / 2)

struct CknnChunks
{
	CknnQuerySet queries;
	CknnChunkPlan plan;
	CknnChunkCaller caller;
	int nqueries;
	CknnChunkMemory memory;

	/* The rows that this process may fill */
	int64_t slab_chunk;
	int next_row;
	int slab_end;

	CknnRow **rows;
	CknnMatchMask **masks; /* of each part; NULL until it is needed */
	CknnFrame frame;
	int framed_part;
	CknnRotated *batch;

	int nteams;
	CknnSpan *teams;
	CknnTeam **kept;
	int *own_teams;
	int nown;
	int nown_queries;
	CknnTeamRoom *room;
	int64_t nexact;
};

/* For cknn_host_with_scratch() */
typedef struct Task
{
	CknnChunks *chunks;
	CknnPart part;
	int number; /* of the part or the team */
	double nrows;
} Task;

static void
initialize_shared(CknnChunks *chunks)
{
	const CknnQuerySet *queries = &chunks->queries;
	int nlarge = 0;

	*chunks->memory.shared = (CknnChunkState){0};
	for (int i = 0, first = 0; i < queries->nparts; first += queries->counts[i++])
	{
		chunks->memory.parts[i] =
			(CknnSharedPart){first, queries->counts[i], .large = -1};
		if (!cknn_chunks_is_large(queries, &chunks->plan, queries->counts[i]))
			continue;
		chunks->memory.parts[i].large = nlarge;
		chunks->memory.large[nlarge++] = i;
	}
	for (int i = 0; i < chunks->nqueries; i++)
		chunks->memory.order[i] = i;
	memset(chunks->memory.is_owned, false, chunks->nteams);
}

/* Teams get smaller toward the end, so that the processes finish together. */
static void
list_teams(CknnChunks *chunks)
{
	const CknnQuerySet *queries = &chunks->queries;
	int nprocesses = chunks->plan.nprocesses;
	int nleft = chunks->nqueries;

	chunks->teams = CKNN_ALLOC(CknnSpan, queries->nparts + nleft / CKNN_PANEL);
	for (int part = 0; part < queries->nparts; part++)
		for (int first = 0; first < queries->counts[part];)
		{
			int npanels = nprocesses > 1 ? nleft / CKNN_PANEL / (2 * nprocesses)
										 : CKNN_TEAM_PANELS;
			int count =
				CKNN_MIN(CKNN_PANEL * CKNN_MAX(CKNN_MIN(npanels, CKNN_TEAM_PANELS), 1),
						 queries->counts[part] - first);

			chunks->teams[chunks->nteams++] = (CknnSpan){part, first, count};
			first += count;
			nleft -= count;
		}
	chunks->kept = CKNN_ALLOC_ZERO(CknnTeam *, (size_t) chunks->nteams);
	chunks->own_teams = CKNN_ALLOC(int, chunks->nteams);
}

CknnChunks *
cknn_chunks_open(const CknnQuerySet *queries, CknnChunkPlan plan, void *memory,
				 bool is_first, CknnChunkCaller caller)
{
	CknnChunks *chunks = CKNN_ALLOC_ZERO(CknnChunks, 1);

	chunks->queries = *queries;
	chunks->plan = plan;
	chunks->caller = caller;
	chunks->nqueries = queries->topk->nqueries;
	chunks->memory = cknn_chunks_lay_out(queries, &plan, memory);
	chunks->slab_chunk = -1;
	list_teams(chunks);
	if (is_first)
		initialize_shared(chunks);
	chunks->rows = CKNN_ALLOC(CknnRow *, plan.capacity);
	chunks->masks = CKNN_ALLOC_ZERO(CknnMatchMask *, (size_t) queries->nparts);
	if (plan.may_prune)
		chunks->batch = cknn_rotated_create(queries->space.ndims);
	if (plan.float_rows > 0)
	{
		cknn_frame_init(&chunks->frame, &chunks->queries.space, queries->vectors,
						queries->counts[0]);
		chunks->room = cknn_team_room_create(
			&chunks->frame, queries->topk->k,
			CKNN_MIN(cknn_chunks_largest_part(queries), CKNN_TEAM_QUERIES),
			plan.float_rows);
	}
	return chunks;
}

static const CknnMatchMask *
get_mask(CknnChunks *chunks, int part)
{
	const CknnQuerySet *queries = &chunks->queries;

	if (queries->nconditions > 0 && chunks->masks[part] == NULL)
		chunks->masks[part] =
			cknn_mask_create(queries->conditions, queries->nconditions,
							 chunks->memory.parts[part].first, queries->counts[part]);
	return chunks->masks[part];
}

bool
cknn_chunks_want(CknnChunks *chunks, int part, const int32_t *ranks)
{
	return chunks->queries.nconditions == 0 ||
		   cknn_mask_may_admit(get_mask(chunks, part), ranks);
}

int
cknn_chunks_add(CknnChunks *chunks, int64_t chunk, int part, const float *vector,
				const int32_t *ranks)
{
	const CknnChunkPlan *plan = &chunks->plan;
	size_t nconditions = chunks->queries.nconditions;
	size_t ndims = chunks->queries.space.ndims;
	int number;

	if (chunks->slab_chunk != chunk || chunks->next_row >= chunks->slab_end)
	{
		int count =
			CKNN_MIN(plan->capacity / (8 * plan->nprocesses) + 1, CKNN_MAX_SLAB_ROWS);

		chunks->slab_chunk = chunk;
		chunks->next_row = atomic_fetch_add(&chunks->memory.shared->nloaded, count);
		chunks->slab_end = CKNN_MIN(chunks->next_row + count, plan->capacity);
		if (chunks->next_row >= chunks->slab_end)
			return -1;
		for (int i = chunks->next_row; i < chunks->slab_end; i++)
			chunks->memory.part_of[i] = -1;
	}
	number = chunks->next_row++;
	chunks->memory.part_of[number] = part;
	memcpy(chunks->memory.vectors + number * ndims, vector, sizeof(float) * ndims);
	if (nconditions > 0)
		memcpy(chunks->memory.ranks + number * nconditions, ranks,
			   sizeof(int32_t) * nconditions);
	return number;
}

void
cknn_chunks_set_row(CknnChunks *chunks, int number, CknnRow *row)
{
	CKNN_ASSERT(chunks->caller.make_row == NULL);
	chunks->rows[number] = row;
}

void
cknn_chunks_continue(CknnChunks *chunks)
{
	chunks->memory.shared->continues = true;
}

/* A part's method, unless prepare_part() finds that it can be pruned */
static CknnPartMethod
plain_method(const CknnChunks *chunks, const CknnSharedPart *part)
{
	if (cknn_chunks_have_tree(&chunks->queries, part->nqueries))
		return CKNN_PART_TREE;
	return chunks->plan.float_rows > 0 && part->nqueries >= CKNN_MIN_FILTERED_QUERIES
			   ? CKNN_PART_FILTER
			   : CKNN_PART_EXACT;
}

/* Gives each part its slots and stretches, and makes ready for the next load. */
static void
arrange(CknnChunks *chunks)
{
	CknnChunkState *shared = chunks->memory.shared;
	CknnSharedPart *parts = chunks->memory.parts;
	const int *part_of = chunks->memory.part_of;
	int nrows = shared->nrows = CKNN_MIN(shared->nloaded, chunks->plan.capacity);
	int nslots = 0;

	for (CknnSharedPart *part = parts; part < parts + chunks->queries.nparts; part++)
	{
		part->nseen += part->nrows;
		if (part->method == CKNN_PART_PRUNE && part->nrows > 0 &&
			part->nseen >= JUDGED_ROWS &&
			!cknn_part_pruning_paid(part->nqueries, part->nrows, (double) part->npairs))
			part->method = CKNN_PART_FILTER;
		part->nrows = 0;
		part->npairs = 0;
	}
	for (int i = 0; i < nrows; i++)
		if (part_of[i] >= 0)
			parts[part_of[i]].nrows++;

	shared->nstretches = 0;
	for (int i = 0; i < chunks->queries.nparts; i++)
	{
		CknnSharedPart *part = &parts[i];

		if (part->large < 0)
			part->method = plain_method(chunks, part);
		part->first_slot =
			part->large < 0 ? nslots : CKNN_ROUND_UP(nslots, CKNN_BOX_POINTS);
		nslots = part->first_slot + part->nrows +
				 (part->large < 0 ? 0 : CKNN_BOX_POINTS + CKNN_TREE_SPARE_SLOTS);
		for (int first = 0;
			 plain_method(chunks, part) == CKNN_PART_FILTER && first < part->nrows;
			 first += CKNN_STRETCH_ROWS)
			chunks->memory.stretches[shared->nstretches++] = (CknnSpan){i, first};
		part->nrows = 0;
	}
	for (int i = 0; i < nrows; i++)
		if (part_of[i] >= 0)
			chunks->memory
				.numbers[parts[part_of[i]].first_slot + parts[part_of[i]].nrows++] = i;

	shared->is_last = !shared->continues;
	shared->continues = false;
	shared->nloaded = 0;
	for (int step = 0; step < CKNN_NSTEPS; step++)
		shared->ntaken[step] = 0;
}

/* The view lasts until one of another part is made. */
static CknnPart
view_part(CknnChunks *chunks, int number)
{
	const CknnQuerySet *queries = &chunks->queries;
	const CknnSpace *space = &queries->space;
	const CknnSharedPart *shared = &chunks->memory.parts[number];
	size_t slot = shared->first_slot;
	CknnPart part = {space,
					 shared->method,
					 queries->vectors,
					 shared->first,
					 shared->nqueries,
					 chunks->memory.order + shared->first,
					 queries->nconditions,
					 get_mask(chunks, number),
					 {chunks->memory.vectors, chunks->memory.ranks, chunks->rows,
					  chunks->caller.make_row, chunks->caller.arg, shared->nrows,
					  chunks->memory.numbers + slot},
					 .spreads = chunks->memory.spreads + slot * queries->nconditions};

	if (plain_method(chunks, shared) == CKNN_PART_TREE)
		part.tree = cknn_tree_slice(&chunks->memory.trees, (int) slot);
	if (plain_method(chunks, shared) != CKNN_PART_FILTER)
		return part;

	/* Every process fits the same frame to the same queries. */
	if (chunks->framed_part != number)
		cknn_frame_refit(&chunks->frame,
						 queries->vectors + (size_t) part.first * space->ndims,
						 part.nqueries);
	chunks->framed_part = number;
	part.frame = &chunks->frame;
	if (chunks->memory.codes.ndims > 0)
		part.codes =
			cknn_quantized_slice(&chunks->memory.codes, part.frame, (int) slot);
	if (shared->large < 0)
		return part;

	part.rotation = (CknnRotation){
		space->ndims, cknn_part_ncomponents(space), NULL, shared->rotation_error,
		chunks->memory.columns + shared->large * cknn_rotation_nfloats(space)};
	part.points =
		(CknnBoxRows){space->kernel.routines, cknn_box_dims(space), shared->nrows,
					  chunks->memory.points + slot * (cknn_box_dims(space) + 1)};
	if (chunks->memory.prefixes.ndims > 0)
		part.prefixes =
			cknn_quantized_slice(&chunks->memory.prefixes, part.frame, (int) slot);
	return part;
}

static void
choose_method(void *arg)
{
	Task *task = arg;
	CknnSharedPart *shared = &task->chunks->memory.parts[task->number];
	float *columns = task->part.rotation.columns;

	shared->method = plain_method(task->chunks, shared);
	if (shared->method != CKNN_PART_FILTER ||
		!cknn_part_try_pruning(&task->part, task->nrows, task->chunks->batch))
		return;
	shared->method = CKNN_PART_PRUNE;
	shared->rotation_error = task->part.rotation.error;
	memcpy(columns, task->part.rotation.columns,
		   sizeof(float) * cknn_rotation_nfloats(task->part.space));
}

void
cknn_chunks_expect(CknnChunks *chunks, double nrows)
{
	if (chunks->queries.nparts > 1 || !chunks->plan.may_prune)
		return;
	cknn_host_with_scratch(choose_method,
						   &(Task){chunks, view_part(chunks, 0), 0, nrows});

	/* The guess may be too low. */
	if (chunks->memory.parts->method != CKNN_PART_PRUNE)
		chunks->memory.parts->method = CKNN_PART_UNSEEN;
}

static void
prepare_part(CknnChunks *chunks, int number)
{
	const CknnSharedPart *shared = &chunks->memory.parts[number];
	Task task;

	if (shared->nrows == 0)
		return;
	task = (Task){chunks, view_part(chunks, number), number,
				  (double) shared->nrows *
					  (chunks->memory.shared->is_last ? 1 : LATER_CHUNKS)};
	if (shared->method == CKNN_PART_UNSEEN)
		cknn_host_with_scratch(choose_method, &task);
	if (shared->method == CKNN_PART_TREE)
		cknn_tree_build(task.part.tree, task.part.space, &task.part.buffer);
}

int64_t
cknn_measure_row(const CknnQuerySet *queries, int first, int count,
				 const CknnMatchMask *match_mask, int mask_first,
				 const CknnBuffer *buffer, int number)
{
	const CknnSpace *space = &queries->space;
	const float *vector = buffer->vectors + (size_t) number * space->ndims;
	const float *query = queries->vectors + (size_t) first * space->ndims;
	uint64_t admitted = UINT64_MAX;
	int64_t nexact = 0;

	for (int i = 0; i < count; i++, query += space->ndims)
	{
		double radius = cknn_topk_radius(queries->topk, first + i);
		double distance;

		if (match_mask != NULL && i % CKNN_PANEL == 0)
			admitted =
				cknn_mask_panel(match_mask, mask_first + i, buffer->ranks, number);
		if ((admitted >> i % CKNN_PANEL & 1) == 0 ||
			cknn_distance_exceeds(space, query, vector, radius))
			continue;
		cknn_host_check_interrupts();
		nexact++;
		distance = cknn_distance(space, query, vector);
		if (distance <= radius)
			cknn_topk_offer(queries->topk, first + i, distance,
							cknn_buffer_row(buffer, number));
	}
	return nexact;
}

static CknnTeam *
create_team(const Task *task)
{
	CknnChunks *chunks = task->chunks;
	const CknnSpan *span = &chunks->teams[task->number];

	return cknn_team_create(&task->part, span->first, span->count, chunks->queries.topk,
							chunks->room, chunks->batch);
}

static void
filter_team(void *arg)
{
	Task *task = arg;
	CknnChunks *chunks = task->chunks;
	CknnTeam *kept = chunks->kept[task->number];
	CknnTeamWork work =
		cknn_team_search(kept != NULL ? kept : create_team(task), &task->part);

	chunks->nexact += work.nexact;
	chunks->memory.parts[chunks->teams[task->number].part].npairs +=
		(long long) work.npairs;
}

static void
search_rows(CknnChunks *chunks, int team)
{
	const CknnQuerySet *queries = &chunks->queries;
	const CknnSpan *span = &chunks->teams[team];
	Task task = {chunks, view_part(chunks, span->part), team};
	const CknnPart *part = &task.part;
	const CknnHitRoom *room = queries->topk->room;
	int first = part->first + span->first;

	if (part->method == CKNN_PART_EXACT)
		for (int i = 0; i < part->buffer.count && !room->ran_out; i++)
		{
			cknn_host_check_interrupts();
			chunks->nexact +=
				cknn_measure_row(queries, first, span->count, part->match_mask,
								 span->first, &part->buffer, part->buffer.numbers[i]);
		}
	else if (part->method == CKNN_PART_TREE)
		for (int query = first; query < first + span->count && !room->ran_out; query++)
		{
			cknn_host_check_interrupts();
			chunks->nexact +=
				cknn_tree_search(part->tree, part->space, &part->buffer,
								 queries->vectors + (size_t) query * part->space->ndims,
								 queries->topk, query);
		}
	else
	{
		if (chunks->kept[team] == NULL && !chunks->memory.shared->is_last &&
			(span->count >= MIN_KEPT_QUERIES || queries->nparts == 1))
			chunks->kept[team] = create_team(&task);
		if (chunks->kept[team] != NULL)
			filter_team(&task);
		else
			cknn_host_with_scratch(filter_team, &task);
	}
}

static void
search_team(CknnChunks *chunks, int team)
{
	const CknnSpan *span = &chunks->teams[team];
	const CknnSharedPart *part = &chunks->memory.parts[span->part];

	if (part->nrows > 0 && !chunks->queries.topk->room->ran_out)
		search_rows(chunks, team);
	if (chunks->caller.searched != NULL)
		chunks->caller.searched(chunks->caller.arg,
								chunks->memory.order + part->first + span->first,
								span->count, chunks->memory.shared->is_last);
}

/* The number of a task that no other process has, or -1 */
static int
take(CknnChunks *chunks, CknnStep step, int ntasks)
{
	int task = atomic_fetch_add(&chunks->memory.shared->ntaken[step], 1);

	return task < ntasks ? task : -1;
}

/*
 * A team is taken only once it has rows.  Otherwise, in a table that is sorted by part,
 * one process would take all the later ones.  A share is limited too, or a brief delay
 * in the first chunk would idle a process for the rest.
 */
static void
search(CknnChunks *chunks, int nprocesses)
{
	const CknnChunkState *shared = chunks->memory.shared;
	const int *part_of = chunks->memory.part_of;
	int team;

	for (int i = 0; i < shared->nrows; i++)
		if (chunks->caller.make_row != NULL || part_of[i] < 0)
			chunks->rows[i] = NULL;
	for (int i = 0; i < chunks->nown; i++)
		search_team(chunks, chunks->own_teams[i]);
	while ((shared->is_last ||
			chunks->nown_queries < MAX_SHARE * chunks->nqueries / nprocesses) &&
		   (team = take(chunks, CKNN_STEP_SEARCH, chunks->nteams)) >= 0)
		if (!chunks->memory.is_owned[team] &&
			(shared->is_last ||
			 chunks->memory.parts[chunks->teams[team].part].nrows > 0))
		{
			chunks->memory.is_owned[team] = true;
			chunks->own_teams[chunks->nown++] = team;
			chunks->nown_queries += chunks->teams[team].count;
			search_team(chunks, team);
		}
	for (int i = 0; i < shared->nrows; i++)
		if (chunks->rows[i] != NULL)
			cknn_row_release(chunks->queries.topk->methods, chunks->rows[i]);
}

void
cknn_chunks_work(CknnChunks *chunks, int64_t chunk, CknnStep step, int nprocesses)
{
	const CknnChunkMemory *memory = &chunks->memory;
	long long unarranged = chunk;
	int task;

	switch (step)
	{
		case CKNN_STEP_ARRANGE:
			if (atomic_compare_exchange_strong(&memory->shared->narranged, &unarranged,
											   chunk + 1))
				arrange(chunks);
			break;
		case CKNN_STEP_PREPARE:
			while ((task = take(chunks, step, memory->nlarge)) >= 0)
				prepare_part(chunks, memory->large[task]);
			break;
		case CKNN_STEP_QUANTIZE:
			while ((task = take(chunks, step, memory->shared->nstretches)) >= 0)
			{
				CknnPart part = view_part(chunks, memory->stretches[task].part);

				cknn_part_quantize(&part, memory->stretches[task].first, chunks->batch);
			}
			break;
		default:
			CKNN_ASSERT(step == CKNN_STEP_SEARCH);
			search(chunks, nprocesses);
	}
}

bool
cknn_chunks_are_done(const CknnChunks *chunks)
{
	return chunks->memory.shared->is_last;
}

int64_t
cknn_chunks_nexact(const CknnChunks *chunks)
{
	return chunks->nexact;
}

/*
 * explain.c
 *		Each column's Shapley effect on one prediction.
 *
 * A mixed row has the query's values in some columns, and a background row's in the
 * rest.  A column's effect is how far the prediction moves when that column takes the
 * query's value, on average over the background and over the orders in which columns
 * could do so (Strumbelj and Kononenko, 2014).  With few columns, every mixture is
 * predicted.  Otherwise each background row gets one random order, and its reverse.
 * Either way the moves add up to the whole.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/datum.h"
#include "utils/float.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rls.h"

#include "evaluate/evaluate.h"
#include "kernel/elementary.h"
#include "model/rows.h"
#include "pg/layout.h"
#include "transform/named.h"

#define MAX_EXACT_COLUMNS 6

/* The background is chosen from so many times its rows, up to the second number. */
#define POOL_FACTOR 8
#define MAX_POOL_ROWS 2000

/* The pool of a large table is drawn from pages that hold so many times its rows. */
#define PAGES_FACTOR 64

/* Mixed rows are searched together, once there are so many. */
#define BLOCK_ROWS 2048

typedef struct Game
{
	const CknnExplanation *asked;
	CknnPredictor *predictor;
	int ncolumns;
	MemoryContext context;
	List *background; /* of NullableDatum, for each column */

	/* The predictions so far; NaN for a row that got no votes */
	int nmixtures; /* for each background row */
	double *outcomes;
	int noutcomes;
} Game;

static bool
keep_row(TupleTableSlot *slot, void *arg)
{
	Game *game = arg;
	MemoryContext caller = MemoryContextSwitchTo(game->context);
	NullableDatum *row = palloc(sizeof(NullableDatum) * game->ncolumns);

	for (int i = 0; i < game->ncolumns; i++)
	{
		Form_pg_attribute column = TupleDescAttr(slot->tts_tupleDescriptor, i);

		row[i].isnull = slot->tts_isnull[i];
		row[i].value =
			row[i].isnull ? 0
			: column->attlen == -1
				? PointerGetDatum(PG_DETOAST_DATUM_COPY(slot->tts_values[i]))
				: datumCopy(slot->tts_values[i], column->attbyval, column->attlen);
	}
	game->background = lappend(game->background, row);
	MemoryContextSwitchTo(caller);
	return true;
}

/*
 * A power of two, so that a table's growth seldom changes the pool; or 0 to read every
 * page.  Under row security, hidden rows must not sway it.
 */
static double
find_page_share(Oid source, int npooled)
{
	CknnLayout layout = cknn_layout(source);
	double share = exp2(ceil(log2(PAGES_FACTOR * npooled / layout.nrows)));

	if (share >= 0.5 || layout.shards.count > 0 ||
		get_rel_relkind(source) == RELKIND_VIEW ||
		check_enable_rls(source, InvalidOid, true) == RLS_ENABLED)
		return 0;
	return share;
}

static void
read_background(Game *game)
{
	const CknnModel *model = game->predictor->model;
	int npooled = Min(POOL_FACTOR * game->asked->nsampled, MAX_POOL_ROWS);
	CknnStatement statement;

	cknn_rows_begin(&statement, model);
	cknn_rows_select(&statement, model, cknn_columns_sql(model->features));
	if (model->scope != NULL)
		cknn_statement_equate(&statement, model->scope,
							  cknn_statement_bind_constant(&statement,
														   game->predictor->scope.type,
														   game->asked->query->scope));
	cknn_sampling_pick(&statement, model, game->asked->seed, npooled);
	statement.page_share = find_page_share(model->source, npooled);
	statement.page_seed = game->asked->seed;
	cknn_statement_run(&statement, keep_row, game);

	/* A scope or a filter may pass few rows. */
	if (statement.page_share > 0 && list_length(game->background) < npooled)
	{
		game->background = NIL;
		statement.page_share = 0;
		cknn_statement_run(&statement, keep_row, game);
	}
}

static void
note_outcome(const CknnQuery *query, void *arg)
{
	Game *game = arg;
	CknnBallot ballot =
		cknn_ballot_cast(game->predictor, query->neighbors, query->neighbors.count);
	CknnVote vote = cknn_vote_take(game->predictor, query, &ballot);

	game->outcomes[game->noutcomes++] =
		ballot.count == 0 ? NAN
		: game->predictor->model->task == CKNN_TASK_REGRESSION
			? vote.evidence.estimate.mean
			: cknn_vote_probability(game->predictor, &vote, game->asked->label.value);
}

/* Each column's place in the order of a background row */
static int *
draw_places(const Game *game, int row)
{
	int *places = palloc(sizeof(int) * game->ncolumns);
	uint64 key = cknn_mix(cknn_mix(game->asked->seed) + row);

	for (int i = 0; i < game->ncolumns; i++)
	{
		int other = (int) (cknn_mix(key + i) % (i + 1));

		places[i] = i;
		places[i] = places[other];
		places[other] = i;
	}
	return places;
}

/*
 * Whether a mixture has the query's value in a column.  With few columns, its number is
 * a set of bits.  Otherwise mixture m has the first m of the order, and mixture
 * ncolumns + m has the last m.  So mixture 0 is always the background row itself.
 */
static bool
has_own_value(const Game *game, const int *places, int mixture, int column)
{
	if (game->ncolumns <= MAX_EXACT_COLUMNS)
		return (mixture >> column) & 1;
	return mixture <= game->ncolumns ? places[column] < mixture
									 : places[column] >= 2 * game->ncolumns - mixture;
}

static void
predict_mixtures(Game *game)
{
	const CknnModel *model = game->predictor->model;
	CknnPipeline pipeline = {model->features, cknn_query_transform(model)};
	CknnCells others = cknn_cells_make(game->ncolumns);
	CknnCells mixed = cknn_cells_make(game->ncolumns);
	CknnQuery *block = palloc(sizeof(CknnQuery) * (BLOCK_ROWS + game->nmixtures));
	MemoryContext vectors = AllocSetContextCreate(CurrentMemoryContext, "cknn mixtures",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "cknn mixture",
												  ALLOCSET_DEFAULT_SIZES);
	int count = 0;

	for (int row = 0; row < list_length(game->background); row++)
	{
		const NullableDatum *values = list_nth(game->background, row);
		const int *places = draw_places(game, row);

		for (int i = 0; i < game->ncolumns; i++)
		{
			const CknnFeature *feature = list_nth(model->features, i);

			cknn_named_set_cell(
				&others.each[i], feature,
				(CknnValue){feature->base_type, values[i].value, values[i].isnull});
			if (!cknn_feature_is_symbolic(feature))
				cknn_cell_reader(&others, &others.each[i]);
		}
		for (int mixture = 0; mixture < game->nmixtures; mixture++, count++)
		{
			const CknnVector *vector;

			CHECK_FOR_INTERRUPTS();
			for (int i = 0; i < game->ncolumns; i++)
				mixed.each[i] = has_own_value(game, places, mixture, i)
									? game->asked->cells->each[i]
									: others.each[i];
			mixed.context = scratch;
			MemoryContextSwitchTo(scratch);
			vector = cknn_pipeline_require(&pipeline, &mixed);
			MemoryContextSwitchTo(vectors);
			block[count] = (CknnQuery){.scope = game->asked->query->scope,
									   .operands = game->asked->query->operands};
			if (vector != NULL)
				cknn_query_set_vector(
					&block[count], model,
					memcpy(palloc(VARSIZE(vector)), vector, VARSIZE(vector)));
			MemoryContextSwitchTo(game->context);
			MemoryContextReset(scratch);
		}
		if (count >= BLOCK_ROWS || row == list_length(game->background) - 1)
		{
			cknn_search_block(game->predictor, block, count, note_outcome, game);
			MemoryContextReset(vectors);
			count = 0;
		}
	}
}

/* Predicts the mixtures.  One that got no votes counts as the mean of the others. */
static void
play(Game *game, int nmixtures)
{
	CknnMoments known = {0};

	game->nmixtures = nmixtures;
	game->outcomes = palloc(sizeof(double) * nmixtures * list_length(game->background));
	game->noutcomes = 0;
	predict_mixtures(game);

	for (int i = 0; i < game->noutcomes; i++)
		if (!isnan(game->outcomes[i]))
			cknn_moments_add(&known, game->outcomes[i]);
	for (int i = 0; i < game->noutcomes; i++)
		if (isnan(game->outcomes[i]))
			game->outcomes[i] = cknn_moments_mean(&known);
}

static int
by_outcome(const void *left, const void *right, void *outcomes)
{
	int a = *(const int *) left;
	int b = *(const int *) right;
	int order = float8_cmp_internal(((double *) outcomes)[a], ((double *) outcomes)[b]);

	return order != 0 ? order : a - b;
}

/*
 * A few rows at random would misjudge the mean of a skewed target.  So the pool is cut
 * into runs by its own predictions, and each run gives the row that is nearest to its
 * mean.
 */
static void
thin_background(Game *game)
{
	int npooled = list_length(game->background);
	int nwanted = game->asked->nsampled;
	int *order = palloc(sizeof(int) * npooled);
	List *kept = NIL;

	play(game, 1);
	for (int i = 0; i < npooled; i++)
		order[i] = i;
	qsort_arg(order, npooled, sizeof(int), by_outcome, game->outcomes);
	for (int run = 0; run < nwanted; run++)
	{
		int first = run * npooled / nwanted;
		int end = (run + 1) * npooled / nwanted;
		int best = order[first];
		double mean = 0;

		for (int i = first; i < end; i++)
			mean += game->outcomes[order[i]] / (end - first);
		for (int i = first; i < end; i++)
			if (fabs(game->outcomes[order[i]] - mean) <
				fabs(game->outcomes[best] - mean))
				best = order[i];
		kept = lappend(kept, list_nth(game->background, best));
	}
	game->background = kept;
}

/* A column's effect, given the outcomes of one background row's mixtures */
static double
find_effect(const Game *game, const double *outcomes, const int *places, int column)
{
	int ncolumns = game->ncolumns;
	int before = places[column];
	int after = ncolumns - 1 - before;
	double effect = 0;

	if (ncolumns > MAX_EXACT_COLUMNS)
		return (outcomes[before + 1] - outcomes[before] +
				outcomes[before == 0 ? ncolumns : ncolumns + after + 1] -
				outcomes[after == 0 ? 0 : ncolumns + after]) /
			   2;
	for (int set = 0; set < game->nmixtures; set++)
	{
		int size = pg_number_of_ones[set];

		/* The share of all orders in which just this set comes before the column */
		if (!has_own_value(game, places, set, column))
			effect += (outcomes[set | 1 << column] - outcomes[set]) * tgamma(size + 1) *
					  tgamma(ncolumns - size) / tgamma(ncolumns + 1);
	}
	return effect;
}

double *
cknn_explanation_run(CknnPredictor *predictor, const CknnExplanation *asked)
{
	int ncolumns = list_length(predictor->model->features);
	Game game = {asked, predictor, ncolumns, CurrentMemoryContext};
	double *effects = palloc0(sizeof(double) * (ncolumns + 1));
	int nrows;

	read_background(&game);
	if (list_length(game.background) > asked->nsampled)
		thin_background(&game);
	nrows = list_length(game.background);
	play(&game, ncolumns <= MAX_EXACT_COLUMNS ? 1 << ncolumns : 2 * ncolumns);
	for (int row = 0; row < nrows; row++)
	{
		const double *outcomes = game.outcomes + (Size) row * game.nmixtures;
		const int *places = draw_places(&game, row);

		for (int i = 0; i < ncolumns; i++)
			effects[i] += find_effect(&game, outcomes, places, i) / nrows;
		effects[ncolumns] += outcomes[0] / nrows;
	}
	return effects;
}

/*
 * nibbles.c
 *		The heads of places' offsets from their centers, at four bits for each value.
 *
 * A row and a query are both taken as offsets from the row's center, so their heads are
 * no farther apart than they are: see heads.c.  Where the spectrum is flat, a head is
 * the whole offset.  Each head is rounded and keeps the norm of its error, which the
 * kernel subtracts.  RaBitQ (Gao and Long, 2024) also ranks by a few bits of each
 * offset, but its bound is only probable, where this one is certain.
 *
 * The kernel finds a squared distance from two squared norms and a dot product, in
 * float4.  Its roundings come to less than 16 roundoffs of the norms' sum, so the norms
 * are stored smaller by NORM_MARGIN.  An offset that float4 cannot square gets a bound
 * of 0, and what underflows is covered by LEAST_ERROR.
 */
#include "core/nibbles.h"

#include "core/host.h"
#include "core/pca.h"
#include "core/select.h"

#define NORM_MARGIN 0x1p-19
#define LEAST_ERROR 0x1p-50
#define LEAST_UNIT 0x1p-60

#define ROW_LEVELS 16
#define QUERY_LEVELS 255

/* The best step for 16 levels of a normal variable, in deviations (Max, 1960) */
#define NORMAL_STEP 0.335

/*
 * A head has the fewest components, in steps of COMPONENT_STEP, that hold this share of
 * an offset's squared norm.  If that takes over half of the dimensions, the head is the
 * whole offset.
 */
#define WANTED_SHARE 0.75
#define COMPONENT_STEP 32

/* One sampled place in this many is held out, to test the components on. */
#define JUDGE_EVERY 9
#define PLACES_PER_COMPONENT 4
#define ITERATIONS 2

/* Bounds the float8 error of two places' coordinates, relative to either one's norm */
#define CANCELLATION 0x1p-34

struct CknnNibbler
{
	const CknnRoutines *routines;
	CknnNibbleFrame frame;
	size_t width;
	float *offsets;
	double *norms_sq;
	float *values; /* the offsets themselves, if there is no rotation */

	/* For one head */
	float *zeros;
	float *rounded;
	int *levels;
};

/* Turns each place into the direction of its offset.  Returns the median norm. */
static double
take_directions(const CknnClusters *clusters, float *places, int count)
{
	size_t ndims = clusters->space.ndims;
	int *nearest = CKNN_ALLOC(int, count);
	CknnKeyed *exponents = CKNN_ALLOC(CknnKeyed, count);
	int nexponents = 0;

	cknn_clusters_assign(clusters, places, count, nearest);
	for (int i = 0; i < count; i++, places += ndims)
	{
		const float *center = cknn_clusters_center(clusters, nearest[i]);
		double norm =
			sqrt(clusters->space.kernel.routines->l2sq(places, center, ndims));
		double factor = norm > 0 ? 1 / norm : 0;

		for (size_t j = 0; j < ndims; j++)
			places[j] = (float) (((double) places[j] - center[j]) * factor);
		if (norm > 0)
			exponents[nexponents++].key = (float) ilogb(norm);
	}
	if (nexponents == 0)
		return 1;
	cknn_partition(exponents, nexponents, nexponents / 2);
	return ldexp(1, (int) exponents[nexponents / 2].key);
}

/* The number of components that hold WANTED_SHARE, or 0 if the basis has too few */
static int
count_components(const CknnRotation *rotation, const CknnRoutines *routines,
				 const float *directions, int count)
{
	float *values = cknn_host_alloc(count, sizeof(float) * rotation->ncomponents);
	size_t nvalues = (size_t) count * rotation->ndims;
	double total = routines->products(directions, directions, nvalues).aa;
	double held = 0;

	cknn_blas_dots(rotation->basis, rotation->ncomponents, directions, count,
				   rotation->ndims, values);
	for (int done = 0; done < rotation->ncomponents; done += COMPONENT_STEP)
	{
		const float *step = values + (size_t) done * count;

		held += routines->products(step, step, (size_t) COMPONENT_STEP * count).aa;
		if (held > WANTED_SHARE * total)
			return done + COMPONENT_STEP;
	}
	return 0;
}

void
cknn_nibbles_fit(CknnNibbleFrame *frame, const CknnClusters *clusters, float *places,
				 int nplaces)
{
	const CknnRoutines *routines = clusters->space.kernel.routines;
	CknnRotation *rotation = &frame->rotation;
	int ndims = clusters->space.ndims;
	size_t nbytes = sizeof(float) * ndims;
	int count = CKNN_MIN(nplaces, CKNN_NIBBLE_SAMPLE);
	int most = CKNN_MIN(CKNN_MIN(ndims / 2, count / PLACES_PER_COMPONENT),
						CKNN_MAX_NIBBLE_COMPONENTS);
	int njudged = 0;
	float *judged;

	for (size_t i = 0; i < (size_t) count; i++)
		memmove(places + i * ndims, places + i * nplaces / count * ndims, nbytes);
	*frame = (CknnNibbleFrame){{ndims}, 1 / take_directions(clusters, places, count)};
	most -= most % COMPONENT_STEP;
	if (most == 0)
		return;

	judged = cknn_host_alloc(count / JUDGE_EVERY, nbytes);
	for (size_t i = 0; i < (size_t) count; i++)
		memmove((i + 1) % JUDGE_EVERY == 0 ? judged + (size_t) njudged++ * ndims
										   : places + (i - njudged) * ndims,
				places + i * ndims, nbytes);
	*rotation = (CknnRotation){ndims, most, cknn_host_alloc(most, nbytes)};
	rotation->ncomponents = cknn_principal_directions(places, count - njudged, ndims,
													  most, ITERATIONS, rotation->basis)
								? count_components(rotation, routines, judged, njudged)
								: 0;
	if (rotation->ncomponents == 0 || !cknn_rotation_measure(rotation, routines))
		*rotation = (CknnRotation){ndims};
}

CknnNibbler *
cknn_nibbler_create(const CknnSpace *space, const CknnNibbleFrame *frame, int capacity)
{
	CknnNibbler *nibbler = CKNN_ALLOC(CknnNibbler, 1);
	size_t width = cknn_nibbles_width(frame);
	size_t ncodes = cknn_nibbles_nruns(frame) * CKNN_NIBBLE_RUN;

	*nibbler = (CknnNibbler){space->kernel.routines,
							 *frame,
							 width,
							 cknn_host_alloc(capacity, sizeof(float) * space->ndims),
							 CKNN_ALLOC(double, capacity),
							 .zeros = CKNN_ALLOC_ZERO(float, width),
							 .rounded = CKNN_ALLOC(float, width),
							 .levels = CKNN_ALLOC_ZERO(int, ncodes)};
	nibbler->values = frame->rotation.ncomponents > 0
						  ? cknn_host_alloc(capacity, sizeof(float) * width)
						  : nibbler->offsets;
	return nibbler;
}

/* Bounds the error of an offset's head that was computed in float4. */
static double
slack_of(const CknnNibbler *nibbler, double norm_sq)
{
	return (nibbler->frame.rotation.error + 2 * CKNN_ROUNDOFF) * sqrt(norm_sq);
}

static uint32_t
upper_bits(float value)
{
	uint32_t bits;

	memcpy(&bits, &value, sizeof(bits));
	return bits & 0xFFFF0000;
}

/* Rounds toward zero to a float's upper 16 bits, which is all that a row stores. */
static float
shorten(float value)
{
	return cknn_terms_unpack(upper_bits(value), 0).unit;
}

/*
 * Packs each term into 16 bits.  The unit and the rest were shortened already.  The
 * norm is rounded down and the error up, so that the bound stays a lower one.
 */
static void
pack_terms(CknnNibbleTerms terms, CknnNibbles *head)
{
	head->unit_error = upper_bits(terms.unit) |
					   ((upper_bits(terms.error) >> 16) + !isinf(terms.error));
	head->norm_rest = upper_bits(terms.norm_sq) | upper_bits(terms.rest) >> 16;
}

/* Sets the rest and its error, for values that are within slack of the true ones. */
static CknnNibbleTerms
close_head(const CknnNibbler *nibbler, double head_sq, double norm_sq, double slack)
{
	double error = slack;
	float rest = nibbler->frame.rotation.ncomponents > 0
					 ? cknn_head_rest(norm_sq, head_sq, slack, &error)
					 : 0;

	return (CknnNibbleTerms){.rest = rest, .error = (float) error};
}

/*
 * Rounds a head to nibbler->levels, which stand for evenly spaced values about 0.  With
 * few levels, clipping the largest values a little makes the error less.
 */
static CknnNibbleTerms
round_head(CknnNibbler *nibbler, const float *restrict values, double norm_sq,
		   double slack, int nlevels)
{
	const CknnRoutines *routines = nibbler->routines;
	size_t width = nibbler->width;
	float *restrict rounded = nibbler->rounded;
	int *restrict levels = nibbler->levels;
	double head_sq = routines->l2sq(values, nibbler->zeros, width);
	CknnNibbleTerms terms = close_head(nibbler, head_sq, norm_sq, slack);
	float top = (float) (nlevels - 1);
	double step = routines->linf(values, nibbler->zeros, width) / (top / 2);
	double rounded_sq;
	float factor;

	terms.unit = (float) CKNN_MAX(step, LEAST_UNIT);
	if (nlevels == ROW_LEVELS)
	{
		step =
			CKNN_MIN(step, (step + NORMAL_STEP * sqrt(head_sq / (double) width)) / 2);
		terms.unit = shorten((float) CKNN_MAX(step, LEAST_UNIT));
		terms.error += terms.rest - shorten(terms.rest);
		terms.rest = shorten(terms.rest);
	}
	factor = 1 / terms.unit;
	for (size_t i = 0; i < width; i++)
		levels[i] = (int) (values[i] * factor + (top + 1) / 2);
	for (size_t i = 0; i < width; i++)
	{
		levels[i] = CKNN_MIN(CKNN_MAX(levels[i], 0), nlevels - 1);
		rounded[i] = ((float) levels[i] - top / 2) * terms.unit;
	}

	rounded_sq = routines->l2sq(rounded, nibbler->zeros, width);
	terms.norm_sq =
		(float) ((rounded_sq + (double) terms.rest * terms.rest) * (1 - NORM_MARGIN));
	terms.error = (float) ((terms.error + sqrt(routines->l2sq(values, rounded, width)) +
							CKNN_ROUNDOFF * sqrt(rounded_sq) + LEAST_ERROR) *
						   (1 + NORM_MARGIN));
	return terms;
}

static void
scale_offset(const CknnNibbler *nibbler, const float *place, const float *center,
			 float *restrict offset)
{
	double scale = nibbler->frame.scale;

	for (int i = 0; i < nibbler->frame.rotation.ndims; i++)
		offset[i] = (float) (((double) place[i] - center[i]) * scale);
}

/* Finds the values of the first count offsets.  Those that are too large become 0. */
static void
rotate_offsets(CknnNibbler *nibbler, int count)
{
	const CknnRotation *rotation = &nibbler->frame.rotation;
	size_t ndims = rotation->ndims;

	for (int i = 0; i < count; i++)
		if (!(nibbler->norms_sq[i] < CKNN_HUGE_SQ))
			memset(nibbler->offsets + i * ndims, 0, sizeof(float) * ndims);
	if (rotation->ncomponents > 0)
		cknn_blas_dots(nibbler->offsets, count, rotation->basis, rotation->ncomponents,
					   rotation->ndims, nibbler->values);
}

void
cknn_nibbles_encode(CknnNibbler *nibbler, const CknnClusters *clusters,
					const float *places, const int *nearest, int count,
					CknnNibbles *heads)
{
	size_t ndims = clusters->space.ndims;
	size_t nbytes = cknn_nibbles_nbytes(&nibbler->frame);
	double scale = nibbler->frame.scale;

	for (int i = 0; i < count; i++, places += ndims)
	{
		const float *center = cknn_clusters_center(clusters, nearest[i]);

		nibbler->norms_sq[i] =
			nibbler->routines->l2sq(places, center, ndims) * scale * scale;
		scale_offset(nibbler, places, center, nibbler->offsets + i * ndims);
	}
	rotate_offsets(nibbler, count);

	memset(heads, 0, nbytes * count);
	for (int i = 0; i < count; i++)
	{
		CknnNibbles *head = (CknnNibbles *) ((char *) heads + i * nbytes);
		double norm_sq = nibbler->norms_sq[i];
		const int *run = nibbler->levels;

		if (norm_sq >= CKNN_HUGE_SQ)
		{
			pack_terms((CknnNibbleTerms){.error = INFINITY}, head);
			continue;
		}
		pack_terms(round_head(nibbler, nibbler->values + i * nibbler->width, norm_sq,
							  slack_of(nibbler, norm_sq), ROW_LEVELS),
				   head);
		for (size_t j = 0; j < nbytes - sizeof(CknnNibbles);
			 j += CKNN_CODE_RUN, run += CKNN_NIBBLE_RUN)
			for (int k = 0; k < CKNN_CODE_RUN; k++)
				head->codes[j + k] = (uint8_t) (run[k] | run[k + CKNN_CODE_RUN] << 4);
	}
}

void
cknn_nibbles_put(const CknnNibbleFrame *frame, const CknnNibbles *head,
				 CknnNibbleBlock *block, int row)
{
	block->unit_error[row] = head->unit_error;
	block->norm_rest[row] = head->norm_rest;
	for (size_t run = 0; run < cknn_nibbles_nruns(frame); run++)
		memcpy(block->codes[run][row], head->codes + run * CKNN_CODE_RUN,
			   CKNN_CODE_RUN);
}

/*
 * Compares a row's stored head with the head of its residual, which the caller has put
 * in the nibbler's slot of the same number.  The residual is within error of the place.
 */
static bool
head_agrees(CknnNibbler *nibbler, const CknnNibbleBlock *block, int row, double error)
{
	const CknnRoutines *routines = nibbler->routines;
	const float *values = nibbler->values + row * nibbler->width;
	double norm_sq = nibbler->norms_sq[row];
	CknnNibbleTerms own =
		close_head(nibbler, routines->l2sq(values, nibbler->zeros, nibbler->width),
				   norm_sq, slack_of(nibbler, norm_sq));
	CknnNibbleTerms stored =
		cknn_terms_unpack(block->unit_error[row], block->norm_rest[row]);
	double rest = stored.rest;
	double rounded_sq;
	double dist_sq;

	for (size_t i = 0; i < nibbler->width; i++)
	{
		int byte = block->codes[i / CKNN_NIBBLE_RUN][row][i % CKNN_CODE_RUN];
		int level = i % CKNN_NIBBLE_RUN < CKNN_CODE_RUN ? byte & 15 : byte >> 4;

		nibbler->rounded[i] = ((float) level - 7.5F) * stored.unit;
	}
	rounded_sq =
		routines->l2sq(nibbler->rounded, nibbler->zeros, nibbler->width) + rest * rest;
	dist_sq = routines->l2sq(values, nibbler->rounded, nibbler->width) +
			  (rest - own.rest) * (rest - own.rest);
	return stored.norm_sq <= rounded_sq + CKNN_TINY_SQ &&
		   sqrt(dist_sq) <= (stored.error + own.error + error) * (1 + NORM_MARGIN);
}

bool
cknn_nibbles_agree(CknnNibbler *nibbler, const CknnNibbleBlock *block,
				   const CknnResidual *const *residuals, int count)
{
	size_t ndims = nibbler->frame.rotation.ndims;
	double scale = nibbler->frame.scale;

	for (int row = 0; row < count; row++)
	{
		const CknnResidual *residual = residuals[row];
		double unit;

		nibbler->norms_sq[row] = INFINITY;
		if (residual == NULL)
			continue;
		unit = residual->unit * scale;
		nibbler->norms_sq[row] = residual->sum_sq * unit * unit;
		for (size_t i = 0; i < ndims; i++)
			nibbler->offsets[row * ndims + i] = (float) (residual->codes[i] * unit);
	}
	rotate_offsets(nibbler, count);
	for (int row = 0; row < count; row++)
		if (residuals[row] != NULL && nibbler->norms_sq[row] < CKNN_HUGE_SQ &&
			!head_agrees(nibbler, block, row, residuals[row]->error * scale))
			return false;
	return true;
}

CknnTurnedPlace
cknn_turned_place(const CknnNibbler *nibbler, const float *place)
{
	const CknnRotation *rotation = &nibbler->frame.rotation;
	CknnTurnedPlace made = {place, CKNN_ALLOC(double, rotation->ncomponents)};

	cknn_rotation_turn(rotation, nibbler->routines, place, made.turned);
	if (rotation->ncomponents > 0)
		made.slack =
			CANCELLATION * nibbler->frame.scale *
			sqrt(nibbler->routines->products(place, place, rotation->ndims).aa);
	return made;
}

void
cknn_nibble_query_init(CknnNibbleQuery *query, const CknnNibbleFrame *frame)
{
	size_t nruns = cknn_nibbles_nruns(frame);

	*query = (CknnNibbleQuery){
		.nruns = nruns, .codes = CKNN_ALLOC_ZERO(int8_t, nruns * CKNN_NIBBLE_RUN)};
}

void
cknn_nibble_query_set(CknnNibbler *nibbler, CknnNibbleQuery *query,
					  const CknnTurnedPlace *place, const float *center,
					  const double *turned_center)
{
	double scale = nibbler->frame.scale;
	double norm_sq =
		nibbler->routines->l2sq(place->place, center, nibbler->frame.rotation.ndims) *
		scale * scale;
	size_t width = nibbler->width;
	float *restrict values = nibbler->values;
	int8_t *restrict codes = query->codes;
	const int *levels = nibbler->levels;
	int sum = 0;

	if (norm_sq >= CKNN_HUGE_SQ || place->slack * place->slack >= CKNN_HUGE_SQ)
	{
		query->terms = (CknnNibbleTerms){.error = INFINITY};
		return;
	}
	if (nibbler->frame.rotation.ncomponents == 0)
		scale_offset(nibbler, place->place, center, values);
	else
		for (size_t i = 0; i < width; i++)
			values[i] = (float) ((place->turned[i] - turned_center[i]) * scale);
	query->terms = round_head(nibbler, values, norm_sq,
							  slack_of(nibbler, norm_sq) + place->slack, QUERY_LEVELS);
	for (size_t i = 0; i < width; i++)
	{
		codes[i] = (int8_t) (levels[i] - QUERY_LEVELS / 2);
		sum += codes[i];
	}
	query->sum = sum;
}

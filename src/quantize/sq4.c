/*
 * sq4.c
 *		The prefixes of points' offsets from their centers, at four bits for each value.
 *
 * A row and a query are both taken as offsets from the row's center, so their prefixes
 * are no farther apart than they are: see prefix.c.  Where the spectrum is flat, a
 * prefix is the whole offset.  Each prefix is rounded and keeps the norm of its error,
 * which the kernel subtracts.  RaBitQ (Gao and Long, 2024) also ranks by a few bits of
 * each offset, but its bound is only probable, where this one is certain.
 *
 * The kernel finds a squared distance from two squared norms and a dot product, in
 * float4.  Its roundings come to less than 16 roundoffs of the norms' sum, so the norms
 * are stored smaller by NORM_MARGIN.  An offset that float4 cannot square gets a bound
 * of 0, and what underflows is covered by LEAST_ERROR.
 */
#include "quantize/sq4.h"

#include "knn/select.h"
#include "learn/pca.h"

#define NORM_MARGIN 0x1p-19
#define LEAST_ERROR 0x1p-50
#define LEAST_UNIT 0x1p-60

#define ROW_LEVELS 16
#define QUERY_LEVELS 255

/* The best step for 16 levels of a normal variable, in deviations (Max, 1960) */
#define NORMAL_STEP 0.335

/*
 * A prefix has the fewest components, in steps of COMPONENT_STEP, that hold this share
 * of an offset's squared norm.  If that takes over half of the dimensions, the prefix
 * is the whole offset.
 */
#define WANTED_SHARE 0.75
#define COMPONENT_STEP 32

/* One sampled point in this many is held out, to test the components on. */
#define JUDGE_EVERY 9
#define POINTS_PER_COMPONENT 4
#define ITERATIONS 2

/* Bounds the float8 error of two points' coordinates, relative to either one's norm */
#define CANCELLATION 0x1p-34

struct CknnSq4Coder
{
	const CknnRoutines *routines;
	CknnSq4Frame frame;
	size_t width;
	float *offsets;
	double *norms_sq;
	float *values; /* the offsets themselves, if there is no rotation */

	/* For one prefix */
	float *zeros;
	float *rounded;
	int *levels;
};

/*
 * Turns each point into the direction of its offset.  Returns the offsets' median norm,
 * rounded down to a power of two.
 */
static double
take_directions(const CknnClusters *clusters, float *points, int count)
{
	size_t ndims = clusters->space.ndims;
	int *nearest = CKNN_ALLOC(int, count);
	CknnKeyed *exponents = CKNN_ALLOC(CknnKeyed, count);
	int nexponents = 0;

	cknn_clusters_assign(clusters, points, count, nearest);
	for (int i = 0; i < count; i++, points += ndims)
	{
		const float *center = cknn_clusters_center(clusters, nearest[i]);
		double norm =
			sqrt(clusters->space.kernel.routines->l2sq(points, center, ndims));
		double factor = norm > 0 ? 1 / norm : 0;

		for (size_t j = 0; j < ndims; j++)
			points[j] = (float) (((double) points[j] - center[j]) * factor);
		if (norm > 0)
			exponents[nexponents++].key = (float) ilogb(norm);
	}
	if (nexponents == 0)
		return 1;
	cknn_partition(exponents, nexponents, nexponents / 2);
	return ldexp(1, (int) exponents[nexponents / 2].key);
}

void
cknn_sq4_fit(CknnSq4Frame *frame, const CknnClusters *clusters, float *points,
			 int npoints)
{
	const CknnRoutines *routines = clusters->space.kernel.routines;
	CknnRotation *rotation = &frame->rotation;
	int ndims = clusters->space.ndims;
	size_t nbytes = sizeof(float) * ndims;
	int count = CKNN_MIN(npoints, CKNN_SQ4_SAMPLE);
	int most = CKNN_MIN(CKNN_MIN(ndims / 2, count / POINTS_PER_COMPONENT),
						CKNN_MAX_SQ4_COMPONENTS);
	int njudged = 0;
	float *judged;

	for (size_t i = 0; i < (size_t) count; i++)
		memmove(points + i * ndims, points + i * npoints / count * ndims, nbytes);
	*frame = (CknnSq4Frame){{ndims}, 1 / take_directions(clusters, points, count)};
	most -= most % COMPONENT_STEP;
	if (most == 0)
		return;

	judged = cknn_host_alloc(count / JUDGE_EVERY, nbytes);
	for (size_t i = 0; i < (size_t) count; i++)
		memmove((i + 1) % JUDGE_EVERY == 0 ? judged + (size_t) njudged++ * ndims
										   : points + (i - njudged) * ndims,
				points + i * ndims, nbytes);
	*rotation = (CknnRotation){ndims, 0, cknn_host_alloc(most, nbytes)};

	/* Keep the components that hold WANTED_SHARE, or none if the basis has too few. */
	if (cknn_principal_directions(points, count - njudged, ndims, most, ITERATIONS,
								  rotation->basis))
	{
		float *values = cknn_host_alloc(njudged, sizeof(float) * most);
		double total = routines->products(judged, judged, (size_t) njudged * ndims).aa;
		double held = 0;

		cknn_blas_dots(rotation->basis, most, judged, njudged, ndims, values);
		for (int done = 0; done < most && rotation->ncomponents == 0;
			 done += COMPONENT_STEP)
		{
			const float *step = values + (size_t) done * njudged;

			held +=
				routines->products(step, step, (size_t) COMPONENT_STEP * njudged).aa;
			if (held > WANTED_SHARE * total)
				rotation->ncomponents = done + COMPONENT_STEP;
		}
	}
	if (rotation->ncomponents == 0 || !cknn_rotation_measure(rotation, routines))
		*rotation = (CknnRotation){ndims};
}

CknnSq4Coder *
cknn_sq4_coder_create(const CknnSpace *space, const CknnSq4Frame *frame, int capacity)
{
	CknnSq4Coder *coder = CKNN_ALLOC(CknnSq4Coder, 1);
	size_t width = cknn_sq4_width(frame);
	size_t ncodes = cknn_sq4_nruns(frame) * CKNN_SQ4_RUN;

	*coder = (CknnSq4Coder){space->kernel.routines,
							*frame,
							width,
							cknn_host_alloc(capacity, sizeof(float) * space->ndims),
							CKNN_ALLOC(double, capacity),
							.zeros = CKNN_ALLOC_ZERO(float, width),
							.rounded = CKNN_ALLOC(float, width),
							.levels = CKNN_ALLOC_ZERO(int, ncodes)};
	coder->values = frame->rotation.ncomponents > 0
						? cknn_host_alloc(capacity, sizeof(float) * width)
						: coder->offsets;
	return coder;
}

/* Bounds the error of an offset's prefix that was computed in float4. */
static double
slack_of(const CknnSq4Coder *coder, double norm_sq)
{
	return (coder->frame.rotation.error + 2 * CKNN_ROUNDOFF) * sqrt(norm_sq);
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
pack_terms(CknnSq4Terms terms, CknnSq4 *prefix)
{
	prefix->unit_error = upper_bits(terms.unit) |
						 ((upper_bits(terms.error) >> 16) + !isinf(terms.error));
	prefix->norm_rest = upper_bits(terms.norm_sq) | upper_bits(terms.rest) >> 16;
}

/* Sets the rest and its error, for values that are within slack of the true ones. */
static CknnSq4Terms
close_prefix(const CknnSq4Coder *coder, double prefix_sq, double norm_sq, double slack)
{
	double error = slack;
	float rest = coder->frame.rotation.ncomponents > 0
					 ? cknn_prefix_rest(norm_sq, prefix_sq, slack, &error)
					 : 0;

	return (CknnSq4Terms){.rest = rest, .error = (float) error};
}

/*
 * Rounds a prefix to coder->levels, which stand for evenly spaced values about 0.  With
 * few levels, clipping the largest values a little makes the error less.
 */
static CknnSq4Terms
round_prefix(CknnSq4Coder *coder, const float *restrict values, double norm_sq,
			 double slack, int nlevels)
{
	const CknnRoutines *routines = coder->routines;
	size_t width = coder->width;
	float *restrict rounded = coder->rounded;
	int *restrict levels = coder->levels;
	double prefix_sq = routines->l2sq(values, coder->zeros, width);
	CknnSq4Terms terms = close_prefix(coder, prefix_sq, norm_sq, slack);
	float top = (float) (nlevels - 1);
	double step = routines->linf(values, coder->zeros, width) / (top / 2);
	double rounded_sq;
	float factor;

	terms.unit = (float) CKNN_MAX(step, LEAST_UNIT);
	if (nlevels == ROW_LEVELS)
	{
		step =
			CKNN_MIN(step, (step + NORMAL_STEP * sqrt(prefix_sq / (double) width)) / 2);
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

	rounded_sq = routines->l2sq(rounded, coder->zeros, width);
	terms.norm_sq =
		(float) ((rounded_sq + (double) terms.rest * terms.rest) * (1 - NORM_MARGIN));
	terms.error = (float) ((terms.error + sqrt(routines->l2sq(values, rounded, width)) +
							CKNN_ROUNDOFF * sqrt(rounded_sq) + LEAST_ERROR) *
						   (1 + NORM_MARGIN));
	return terms;
}

static void
scale_offset(const CknnSq4Coder *coder, const float *point, const float *center,
			 float *restrict offset)
{
	double scale = coder->frame.scale;

	for (int i = 0; i < coder->frame.rotation.ndims; i++)
		offset[i] = (float) (((double) point[i] - center[i]) * scale);
}

/* Finds the values of the first count offsets.  Those that are too large become 0. */
static void
rotate_offsets(CknnSq4Coder *coder, int count)
{
	const CknnRotation *rotation = &coder->frame.rotation;
	size_t ndims = rotation->ndims;

	for (int i = 0; i < count; i++)
		if (!(coder->norms_sq[i] < CKNN_HUGE_SQ))
			memset(coder->offsets + i * ndims, 0, sizeof(float) * ndims);
	if (rotation->ncomponents > 0)
		cknn_blas_dots(coder->offsets, count, rotation->basis, rotation->ncomponents,
					   rotation->ndims, coder->values);
}

void
cknn_sq4_encode(CknnSq4Coder *coder, const CknnClusters *clusters, const float *points,
				const int *nearest, int count, CknnSq4 *prefixes)
{
	size_t ndims = clusters->space.ndims;
	size_t nbytes = cknn_sq4_nbytes(&coder->frame);
	double scale = coder->frame.scale;

	for (int i = 0; i < count; i++, points += ndims)
	{
		const float *center = cknn_clusters_center(clusters, nearest[i]);

		coder->norms_sq[i] =
			coder->routines->l2sq(points, center, ndims) * scale * scale;
		scale_offset(coder, points, center, coder->offsets + i * ndims);
	}
	rotate_offsets(coder, count);

	memset(prefixes, 0, nbytes * count);
	for (int i = 0; i < count; i++)
	{
		CknnSq4 *prefix = (CknnSq4 *) ((char *) prefixes + i * nbytes);
		double norm_sq = coder->norms_sq[i];
		const int *run = coder->levels;

		if (norm_sq >= CKNN_HUGE_SQ)
		{
			pack_terms((CknnSq4Terms){.error = INFINITY}, prefix);
			continue;
		}
		pack_terms(round_prefix(coder, coder->values + i * coder->width, norm_sq,
								slack_of(coder, norm_sq), ROW_LEVELS),
				   prefix);
		for (size_t j = 0; j < nbytes - sizeof(CknnSq4);
			 j += CKNN_CODE_RUN, run += CKNN_SQ4_RUN)
			for (int k = 0; k < CKNN_CODE_RUN; k++)
				prefix->codes[j + k] = (uint8_t) (run[k] | run[k + CKNN_CODE_RUN] << 4);
	}
}

void
cknn_sq4_put(const CknnSq4Frame *frame, const CknnSq4 *prefix, CknnSq4Block *block,
			 int row)
{
	block->unit_error[row] = prefix->unit_error;
	block->norm_rest[row] = prefix->norm_rest;
	for (size_t run = 0; run < cknn_sq4_nruns(frame); run++)
		memcpy(block->codes[run][row], prefix->codes + run * CKNN_CODE_RUN,
			   CKNN_CODE_RUN);
}

/*
 * Compares a row's stored prefix with the prefix of its residual, which the caller has
 * put in the coder's slot of the same number.  The residual is within error of the
 * point.
 */
static bool
prefix_agrees(CknnSq4Coder *coder, const CknnSq4Block *block, int row, double error)
{
	const CknnRoutines *routines = coder->routines;
	const float *values = coder->values + row * coder->width;
	double norm_sq = coder->norms_sq[row];
	CknnSq4Terms own =
		close_prefix(coder, routines->l2sq(values, coder->zeros, coder->width), norm_sq,
					 slack_of(coder, norm_sq));
	CknnSq4Terms stored =
		cknn_terms_unpack(block->unit_error[row], block->norm_rest[row]);
	double rest = stored.rest;
	double rounded_sq;
	double dist_sq;

	for (size_t i = 0; i < coder->width; i++)
	{
		int byte = block->codes[i / CKNN_SQ4_RUN][row][i % CKNN_CODE_RUN];
		int level = i % CKNN_SQ4_RUN < CKNN_CODE_RUN ? byte & 15 : byte >> 4;

		coder->rounded[i] = ((float) level - 7.5F) * stored.unit;
	}
	rounded_sq =
		routines->l2sq(coder->rounded, coder->zeros, coder->width) + rest * rest;
	dist_sq = routines->l2sq(values, coder->rounded, coder->width) +
			  (rest - own.rest) * (rest - own.rest);
	return stored.norm_sq <= rounded_sq + CKNN_TINY_SQ &&
		   sqrt(dist_sq) <= (stored.error + own.error + error) * (1 + NORM_MARGIN);
}

bool
cknn_sq4_agree(CknnSq4Coder *coder, const CknnSq4Block *block,
			   const CknnResidual *const *residuals, int count)
{
	size_t ndims = coder->frame.rotation.ndims;
	double scale = coder->frame.scale;

	for (int row = 0; row < count; row++)
	{
		const CknnResidual *residual = residuals[row];
		double unit;

		coder->norms_sq[row] = INFINITY;
		if (residual == NULL)
			continue;
		unit = residual->unit * scale;
		coder->norms_sq[row] = residual->sum_sq * unit * unit;
		for (size_t i = 0; i < ndims; i++)
			coder->offsets[row * ndims + i] = (float) (residual->codes[i] * unit);
	}
	rotate_offsets(coder, count);
	for (int row = 0; row < count; row++)
		if (residuals[row] != NULL && coder->norms_sq[row] < CKNN_HUGE_SQ &&
			!prefix_agrees(coder, block, row, residuals[row]->error * scale))
			return false;
	return true;
}

CknnRotatedPoint
cknn_rotated_point(const CknnSq4Coder *coder, const float *point)
{
	const CknnRotation *rotation = &coder->frame.rotation;
	CknnRotatedPoint made = {point, CKNN_ALLOC(double, rotation->ncomponents)};

	cknn_rotation_exact(rotation, coder->routines, point, made.rotated);
	if (rotation->ncomponents > 0)
		made.slack = CANCELLATION * coder->frame.scale *
					 sqrt(coder->routines->products(point, point, rotation->ndims).aa);
	return made;
}

void
cknn_sq4_query_init(CknnSq4Query *query, const CknnSq4Frame *frame)
{
	size_t nruns = cknn_sq4_nruns(frame);

	*query = (CknnSq4Query){.nruns = nruns,
							.codes = CKNN_ALLOC_ZERO(int8_t, nruns * CKNN_SQ4_RUN)};
}

void
cknn_sq4_query_set(CknnSq4Coder *coder, CknnSq4Query *query,
				   const CknnRotatedPoint *point, const float *center,
				   const double *rotated_center)
{
	double scale = coder->frame.scale;
	double norm_sq =
		coder->routines->l2sq(point->point, center, coder->frame.rotation.ndims) *
		scale * scale;
	size_t width = coder->width;
	float *restrict values = coder->values;
	int8_t *restrict codes = query->codes;
	const int *levels = coder->levels;
	int sum = 0;

	if (norm_sq >= CKNN_HUGE_SQ || point->slack * point->slack >= CKNN_HUGE_SQ)
	{
		query->terms = (CknnSq4Terms){.error = INFINITY};
		return;
	}
	if (coder->frame.rotation.ncomponents == 0)
		scale_offset(coder, point->point, center, values);
	else
		for (size_t i = 0; i < width; i++)
			values[i] = (float) ((point->rotated[i] - rotated_center[i]) * scale);
	query->terms = round_prefix(coder, values, norm_sq,
								slack_of(coder, norm_sq) + point->slack, QUERY_LEVELS);
	for (size_t i = 0; i < width; i++)
	{
		codes[i] = (int8_t) (levels[i] - QUERY_LEVELS / 2);
		sum += codes[i];
	}
	query->sum = sum;
}

/*
 * prefix.c
 *		Short vectors whose distances are lower bounds on those of long ones.
 *
 * Let Q have m orthonormal rows.  The prefix of a point p is H(p) = (Qp, t), where t is
 * the norm of what Q leaves of p.  Then |H(a) - H(b)| <= |a - b|: the first part is the
 * distance within Q's span, and by the triangle inequality the second is at most that
 * outside it.  This is the bound of Panorama (arXiv 2510.00566), at one or two levels.
 * It holds for any Q, so a sample that misleads costs only time.
 *
 * We have a float4 basis B instead, with |BB' - I| <= delta.  Its nearest orthonormal
 * matrix Q has the same span, and |B - Q| <= delta.  Each of the m products is off by
 * at most gamma (1 + delta) |v|, for a copy v.  So the computed h is within epsilon |v|
 * of Qv, where epsilon = delta + gamma (1 + delta) sqrt(m).  The computed t^2 = |v|^2 -
 * |h|^2 is then off by at most eta = (2 epsilon + epsilon^2) |v|^2, and t by at most
 * the lesser of sqrt(eta) and eta / t.  H shrinks distances, so the copy's own error
 * just adds to these.  That makes the prefix a copy of H(p) with a known error, and the
 * proof in quantized.c applies to it.  A zero vector's own axis is left out, which only
 * shrinks its distances.
 */
#include "knn/prefix.h"

#include "learn/pca.h"

/* The spectrum is judged by the products among this many vectors. */
#define JUDGED_VECTORS 32

/* Prefixes are not used if the variance is spread over this many components or more. */
#define MAX_EFFECTIVE_DIMS 24

#define SAMPLE_PER_COMPONENT 16
#define ITERATIONS 3

/* A basis that is further from orthonormal than this has failed. */
#define MAX_DELTA 0x1p-10

typedef struct Fitting
{
	const CknnFrame *frame;
	const float *vectors;
	int count;
	CknnRotation *rotation;
	bool succeeded;
} Fitting;

/* Samples are scaled to unit length, so no outlier dominates and nothing overflows. */
static float *
sample_directions(const Fitting *fitting, int nsampled)
{
	size_t ndims = fitting->frame->space->ndims;
	float *sample = cknn_host_alloc(nsampled, sizeof(float) * ndims);

	for (int i = 0; i < nsampled; i++)
	{
		CknnCopy copy = cknn_frame_copy(fitting->frame,
										fitting->vectors + (size_t) i * fitting->count /
															   nsampled * ndims,
										sample + i * ndims);
		bool is_usable = copy.norm_sq > CKNN_TINY_SQ && copy.norm_sq < CKNN_HUGE_SQ;
		float factor = is_usable ? (float) (1 / sqrt(copy.norm_sq)) : 0;

		for (size_t j = 0; j < ndims; j++)
			copy.values[j] = is_usable ? copy.values[j] * factor : 0;
	}
	return sample;
}

/* Among n equal components, the mean squared cosine of two vectors is 1 / n. */
static void
judge_spectrum(void *arg)
{
	Fitting *fitting = arg;
	const CknnSpace *space = fitting->frame->space;
	const float *sample = sample_directions(fitting, JUDGED_VECTORS);
	size_t ndims = space->ndims;
	double sum = 0;

	for (size_t i = 0; i < JUDGED_VECTORS; i++)
		for (size_t j = 0; j < i; j++)
		{
			double cosine =
				space->kernel.routines
					->products(sample + i * ndims, sample + j * ndims, ndims)
					.ab;

			sum += cosine * cosine;
		}
	fitting->succeeded =
		sum * MAX_EFFECTIVE_DIMS > JUDGED_VECTORS * (JUDGED_VECTORS - 1) / 2.0;
}

bool
cknn_prefixes_may_pay(const CknnFrame *frame, const float *vectors, int count)
{
	Fitting fitting = {frame, vectors, count};

	cknn_host_with_scratch(judge_spectrum, &fitting);
	return fitting.succeeded;
}

static void
find_basis(void *arg)
{
	Fitting *fitting = arg;
	CknnRotation *rotation = fitting->rotation;
	int nsampled =
		CKNN_MIN(fitting->count, SAMPLE_PER_COMPONENT * rotation->ncomponents);

	fitting->succeeded = cknn_principal_directions(
		sample_directions(fitting, nsampled), nsampled, rotation->ndims,
		rotation->ncomponents, ITERATIONS, rotation->basis);
}

bool
cknn_rotation_measure(CknnRotation *rotation, const CknnRoutines *routines)
{
	size_t ndims = rotation->ndims;
	double gamma =
		rotation->ndims * CKNN_ROUNDOFF / (1 - rotation->ndims * CKNN_ROUNDOFF);
	double sum = 0;
	double delta;

	/* The Frobenius norm of BB' - I, with room for its own rounding.  It may be NaN. */
	for (size_t i = 0; i < (size_t) rotation->ncomponents; i++)
		for (size_t j = 0; j <= i; j++)
		{
			const float *a = rotation->basis + i * ndims;
			const float *b = rotation->basis + j * ndims;
			double excess = routines->products(a, b, ndims).ab - (i == j);

			sum += 2 * excess * excess;
		}
	delta = sqrt(sum) + CKNN_ROUNDOFF;

	rotation->error = delta + gamma * (1 + delta) * sqrt(rotation->ncomponents);
	return delta < MAX_DELTA;
}

bool
cknn_rotation_fit(CknnRotation *rotation, const CknnFrame *frame, const float *vectors,
				  int count, int ncomponents)
{
	int ndims = frame->space->ndims;
	size_t width = cknn_rotation_width(ncomponents);
	Fitting fitting = {frame, vectors, count, rotation};

	CKNN_ASSERT(ncomponents < CKNN_MIN(ndims, CKNN_MAX_PREFIX_DIMS));
	*rotation = (CknnRotation){ndims, ncomponents,
							   cknn_host_alloc(ncomponents, sizeof(float) * ndims),
							   .columns = CKNN_ALLOC_ZERO(float, width *ndims)};
	if (ncomponents == 0)
		return true;
	cknn_host_with_scratch(find_basis, &fitting);
	for (size_t i = 0; fitting.succeeded && i < (size_t) ncomponents; i++)
		for (size_t j = 0; j < (size_t) ndims; j++)
			rotation->columns[j * width + i] = rotation->basis[i * ndims + j];
	return fitting.succeeded &&
		   cknn_rotation_measure(rotation, frame->space->kernel.routines);
}

void
cknn_rotation_exact(const CknnRotation *rotation, const CknnRoutines *routines,
					const float *point, double *restrict rotated)
{
	size_t ndims = rotation->ndims;

	for (size_t i = 0; i < (size_t) rotation->ncomponents; i++)
		rotated[i] = routines->products(point, rotation->basis + i * ndims, ndims).ab;
}

CknnRotated *
cknn_rotated_create(int ndims)
{
	CknnRotated *batch = CKNN_ALLOC(CknnRotated, 1);

	batch->points = cknn_host_alloc(CKNN_PREFIX_BATCH, sizeof(float) * ndims);
	batch->coordinates =
		cknn_host_alloc(CKNN_PREFIX_BATCH, sizeof(float) * CKNN_MAX_PREFIX_DIMS);
	return batch;
}

void
cknn_rotated_fill(CknnRotated *batch, const CknnFrame *frame,
				  const CknnRotation *rotation, const float *vectors,
				  const int *numbers, int count)
{
	size_t ndims = rotation->ndims;

	CKNN_ASSERT(count <= CKNN_PREFIX_BATCH);
	cknn_host_check_interrupts();
	batch->rotation = rotation;
	for (int i = 0; i < count; i++)
		batch->copies[i] = cknn_frame_copy(frame, vectors + numbers[i] * ndims,
										   batch->points + i * ndims);
	frame->space->kernel.routines->multiply(
		batch->points, count, rotation->columns, ndims,
		cknn_rotation_width(rotation->ncomponents), batch->coordinates);
}

/* The error's last term is for products that underflow. */
float
cknn_prefix_rest(double norm_sq, double prefix_sq, double slack, double *error)
{
	double eta = (2 * sqrt(norm_sq) + slack) * slack + CKNN_TINY_SQ;
	float rest = (float) sqrt(CKNN_MAX(norm_sq - prefix_sq, 0));

	*error = slack + eta / CKNN_MAX(rest, sqrt(eta)) * (1 + 2 * CKNN_ROUNDOFF) +
			 2 * CKNN_ROUNDOFF * rest + CKNN_TINY_SQ;
	return rest;
}

CknnCopy
cknn_rotated_prefix(const CknnRotated *batch, int i, int prefix_dims, float *values)
{
	const CknnRotation *rotation = batch->rotation;
	const float *rotated =
		batch->coordinates + i * cknn_rotation_width(rotation->ncomponents);
	CknnCopy copy = batch->copies[i];
	double epsilon = rotation->error + CKNN_ROUNDOFF; /* for the sums below */
	double prefix_sq = 0;
	double error;
	double tail;

	if (!(copy.norm_sq < CKNN_HUGE_SQ))
		return (CknnCopy){memset(values, 0, sizeof(float) * prefix_dims), 0, INFINITY};
	if (rotation->ncomponents == 0)
		return (CknnCopy){copy.values, copy.norm_sq, copy.error};

	CKNN_ASSERT(prefix_dims <= rotation->ncomponents + 1);
	for (int j = 0; j < prefix_dims - 1; j++)
	{
		values[j] = rotated[j];
		prefix_sq += (double) rotated[j] * rotated[j];
	}
	tail = values[prefix_dims - 1] =
		cknn_prefix_rest(copy.norm_sq, prefix_sq, epsilon * sqrt(copy.norm_sq), &error);
	return (CknnCopy){values, prefix_sq + tail * tail, copy.error + error};
}

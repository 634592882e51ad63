/*
 * options.h
 *		The options that cknn_create_model() and cknn_alter_model() share.
 */
#ifndef CKNN_OPTIONS_H
#define CKNN_OPTIONS_H

#include "model/model.h"

/* In the order of cknn_create_model()'s arguments */
typedef enum CknnOption
{
	CKNN_OPTION_K,
	CKNN_OPTION_PROJECTION,
	CKNN_OPTION_DIMS,
	CKNN_OPTION_SEED,
	CKNN_OPTION_METHOD,
	CKNN_OPTION_METRIC,
	CKNN_OPTION_WEIGHTS,
	CKNN_OPTION_CLASS_WEIGHTS,
	CKNN_OPTION_SCALE,
	CKNN_OPTION_CANDIDATES,
	CKNN_OPTION_MAX_DISTANCE,
	CKNN_OPTION_FILTER,
	CKNN_OPTION_ID,
	CKNN_OPTION_SCOPE_BY,
	CKNN_NOPTIONS
} CknnOption;

/* An option that is given and NULL goes back to its default. */
typedef struct CknnOptions
{
	bool is_given[CKNN_NOPTIONS];
	NullableDatum values[CKNN_NOPTIONS];
} CknnOptions;

static inline bool
cknn_option_is_set(const CknnOptions *options, CknnOption option)
{
	return options->is_given[option] && !options->values[option].isnull;
}

/* options.c */
extern const char *cknn_option_text(const CknnOptions *options, CknnOption option,
									const char *otherwise);
extern CknnOptions cknn_options_from_json(Jsonb *settings);

/* configure.c */

/*
 * Applies the options, other than filter, id and scope_by, and fits what they ask for.
 */
extern void cknn_model_configure(CknnModel *model, const CknnOptions *options);

/* create.c */
extern Oid cknn_model_create(const char *name, const char *task, Oid relid,
							 const char *features, const char *target,
							 const CknnOptions *options);
extern void cknn_model_alter(Oid relid, const CknnOptions *options);

/* A model of just these features, from which to learn a projection */
extern CknnModel *cknn_model_of_features(Oid relid, const char *features);

#endif

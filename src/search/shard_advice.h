/*
 * shard_advice.h
 *		Telling the user why a search did not run on the shards, or not on all at once.
 */
#ifndef CKNN_SHARD_ADVICE_H
#define CKNN_SHARD_ADVICE_H

#include "model/model.h"

/* Sends at most one notice for a model in each of the client's statements. */
extern void cknn_shards_advise(const CknnModel *model, const CknnRemoteWork *work);

#endif

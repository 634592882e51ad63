/*
 * push_down.h
 *		Telling the user why a search did not run on the shards, or not on all at once.
 */
#ifndef CKNN_PUSH_DOWN_H
#define CKNN_PUSH_DOWN_H

#include "model/model.h"

/* Sends at most one notice for each of the client's statements. */
extern void cknn_push_down_advise(const CknnModel *model, const CknnRemoteWork *work);

#endif

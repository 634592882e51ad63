/*
 * encoder.h
 *		From rows' points to their clusters and entries, many at a time.
 */
#ifndef CKNN_ENCODER_H
#define CKNN_ENCODER_H

#include "index/directory.h"

typedef struct CknnEncoder CknnEncoder;

/* prefix is NULL unless prefixes were asked for. */
typedef void (*CknnReceiveEntry)(void *arg, int cluster, const CknnEntry *entry,
								 const CknnSq4 *prefix);

/* The encoder uses about max_nbytes at most, but always has room for one row. */
extern CknnEncoder *cknn_encoder_create(const CknnDirectory *directory, Size max_nbytes,
										bool makes_prefixes, CknnReceiveEntry receive,
										void *arg);

extern void cknn_encoder_add(CknnEncoder *encoder, ItemPointerData tid,
							 const float *vector);

/* Passes on the rows that are left. */
extern void cknn_encoder_flush(CknnEncoder *encoder);

#endif

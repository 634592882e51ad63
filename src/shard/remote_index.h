/*
 * remote_index.h
 *		On a shard, using an index for a coordinator's lone query.
 */
#ifndef CKNN_REMOTE_INDEX_H
#define CKNN_REMOTE_INDEX_H

extern void cknn_shard_index_init(void);

#endif

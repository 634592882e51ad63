/*
 * notice.h
 *		Giving a piece of advice only once.
 */
#ifndef CKNN_NOTICE_H
#define CKNN_NOTICE_H

/* True once in each of the client's statements.  topic must be a string constant. */
extern bool cknn_notice_is_first(Oid relid, const char *topic);

#endif

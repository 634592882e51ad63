/*
 * toast_reader.h
 *		Reading the TOASTed vectors of one scan, row after row.
 */
#ifndef CKNN_TOAST_READER_H
#define CKNN_TOAST_READER_H

typedef struct CknnToastReader CknnToastReader;

extern CknnToastReader *cknn_toast_reader_create(void);

/*
 * Returns the value itself, or else a copy that is no longer out of line, and lasts
 * until the next call.
 */
extern Datum cknn_toast_read(CknnToastReader *reader, Datum value);

/* Releases the reader's relations and buffers.  It can still be used afterwards. */
extern void cknn_toast_reader_close(CknnToastReader *reader);

#endif

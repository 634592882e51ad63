/*
 * boxes.h
 *		Which rows a panel of near queries must visit.
 *
 * Points are heads of up to CKNN_BOX_DIMS dimensions.
 */
#ifndef CKNN_BOXES_H
#define CKNN_BOXES_H

#include "core/sketch.h"

/* Rows are tested this many at a time. */
#define CKNN_BOX_ROWS 1024

typedef struct CknnBoxes
{
	const CknnRoutines *routines;
	int ndims;

	/* For each panel */
	CknnBox *boxes;
	float *errors; /* the largest of its queries' */

	/* The rows, as measure_box() reads them */
	float *blocks;
	float *sample; /* the same, for at most CKNN_BOX_ROWS that are evenly spaced */
	int nrows;
	int stride;
} CknnBoxes;

typedef struct CknnPoint
{
	float values[CKNN_BOX_DIMS];
	float error;
} CknnPoint;

extern CknnPoint cknn_point_make(CknnCopy head, int ndims);

/* Fills order with the queries, such that each panel's are near each other. */
extern void cknn_boxes_init(CknnBoxes *boxes, const CknnRoutines *routines, int ndims,
							const CknnPoint *queries, int nqueries, int *order,
							int max_rows);

/* Starts afresh.  That many rows must then be set, in order. */
extern void cknn_boxes_begin_rows(CknnBoxes *boxes, int nrows);
extern void cknn_boxes_set_row(CknnBoxes *boxes, int row, const CknnPoint *point);

/* The squared distance from the middle of a panel's box that holds about count rows */
extern float cknn_boxes_ball(const CknnBoxes *boxes, int panel, int count);

/*
 * These list some of the CKNN_BOX_ROWS rows from first on: those within such a ball,
 * and those that may be within the span of one of the panel's queries.
 */
extern int cknn_boxes_near(const CknnBoxes *boxes, int panel, float ball, int first,
						   int *rows);
extern int cknn_boxes_within(const CknnBoxes *boxes, int panel, float span, int first,
							 int *rows);

#endif

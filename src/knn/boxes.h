/*
 * boxes.h
 *		Which rows a panel of near queries must visit.
 *
 * Its points are prefixes of up to CKNN_BOX_DIMS dimensions.
 */
#ifndef CKNN_BOXES_H
#define CKNN_BOXES_H

#include "knn/quantized.h"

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
	float *sample; /* likewise, up to CKNN_BOX_ROWS evenly spaced rows */
	int nrows;
	int stride;
} CknnBoxes;

typedef struct CknnBoxPoint
{
	float values[CKNN_BOX_DIMS];
	float error;
} CknnBoxPoint;

extern CknnBoxPoint cknn_box_point_make(CknnCopy prefix, int ndims);

/* Fills order with the queries, such that each panel's are near each other. */
extern void cknn_boxes_init(CknnBoxes *boxes, const CknnRoutines *routines, int ndims,
							const CknnBoxPoint *queries, int nqueries, int *order,
							int max_rows);

/* Forgets the earlier rows.  The caller must then set all nrows rows, in order. */
extern void cknn_boxes_begin_rows(CknnBoxes *boxes, int nrows);
extern void cknn_boxes_set_row(CknnBoxes *boxes, int row, const CknnBoxPoint *point);

/*
 * The squared radius of a ball, around the middle of the panel's box, that holds about
 * count rows
 */
extern float cknn_boxes_ball(const CknnBoxes *boxes, int panel, int count);

/*
 * Both test the CKNN_BOX_ROWS rows from first on, list those that pass, and return
 * their number.  cknn_boxes_near() passes the rows inside a ball from
 * cknn_boxes_ball().  cknn_boxes_within() passes the rows that may be within the scaled
 * radius of one of the panel's queries.
 */
extern int cknn_boxes_near(const CknnBoxes *boxes, int panel, float ball, int first,
						   int *rows);
extern int cknn_boxes_within(const CknnBoxes *boxes, int panel, float radius, int first,
							 int *rows);

#endif

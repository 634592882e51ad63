/*
 * boxes.h
 *		Which rows a panel of near queries must visit.
 *
 * Its points are prefixes of up to CKNN_BOX_DIMS dimensions.
 */
#ifndef CKNN_BOXES_H
#define CKNN_BOXES_H

#include "knn/prefix.h"

/* Rows are tested this many at a time. */
#define CKNN_BOX_ROWS 1024

typedef struct CknnBoxPoint
{
	float values[CKNN_BOX_DIMS];
	float error;
} CknnBoxPoint;

typedef struct CknnPanelBox
{
	CknnBox box;
	float error; /* the largest of its queries' */
} CknnPanelBox;

/* The rows' points, as measure_box() reads them: ndims + 1 floats for each */
typedef struct CknnBoxRows
{
	const CknnRoutines *routines;
	int ndims;
	int count;
	float *blocks;
} CknnBoxRows;

extern CknnBoxPoint cknn_box_point_make(CknnCopy prefix, int ndims);

/* The point of the batch's vector i */
extern CknnBoxPoint cknn_box_point_of(const CknnRotated *batch, int i);

/* Fills order with the queries, such that each panel's are near each other. */
extern void cknn_boxes_sort(const CknnBoxPoint *queries, int count, int *order);

extern CknnPanelBox cknn_box_around(const CknnBoxPoint *queries, int count, int ndims);

/* The rows of each CKNN_BOX_POINTS must be set in order. */
extern void cknn_boxes_set_row(const CknnBoxRows *rows, int row,
							   const CknnBoxPoint *point);

/* The squared radius of a ball around the box's middle that has about count rows */
extern float cknn_box_ball(const CknnPanelBox *panel, const CknnBoxRows *rows,
						   int count);

/*
 * Both test the CKNN_BOX_ROWS rows from first on, list those that pass, and return
 * their number.  cknn_box_near() passes the rows inside a ball from cknn_box_ball().
 * cknn_box_within() passes the rows that may be within the scaled radius of one of the
 * panel's queries.
 */
extern int cknn_box_near(const CknnPanelBox *panel, const CknnBoxRows *rows, float ball,
						 int first, int *passed);
extern int cknn_box_within(const CknnPanelBox *panel, const CknnBoxRows *rows,
						   float radius, int first, int *passed);

#endif

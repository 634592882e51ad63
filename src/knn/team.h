/*
 * team.h
 *		Filtering the rows of a part for a few panels of its queries.
 */
#ifndef CKNN_TEAM_H
#define CKNN_TEAM_H

#include "knn/candidate_filter.h"
#include "knn/chunks.h"
#include "knn/part.h"

/* The memory that a process's teams use in turn, and how each filter has done */
typedef struct CknnTeamRoom CknnTeamRoom;

/* Its queries, quantized.  That can be kept for the next chunk. */
typedef struct CknnTeam CknnTeam;

typedef struct CknnTeamWork
{
	int64_t nexact;
	double npairs; /* that a plain filter would test in the time taken */
} CknnTeamWork;

/* For teams of up to nqueries.  The BLAS filter takes float_rows at a time. */
extern CknnTeamRoom *cknn_team_room_create(const CknnFrame *frame, int k, int nqueries,
										   int float_rows);

/* The queries at count positions of the part's order.  first starts a panel. */
extern CknnTeam *cknn_team_create(const CknnPart *part, int first, int count,
								  CknnTopK *topk, CknnTeamRoom *room,
								  CknnRotated *batch);

/* Brings their hits up to date.  It may allocate memory that the team keeps. */
extern CknnTeamWork cknn_team_search(CknnTeam *team, const CknnPart *part);

#endif

/*
 * domains.h
 *		Noting what each feature column holds, so that a query's new values can be told.
 */
#ifndef CKNN_DOMAINS_H
#define CKNN_DOMAINS_H

#include "model/model.h"

/* One for each feature.  If there are earlier ones, those say which matter. */
extern CknnDomain *cknn_domains_fit(const CknnModel *model, const CknnDomain *earlier);

#endif

/*
 * catalog.h
 *		Finding the extension's own objects, in whichever schema it is installed.
 */
#ifndef CKNN_CATALOG_H
#define CKNN_CATALOG_H

extern Oid cknn_vector_type(void);
extern Oid cknn_projection_type(void);

/* The name of one of our functions or types, qualified and quoted for use in SQL */
extern char *cknn_qualify(const char *name);

/* name may be NULL, for any of them */
extern bool cknn_is_our_function(Oid function, const char *name);

extern void cknn_catalog_init(void);

#endif

/*
 * options.h
 *		The table of a model's options.
 *
 * Creating, altering, storing and listing a model all walk this table.  So a plain
 * option needs only its entry, a field of CknnModel, and its use.
 */
#ifndef CKNN_OPTIONS_H
#define CKNN_OPTIONS_H

#include "model/model.h"

typedef enum CknnOptionType
{
	CKNN_OPTION_INT,
	CKNN_OPTION_BIGINT,
	CKNN_OPTION_FLOAT,
	CKNN_OPTION_TEXT, /* its Datum is a C string, with no white space around it */
	CKNN_OPTION_RELATION,
	CKNN_OPTION_PROJECTION,
	CKNN_OPTION_OBJECT, /* jsonb */
} CknnOptionType;

/* Flags of an option */
#define CKNN_OPTION_FIXED 0x01		 /* cannot be altered */
#define CKNN_OPTION_WITH_SOURCE 0x02 /* can be altered only with the source */
#define CKNN_OPTION_REQUIRED 0x04	 /* has no default */
#define CKNN_OPTION_STORED 0x08		 /* in the settings, not the view's query */
#define CKNN_OPTION_NAMES 0x10		 /* names columns, which a new source must have */
#define CKNN_OPTION_CONDITION 0x20	 /* names them in SQL, not in a list */

/* As the option features, this stands for every usable column. */
#define CKNN_ALL_FEATURES "*"

/* What must be done again once an option is given */
#define CKNN_REDO_ROWS 0x01 /* checking the training rows */
#define CKNN_REDO_CLASSES 0x02
#define CKNN_REDO_SCALE 0x04
#define CKNN_REDO_PROJECTION 0x08
#define CKNN_REDO_FEATURES 0x10 /* their encodings and their number */
#define CKNN_REDO_TEMPERATURE 0x20
#define CKNN_REDO_DISTANCE (CKNN_REDO_FEATURES | CKNN_REDO_SCALE | CKNN_REDO_PROJECTION)
#define CKNN_REDO_ALL (CKNN_REDO_DISTANCE | CKNN_REDO_ROWS | CKNN_REDO_CLASSES)

typedef struct CknnOption
{
	const char *name;
	CknnOptionType type;
	const char *default_text; /* or NULL */

	/* Checks the value by itself and records it, without reading any rows. */
	void (*set)(CknnModel *model, NullableDatum value);

	/* The option's value as text that could be given again, or NULL for none */
	const char *(*get)(const CknnModel *model);

	int flags;
	int redo;

	/* One that names a single column has no functions, but this offset in CknnModel. */
	Size column;
} CknnOption;

/* Options are applied in this order.  The last entry has no name. */
extern const CknnOption cknn_option_table[];

#define CKNN_MAX_OPTIONS 32

/* What a user gave, by position in the table.  NULL restores the default. */
typedef struct CknnOptions
{
	bool is_given[CKNN_MAX_OPTIONS];
	NullableDatum values[CKNN_MAX_OPTIONS];
} CknnOptions;

/* options.c */

/* NULL if there is no option of that name.  Case is ignored. */
extern const CknnOption *cknn_option_find(const char *name);

extern void cknn_option_set(const CknnOption *option, CknnModel *model,
							NullableDatum value);
extern const char *cknn_option_get(const CknnOption *option, const CknnModel *model);

/* Whether its value is in a fit that has not been read */
extern bool cknn_option_is_withheld(const CknnOption *option, const CknnModel *model);

/* cknn_option_get(), by name */
extern const char *cknn_option_text(const CknnModel *model, const char *name);

/* option_values.c */

/* Every option, at its default */
extern CknnOptions cknn_options_defaults(void);

/* From a call whose arguments are named as the options are */
extern void cknn_options_read_arguments(CknnOptions *options, FunctionCallInfo fcinfo);

/*
 * From a member of a JSON object, a whole object, or an object of options to alter. The
 * hint for an unknown key lists the caller's own options, and none with the flags in
 * without.
 */
extern void cknn_options_read_member(CknnOptions *options, const CknnOption *option,
									 JsonbValue *value);
extern void cknn_options_read_object(CknnOptions *options, Jsonb *object,
									 const char *own, int without);
extern CknnOptions cknn_options_from_json(Jsonb *settings);

/* text may be NULL, for the default. */
extern void cknn_options_add(CknnOptions *options, const char *name, const char *text);

/* Copies one option, if "from" gives it. */
extern void cknn_options_copy(CknnOptions *options, const CknnOptions *from,
							  const char *name);

/* The Datum that was given, which must not be NULL */
extern Datum cknn_options_value(const CknnOptions *options, const char *name);

extern bool cknn_options_give(const CknnOptions *options, const char *name);
extern bool cknn_options_give_value(const CknnOptions *options, const char *name);

/* Sets the given options that have all these flags, and returns what to redo. */
extern int cknn_options_apply(const CknnOptions *options, int flags, CknnModel *model);

/* Appends "name": value to a JSON object, after a comma unless it is the first. */
extern void cknn_option_append_json(StringInfo object, const CknnOption *option,
									const CknnModel *model);

/*
 * JSON that cknn_options_from_json() accepts, of every option that has a default
 * and can be altered
 */
extern char *cknn_options_print(const CknnModel *model);

/* Removes and returns a flag that is no option of a model.  *json may be NULL. */
extern bool cknn_options_take_flag(Jsonb **json, const char *name, bool if_absent);

#endif

/*
 * kind.c
 *		The ways to read a column, and the types that each suits.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "utils/lsyscache.h"

#include "transform/category.h"
#include "transform/kind.h"
#include "type/reader.h"

const char *const cknn_kind_names[CKNN_NKINDS] = {NULL,	  "number", "category", "text",
												  "tags", "time",	"ignore"};

bool
cknn_kind_suits(CknnKind kind, Oid type)
{
	Oid element = get_element_type(type);
	bool is_string = TypeCategory(type) == TYPCATEGORY_STRING;
	bool has_strings =
		OidIsValid(element) && TypeCategory(element) == TYPCATEGORY_STRING;
	bool has_labels = has_strings || type_is_enum(element);

	switch (kind)
	{
		case CKNN_KIND_NUMBER:
			return cknn_type_is_text(type) ||
				   !(is_string || has_labels || type == TSVECTOROID ||
					 type_is_enum(type));
		case CKNN_KIND_CATEGORY:
			return cknn_type_can_be_category(type);
		case CKNN_KIND_TEXT:
			return is_string || type == TSVECTOROID;
		case CKNN_KIND_TAGS:
			return has_labels;
		case CKNN_KIND_TIME:
			return cknn_type_is_text(type) || type == DATEOID || type == TIMESTAMPOID ||
				   type == TIMESTAMPTZOID;
		default:
			return true;
	}
}

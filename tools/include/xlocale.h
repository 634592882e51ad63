/* conda-forge's PostgreSQL headers include this file, which glibc no longer has. */
#include <locale.h>

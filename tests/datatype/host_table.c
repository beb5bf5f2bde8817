/* The table of the host's functions, for tests that link parts of the library in directly. */
#include <dlfcn.h>

#include "core/host.h"

struct host_mpi host;
struct host_data host_data;

#define FIND_FUNCTION(field, name) *(void **)&host.field = dlsym(RTLD_DEFAULT, name);
#define FIND_DATA(field, name) *(void **)&host_data.field = dlsym(RTLD_DEFAULT, name);

__attribute__((constructor)) static void fill_tables(void) /* NOLINT(readability-function-size) */
{
    HOST_FUNCTIONS(FIND_FUNCTION)
    HOST_DATA(FIND_DATA)
}

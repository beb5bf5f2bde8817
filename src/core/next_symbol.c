/* Apart from loaded.c, because whatever exports this is taken for a library of gpumpi's. */
#include <dlfcn.h>

#include "core/loaded.h"

void *gpumpi_next_symbol(const char *name)
{
    /* dlsym goes by its return address, so this must not become a jump. */
    void *volatile symbol = dlsym(RTLD_NEXT, name);
    return symbol;
}

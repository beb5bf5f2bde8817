/* A program that names libmpi before gpumpi on its link line never reaches the wrappers, and would
 * just crash on a device pointer. Only a constructor can notice. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

__attribute__((constructor)) static void check_link_order(void)
{
    Dl_info first;
    void *init = dlsym(RTLD_DEFAULT, "PMPI_Init");
    /* Some profilers define the PMPI names too, and pass the calls on. */
    if (init && dladdr(init, &first) &&
        strncmp(basename(first.dli_fname), "libmpi", strlen("libmpi")) == 0)
        fprintf(stderr,
                "gpumpi: %s was loaded first, so MPI calls go round gpumpi; link gpumpi before the "
                "MPI libraries, or use gpumpi-run\n",
                first.dli_fname);
}

/* Stands for a relinked program from which the linker has dropped libmpi: gpumpi's symbols are the
 * only MPI in the process. */
#include <dlfcn.h>
#include <stddef.h>

int main(void)
{
    int (*init)(int *, char ***) = (int (*)(int *, char ***))dlsym(RTLD_DEFAULT, "MPI_Init");
    int (*initialized)(int *) = (int (*)(int *))dlsym(RTLD_DEFAULT, "MPI_Initialized");
    int (*finalize)(void) = (int (*)(void))dlsym(RTLD_DEFAULT, "MPI_Finalize");
    int before = 1, after = 0;
    if (initialized(&before) || init(NULL, NULL) || initialized(&after) || finalize())
        return 1;
    return before || !after;
}

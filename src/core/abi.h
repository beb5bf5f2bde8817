/* Finds the MPI library that the program has loaded, and tells which binary interface it has.
 * Free of MPI's headers, since the dispatcher chooses a core by it.
 */
#ifndef GPUMPI_CORE_ABI_H
#define GPUMPI_CORE_ABI_H

#include <stdbool.h>

struct abi_library {
    void *handle;    /* for dlsym */
    const char *abi; /* "mpich", "openmpi" or "standard", as configure names them */
    char name[640];  /* its version and file, for messages */
};

/* Returns false if no MPI is loaded, in any scope. Stops the process if its ABI is unknown. */
bool abi_find_library(struct abi_library *library);

/* Prints one line and ends the process, where error_stop cannot because it calls the host MPI. */
_Noreturn void abi_stop(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif

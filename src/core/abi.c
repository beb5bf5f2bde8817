#include "core/abi.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/loaded.h"

enum {
    STANDARD_ABI_MAJOR = 1
};

void abi_stop(const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "gpumpi: %s\n", text);
    _exit(EXIT_FAILURE);
}

static void name_library(struct abi_library *library, const char *file)
{
    char version[16384] = "an unknown MPI"; /* above every MPI_MAX_LIBRARY_VERSION_STRING */
    int length;
    int (*get_version)(char *, int *) = dlsym(library->handle, "PMPI_Get_library_version");
    if (get_version)
        get_version(version, &length);
    version[strcspn(version, ",\n")] = '\0';
    (void)snprintf(library->name, sizeof library->name, "%.100s (%.512s)", version, file);
}

static const char *abi_of(const struct abi_library *library)
{
    /* An MPI 5 library with an ABI of its own answers -1. */
    int major = -1, minor = -1;
    int (*get_abi)(int *, int *) = dlsym(library->handle, "PMPI_Abi_get_version");
    if (get_abi)
        get_abi(&major, &minor);
    if (major == STANDARD_ABI_MAJOR)
        return "standard";
    if (major > 0)
        abi_stop("the program runs on %s, which has version %d.%d of the standard ABI; gpumpi "
                 "knows version %d",
                 library->name, major, minor, STANDARD_ABI_MAJOR);
    if (dlsym(library->handle, "ompi_mpi_comm_world"))
        return "openmpi";
    if (dlsym(library->handle, "MPIR_Dup_fn"))
        return "mpich";
    abi_stop("the program runs on %s, whose ABI is unknown: it lacks MPICH's MPIR_Dup_fn and Open "
             "MPI's ompi_mpi_comm_world, and does not report the standard ABI",
             library->name);
}

bool abi_find_library(struct abi_library *library)
{
    const char *file = loaded_definer(MPI_LIBRARY_SYMBOL);
    if (!file)
        return false;
    if (!*file)
        abi_stop("MPI is linked statically into the program, where gpumpi cannot come between the "
                 "two; link it with the shared MPI library");
    library->handle = dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
    name_library(library, file);
    library->abi = abi_of(library);
    return true;
}

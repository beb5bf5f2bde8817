/* Prints which MPI functions a program finds: a few by weak references, and those named in the
 * variable NAMES by dlsym. Built as a program, and as a module for intercept/load_locally.c. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PRINT_IF_LINKED(name)                                                                      \
    extern int name(void) __attribute__((weak));                                                   \
    if (name)                                                                                      \
    puts("weak:" #name)

int MPI_Get_version(int *version, int *subversion);

int main(void)
{
    int version, subversion;
    MPI_Get_version(&version, &subversion);
    PRINT_IF_LINKED(MPI_Send);
    PRINT_IF_LINKED(MPI_Send_c);
    PRINT_IF_LINKED(MPI_Session_init);
    PRINT_IF_LINKED(MPI_Request_get_status_all);
    PRINT_IF_LINKED(MPI_Comm_c2f);
    for (char *name = strtok(getenv("NAMES"), " "); name; name = strtok(NULL, " "))
        if (dlsym(RTLD_DEFAULT, name))
            puts(name);
    return 0;
}

/* Preloaded into the daemon of each pretended node: Open MPI 5 tells nodes apart by this name. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int gethostname(char *name, size_t length)
{
    const char *pretended = getenv("TEST_HOSTNAME");
    snprintf(name, length, "%s", pretended ? pretended : "localhost");
    return 0;
}

#include "rma/ucx.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "core/host.h"

static bool affected;

static void examine_host(void)
{
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    host.Get_library_version(text, &length);
    void *ucp = strstr(text, "ch4:ucx") ? dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!ucp)
        return;
    void (*get_version)(unsigned *, unsigned *, unsigned *) = dlsym(ucp, "ucp_get_version");
    unsigned major = 0;
    unsigned minor = 0;
    unsigned release = 0;
    if (get_version)
        get_version(&major, &minor, &release);
    affected = major == 1 && minor < 16;
    dlclose(ucp);
}

bool ucx_flushes_too_early(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, examine_host);
    return affected;
}

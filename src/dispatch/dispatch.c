/* The libgpumpi_wrap.so of a tree that serves several MPI ABIs. Each of its functions is one jump
 * through `dispatch_slots` (entries.S). The first call finds out which MPI the program has loaded,
 * loads the core that was built for that ABI, and points every slot at the core's function.
 */
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "config.h"
#include "core/abi.h"
#include "core/loaded.h"

#define HIDDEN __attribute__((visibility("hidden")))

/* By the index of the function. The names end with NULL, and every slot starts as dispatch_unbound.
 */
extern HIDDEN const char *const dispatch_names[];
extern HIDDEN void *_Atomic dispatch_slots[];
extern HIDDEN const char dispatch_unbound[];

/* Returns the function that the call goes on to. */
HIDDEN void *dispatch_first_call(size_t index);

static char folder[PATH_MAX];
static struct abi_library library;

/* At load time, because the path may be relative to a folder that the program leaves. */
__attribute__((constructor)) static void find_folder(void)
{
    Dl_info self;
    if (!*folder && dladdr(folder, &self) && realpath(self.dli_fname, folder))
        *strrchr(folder, '/') = '\0';
}

static void *load_core(const char *abi)
{
    char path[PATH_MAX + 64];
    find_folder();
    (void)snprintf(path, sizeof path, "%s/libgpumpi_%s.so", folder, abi);
    void *core = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!core)
        abi_stop("cannot load the core for the %s ABI (%s); add it to this tree with `make "
                 "install-dispatch`, in a build for that MPI",
                 abi, dlerror());
    return core;
}

/* A function from a later MPI than the core's goes straight to the host, if the core allows that.
 */
static void bind_all(void)
{
    if (!abi_find_library(&library))
        abi_stop("the program calls MPI but has loaded no MPI library; name that after "
                 "-Wl,--no-as-needed when linking, as gpumpi's pkg-config flags do");
    void *core = load_core(library.abi);
    for (size_t index = 0; dispatch_names[index]; index++) {
        void *function = dlsym(core, dispatch_names[index]);
        if (!function)
            function = dlsym(library.handle, dispatch_names[index]);
        if (function)
            dispatch_slots[index] = function;
    }
    (void)dlerror(); /* or the program would find the look-ups that failed here */
}

void *dispatch_first_call(size_t index)
{
    /* Any core can answer for gpumpi.h while there is no MPI. */
    if (strncmp(dispatch_names[index], "gpumpi_", strlen("gpumpi_")) == 0 &&
        !loaded_definer(MPI_LIBRARY_SYMBOL))
        return dlsym(load_core(HOST_ABI), dispatch_names[index]);

    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, bind_all);
    if (dispatch_slots[index] == dispatch_unbound)
        abi_stop("the program calls %s, which %s lacks", dispatch_names[index], library.name);
    return dispatch_slots[index];
}

__attribute__((visibility("default"))) const char *gpumpi_version(void)
{
    return PACKAGE_VERSION;
}

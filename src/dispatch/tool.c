/* Stands in for gpumpi-info or gpumpi-check's MPI program, TOOL, in a tree that serves several
 * ABIs. These have no program whose MPI they could follow, so this loads the MPI of the launcher,
 * unless one is preloaded, and then runs the tool's module for that ABI.
 */
#include <dlfcn.h>
#include <err.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../../tools/launched.h"
#include "config.h"
#include "core/abi.h"
#include "core/loaded.h"

#ifndef TOOL
#define TOOL "gpumpi-info"
#endif

static bool find_on_path(const char *name, char path[PATH_MAX])
{
    for (const char *list = getenv("PATH"); list && *list; list += strspn(list, ":")) {
        char candidate[PATH_MAX];
        int length = (int)strcspn(list, ":");
        (void)snprintf(candidate, sizeof candidate, "%.*s/%s", length, list, name);
        if (access(candidate, X_OK) == 0 && realpath(candidate, path))
            return true;
        list += length;
    }
    return false;
}

/* The process that started this rank, or else the mpiexec that would. */
static bool find_launcher(char path[PATH_MAX])
{
    char parent[64];
    (void)snprintf(parent, sizeof parent, "/proc/%d/exe", getppid());
    return (is_launched() && realpath(parent, path)) || find_on_path("mpiexec", path);
}

static bool is_open_mpi(const char *launcher)
{
    const char *name = basename(launcher);
    return getenv("OMPI_COMM_WORLD_RANK") ||
           (!getenv("PMI_RANK") && (strstr(name, "rte") || strstr(name, "openmpi")));
}

/* Looks beside the launcher, then where the loader does; each time for its own family first. */
static void load_mpi(void)
{
    static const char *const names[] = {"libmpi.so.40", "libmpi.so.12", "libmpich.so.12",
                                        "libmpi.so.0", "libmpi_abi.so.1"};
    enum {
        NAMES = sizeof names / sizeof *names
    };
    char launcher[PATH_MAX] = "/", path[PATH_MAX + 64];
    (void)find_launcher(launcher);
    size_t first = is_open_mpi(launcher) ? 0 : 1;
    *strrchr(launcher, '/') = '\0';

    static const char *const folders[] = {"/../lib/", "/../lib64/", "/../lib/release/", NULL};
    for (size_t folder = 0; folder < sizeof folders / sizeof *folders; folder++) {
        for (size_t index = 0; index < NAMES; index++) {
            const char *name = names[(first + index) % NAMES];
            if (folders[folder])
                (void)snprintf(path, sizeof path, "%s%s%s", launcher, folders[folder], name);
            if (dlopen(folders[folder] ? path : name, RTLD_LAZY | RTLD_GLOBAL))
                return;
        }
    }
}

int main(int argc, char **argv)
{
    struct abi_library library = {.abi = HOST_ABI};
    if (argc == 2 && strcmp(argv[1], "--version") == 0)
        return puts(TOOL " " PACKAGE_VERSION) < 0;
    if (!loaded_definer(MPI_LIBRARY_SYMBOL))
        load_mpi();
    bool has_mpi = abi_find_library(&library);

    /* Without an MPI, gpumpi-info can still describe the rest. */
    char name[128];
    (void)snprintf(name, sizeof name, "%s-%s.so", TOOL, library.abi);
    void *module = dlopen(name, has_mpi ? RTLD_LAZY : RTLD_NOW);
    if (!module && !has_mpi)
        errx(2, "found no MPI library; put its mpiexec on PATH, or name it in LD_PRELOAD");
    const char *reason = module ? "" : dlerror();
    if (strncmp(reason, name, strlen(name)) == 0)
        errx(2,
             "%s; if gpumpi was not installed for the %s ABI, add that or use another MPI's "
             "launcher",
             reason, library.abi);
    if (!module)
        errx(2, "%s", reason);
    int (*run)(int, char **) = dlsym(module, "main");
    return run(argc, argv);
}

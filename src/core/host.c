#include "core/host.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include "config.h"
#include "core/abi.h"
#include "core/host_narrow.h"
#include "core/profiler.h"

struct host_mpi host;
struct host_data host_data;

struct table_entry {
    const char *name;
    size_t offset;
};

#define FUNCTION_SYMBOL(field, name) {name, offsetof(struct host_mpi, field)},
#define DATA_SYMBOL(field, name) {name, offsetof(struct host_data, field)},
static const struct table_entry functions[] = {HOST_FUNCTIONS(FUNCTION_SYMBOL){NULL, 0}};
static const struct table_entry data[] = {HOST_DATA(DATA_SYMBOL){NULL, 0}};

/* The marks of a library from a later MPI standard than this build's mpi.h. */
static const char *const later_functions[] = {
#ifndef HOST_HAS_Isendrecv
    "PMPI_Isendrecv",
#endif
#ifndef HOST_HAS_Send_c
    "PMPI_Send_c",
#endif
#ifndef HOST_HAS_Request_get_status_all
    "PMPI_Request_get_status_all",
#endif
    NULL};

static struct abi_library library;

static _Noreturn void stop_for_lack(void)
{
    abi_stop("a function was called that %s lacks; run the program on the MPI that it was built "
             "with, or a later one",
             library.name);
}

bool host_has(const void *function)
{
    return function != (const void *)stop_for_lack;
}

/* Takes the PMPI name. Some profilers come between gpumpi and the library. */
static void *find_function(const char *name)
{
    void *function = profiler_below(name + 1);
    if (!function)
        function = gpumpi_next_symbol(name);
    return function ? function : dlsym(library.handle, name);
}

const void *host_variable(const char *name)
{
    return find_function(name);
}

void *host_symbol(const char *name)
{
    void *symbol = gpumpi_next_symbol(name);
    if (symbol)
        return symbol;
    const char *file = loaded_definer(name);
    if (!file)
        abi_stop("the program calls %s, but has loaded no MPI library that defines it; link it "
                 "with -Wl,--no-as-needed",
                 name);
    return dlsym(dlopen(file, RTLD_LAZY | RTLD_NOLOAD), name);
}

static bool is_unwrapped_function(const char *name, const void *unused)
{
    (void)unused;
    name += name[0] == 'P';
    if (strncmp(name, "MPI_", strlen("MPI_")) != 0)
        return false;
    for (const struct table_entry *known = functions; known->name; known++)
        if (strcmp(known->name + 1, name) == 0)
            return false;
    char profiling_name[128];
    (void)snprintf(profiling_name, sizeof profiling_name, "P%s", name);
    return dlsym(library.handle, profiling_name) != NULL;
}

/* Copies the objects out, since is_unwrapped_function must not take the loader's other lock while
 * they are visited. */
struct nth_object {
    size_t skip;
    struct loaded_object object;
};

static bool is_nth(const struct loaded_object *object, void *argument)
{
    struct nth_object *search = argument;
    search->object = *object;
    return search->skip-- == 0;
}

/* gpumpi cannot wrap what its mpi.h lacked, and a call that goes round it can corrupt data. */
static void refuse_later_functions(void)
{
    const char *const *mark = later_functions;
    while (*mark && !dlsym(library.handle, *mark))
        mark++;
    for (size_t index = 0; *mark; index++) {
        struct nth_object search = {.skip = index};
        if (!loaded_visit(is_nth, &search))
            return;
        const char *name = loaded_import(&search.object, is_unwrapped_function, NULL);
        if (name)
            abi_stop("this library was built for %s, which lacks %s, but %s uses that function of "
                     "%s; build gpumpi with the later MPI, or install its wheel",
                     HOST_MPI_VERSION, name,
                     *search.object.path ? search.object.path : "the program", library.name);
    }
}

static void fill_tables(void)
{
    for (const struct table_entry *symbol = functions; symbol->name; symbol++) {
        void *address = find_function(symbol->name);
        *(void **)((char *)&host + symbol->offset) = address ? address : (void *)stop_for_lack;
    }
    host_narrow_lacking();
    for (const struct table_entry *symbol = data; symbol->name; symbol++) {
        /* A program that names the object holds the live copy of it, so the global scope wins. */
        void *address = dlsym(RTLD_DEFAULT, symbol->name);
        *(void **)((char *)&host_data + symbol->offset) =
            address ? address : dlsym(library.handle, symbol->name);
    }
}

bool host_load(void)
{
    /* The linker drops libmpi from a program if gpumpi defines all that it uses. */
    return loaded_definer(MPI_LIBRARY_SYMBOL) ||
           dlopen(HOST_MPI_LIBRARY, RTLD_LAZY | RTLD_GLOBAL) ||
           dlopen(basename(HOST_MPI_LIBRARY), RTLD_LAZY | RTLD_GLOBAL);
}

static void resolve(void)
{
    if (!host_load() || !abi_find_library(&library))
        abi_stop("the program has loaded no MPI library, and %s cannot be loaded (%s); add its "
                 "folder to LD_LIBRARY_PATH",
                 HOST_MPI_LIBRARY, dlerror());
    if (strcmp(library.abi, HOST_ABI) != 0)
        abi_stop("this library was built for %s (%s), with the %s ABI, but the program runs on %s, "
                 "with the %s ABI; build gpumpi with the mpicc that built the program, or install "
                 "its wheel",
                 HOST_MPI_VERSION, HOST_MPI_LIBRARY, HOST_ABI, library.name, library.abi);
    refuse_later_functions();
    fill_tables();
    (void)dlerror(); /* or the program would find the look-ups that failed here */
}

void host_resolve(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, resolve);
}

const char *host_name(void)
{
    return library.handle ? library.name : NULL;
}

bool host_supports_cuda(void)
{
#ifdef HOST_HAS_X_GPU_query_support
    /* MPICH's other query calls this one by its exported name, and would get gpumpi's answer. */
    int supported = 0;
    if (HOST_HAS(X_GPU_query_support))
        return host.X_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &supported) == 0 && supported;
#endif
    int (*query)(void) = dlsym(library.handle, "MPIX_Query_cuda_support");
    return query && query();
}

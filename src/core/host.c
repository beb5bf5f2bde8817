#include "core/host.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "config.h"

struct host_mpi host;
struct host_data host_data;

struct symbol {
    const char *name;
    size_t offset;
};

#define FUNCTION_SYMBOL(field, name) {name, offsetof(struct host_mpi, field)},
#define DATA_SYMBOL(field, name) {name, offsetof(struct host_data, field)},
static const struct symbol functions[] = {HOST_FUNCTIONS(FUNCTION_SYMBOL){NULL, 0}};
static const struct symbol data[] = {HOST_DATA(DATA_SYMBOL){NULL, 0}};

/* Only libraries with this build's binary interface define it. */
#ifdef OPEN_MPI
#define ABI_SYMBOL "ompi_mpi_comm_world"
#else
#define ABI_SYMBOL "MPIR_Dup_fn"
#endif

/* A newer library that has one of these would let calls go round gpumpi, which cannot wrap what its
 * own mpi.h lacked. */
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

/* The program's MPI, and its name for messages. */
static void *loaded_library;
static char loaded_name[PATH_MAX + 128];

/* error_stop would call the host MPI, which is what cannot be done here. */
__attribute__((format(printf, 1, 2))) static _Noreturn void stop(const char *format, ...)
{
    char text[2 * sizeof loaded_name];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "gpumpi: %s\n", text);
    _exit(EXIT_FAILURE);
}

static _Noreturn void stop_for_mismatch(void)
{
    stop("this library was built for %s (%s), but the program runs on %s; build gpumpi with the "
         "mpicc that built the program",
         HOST_MPI_VERSION, HOST_MPI_LIBRARY, loaded_name);
}

/* The file that defines `symbol`, unless that is gpumpi itself. */
static const char *foreign_file(const void *symbol)
{
    Dl_info theirs, ours;
    if (!symbol || !dladdr(symbol, &theirs) || !dladdr(&host, &ours))
        return NULL;
    return theirs.dli_fbase == ours.dli_fbase ? NULL : theirs.dli_fname;
}

struct object_search {
    size_t skip;
    char path[PATH_MAX];
};

static int copy_object_path(struct dl_phdr_info *object, size_t size, void *argument)
{
    struct object_search *search = argument;
    (void)size;
    if (search->skip-- > 0)
        return 0;
    (void)snprintf(search->path, sizeof search->path, "%s", object->dlpi_name);
    return 1;
}

/* Finds a symbol outside the global scope, where Python loads libraries. Each object is opened
 * after the iteration has returned, because dlopen takes the loader's locks in the other order. */
static void *find_local(const char *name)
{
    for (size_t index = 0;; index++) {
        struct object_search search = {.skip = index};
        if (!dl_iterate_phdr(copy_object_path, &search))
            return NULL;
        void *object = dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
        if (!object)
            continue;
        void *symbol = dlsym(object, name);
        dlclose(object);
        if (foreign_file(symbol))
            return symbol;
    }
}

void *host_symbol(const char *name)
{
    void *symbol = dlsym(RTLD_NEXT, name);
    if (!symbol && !(symbol = find_local(name)))
        stop("the program calls %s, but has loaded no MPI library that defines it; link it with "
             "-Wl,--no-as-needed",
             name);
    return symbol;
}

/* For a program whose linker dropped libmpi because gpumpi defines all that it uses. */
static const char *load_own_mpi(void)
{
    void *library = dlopen(HOST_MPI_LIBRARY, RTLD_LAZY | RTLD_GLOBAL);
    if (!library)
        library = dlopen(basename(HOST_MPI_LIBRARY), RTLD_LAZY | RTLD_GLOBAL);
    const char *file = library ? foreign_file(dlsym(library, "PMPI_Init")) : NULL;
    if (!file)
        stop("the program has loaded no MPI library, and %s cannot be loaded (%s); add its folder "
             "to LD_LIBRARY_PATH",
             HOST_MPI_LIBRARY, dlerror());
    return file;
}

static void name_library(void *library, const char *file)
{
    /* The other library's limit may be above this build's MPI_MAX_LIBRARY_VERSION_STRING. */
    static char version[16384] = "an unknown MPI";
    int length;
    int (*get_version)(char *, int *) = dlsym(library, "PMPI_Get_library_version");
    if (get_version)
        get_version(version, &length);
    version[strcspn(version, ",\n")] = '\0';
    (void)snprintf(loaded_name, sizeof loaded_name, "%.100s (%s)", version, file);
}

static bool library_fits(void *library)
{
    for (const char *const *name = later_functions; *name; name++)
        if (dlsym(library, *name))
            return false;
    return dlsym(library, ABI_SYMBOL) != NULL;
}

static void resolve(void)
{
    const char *file = foreign_file(dlsym(RTLD_NEXT, "PMPI_Init"));
    bool global = file != NULL;
    if (!file)
        file = foreign_file(find_local("PMPI_Init"));
    if (!file)
        file = load_own_mpi();
    void *library = dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
    loaded_library = library;
    name_library(library, file);
    if (!library_fits(library))
        stop_for_mismatch();

    for (const struct symbol *symbol = functions; symbol->name; symbol++) {
        void *address = dlsym(global ? RTLD_NEXT : library, symbol->name);
        /* An older library lacks some; only a call to one of those is a fault. */
        *(void **)((char *)&host + symbol->offset) = address ? address : (void *)stop_for_mismatch;
    }
    for (const struct symbol *symbol = data; symbol->name; symbol++) {
        /* A program that names the object holds the live copy of it, so the global scope wins. */
        void *address = dlsym(RTLD_DEFAULT, symbol->name);
        *(void **)((char *)&host_data + symbol->offset) =
            address ? address : dlsym(library, symbol->name);
    }
}

void host_resolve(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, resolve);
}

bool host_supports_cuda(void)
{
#ifdef HOST_HAS_X_GPU_query_support
    /* MPICH's other query calls this one by its exported name, and would get gpumpi's answer. */
    int supported = 0;
    return host.X_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &supported) == MPI_SUCCESS && supported;
#else
    int (*query)(void) = dlsym(loaded_library, "MPIX_Query_cuda_support");
    return query && query();
#endif
}

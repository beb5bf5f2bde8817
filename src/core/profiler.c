#include "core/profiler.h"

#include <stdio.h>
#include <string.h>

static bool is_named(const char *name, const void *wanted)
{
    return strcmp(name, wanted) == 0;
}

enum profiler_place profiler_place(const struct loaded_object *object, const char *name)
{
    if (name[0] == 'P' || loaded_definition(object, MPI_LIBRARY_SYMBOL))
        return PROFILER_NONE;
    char profiling_name[128];
    (void)snprintf(profiling_name, sizeof profiling_name, "P%s", name);
    if (loaded_definition(object, profiling_name))
        return PROFILER_NONE;
    bool looks_up = loaded_import(object, is_named, "dlsym") &&
                    !loaded_import(object, is_named, profiling_name);
    return looks_up ? PROFILER_BELOW : PROFILER_ABOVE;
}

struct profiler_search {
    const char *name;
    void *function;
};

static bool holds_function(const struct loaded_object *object, void *argument)
{
    struct profiler_search *search = argument;
    if (!loaded_segment(object, PT_LOAD, search->function))
        return false;
    if (profiler_place(object, search->name) != PROFILER_BELOW)
        search->function = NULL;
    return true;
}

void *profiler_below(const char *name)
{
    struct profiler_search search = {name, gpumpi_next_symbol(name)};
    return search.function && loaded_visit(holds_function, &search) ? search.function : NULL;
}

#include "core/backtrace.h"

#define UNW_LOCAL_ONLY
#include <dlfcn.h>
#include <libunwind.h>
#include <stdio.h>
#include <string.h>

#include "core/job.h"

enum {
    MAX_FRAMES = 48
};

void backtrace_print(void)
{
    unw_context_t registers;
    unw_cursor_t cursor;
    if (unw_getcontext(&registers) != 0 || unw_init_local(&cursor, &registers) != 0)
        return;

    fprintf(stderr, "gpumpi: rank %d: backtrace:\n", job.rank);
    for (int depth = 0; depth < MAX_FRAMES && unw_step(&cursor) > 0; depth++) {
        unw_word_t address = 0;
        unw_word_t offset = 0;
        char function[128] = "?";
        Dl_info object = {.dli_fname = "?"};
        unw_get_reg(&cursor, UNW_REG_IP, &address);
        unw_get_proc_name(&cursor, function, sizeof function, &offset);
        dladdr((void *)address, &object);
        /* The offset within the object is what addr2line takes. */
        fprintf(stderr, "  #%d %s+0x%lx (%s+0x%lx)\n", depth, function, (unsigned long)offset,
                object.dli_fname, (unsigned long)(address - (unw_word_t)object.dli_fbase));
    }
}

int backtrace_collect(void **addresses, int capacity)
{
    return unw_backtrace(addresses, capacity);
}

static void name_function(void *address, char *function, size_t capacity)
{
    unw_context_t registers;
    unw_cursor_t cursor;
    if (unw_getcontext(&registers) != 0 || unw_init_local(&cursor, &registers) != 0)
        return;
    unw_word_t at = 0, offset;
    while (at != (unw_word_t)address && unw_step(&cursor) > 0)
        unw_get_reg(&cursor, UNW_REG_IP, &at);
    if (at == (unw_word_t)address)
        unw_get_proc_name(&cursor, function, capacity, &offset);
}

bool backtrace_name_caller(void *address, char *name, size_t capacity)
{
    Dl_info object = {.dli_fname = "?"}, own = {0};
    dladdr(address, &object);
    dladdr(&job, &own);
    const char *file = basename(object.dli_fname);
    if (object.dli_fbase == own.dli_fbase || strncmp(file, "libmpi", strlen("libmpi")) == 0)
        return false;
    char function[48] = "";
    name_function(address, function, sizeof function);
    snprintf(name, capacity, "%s (%.32s+0x%tx)", *function ? function : "?", file,
             (char *)address - (char *)object.dli_fbase);
    return true;
}

#include "core/backtrace.h"

#define UNW_LOCAL_ONLY
#include <dlfcn.h>
#include <libunwind.h>
#include <stdio.h>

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

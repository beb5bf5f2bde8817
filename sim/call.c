#include "call.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "capture.h"
#include "context.h"
#include "settings.h"

/* The linker's names for the ends of the section. */
extern struct call_site *sites_begin[] __asm__("__start_call_sites");
extern struct call_site *sites_end[] __asm__("__stop_call_sites");

pthread_mutex_t driver_lock = PTHREAD_MUTEX_INITIALIZER;
_Thread_local bool in_host_function;

static enum {
    UNREAD,
    CONFIGURED,
    RUNNING,
    EXITING,
    FORKED
} phase;

static const char *current_call;
static void (*_Atomic call_observer)(const char *name);

void say(const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "gpumpi-sim[%d]: %s\n", (int)getpid(), text);
}

void misuse(const char *what)
{
    say("%s: %s", current_call, what);
    abort();
}

bool driver_is_running(void)
{
    return phase == RUNNING;
}

static void stop_at_exit(void)
{
    pthread_mutex_lock(&driver_lock);
    phase = EXITING;
    pthread_mutex_unlock(&driver_lock);
}

static void stop_in_child(void)
{
    pthread_mutex_init(&driver_lock, NULL);
    phase = FORKED;
}

static CUresult start(void)
{
    if (phase != CONFIGURED)
        return phase == RUNNING ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
    if (settings.devices == 0)
        return CUDA_ERROR_NO_DEVICE;
    if (atexit(stop_at_exit) != 0 || pthread_atfork(NULL, NULL, stop_in_child) != 0)
        return CUDA_ERROR_OUT_OF_MEMORY;
    phase = RUNNING;
    return CUDA_SUCCESS;
}

static bool same_call(const char *a, const char *b)
{
    size_t length = strcspn(a, "_");
    return length == strcspn(b, "_") && strncasecmp(a, b, length) == 0;
}

struct call_site *call_find(const char *name)
{
    for (struct call_site **site = sites_begin; site != sites_end; site++)
        if (same_call((*site)->name, name))
            return *site;
    return NULL;
}

long long gpumpi_sim_call_count(const char *name)
{
    long long uses = 0;
    bool any = same_call(name, "any");
    pthread_mutex_lock(&driver_lock);
    for (struct call_site **site = sites_begin; site != sites_end; site++)
        if (any || same_call((*site)->name, name))
            uses += (long long)(*site)->uses;
    pthread_mutex_unlock(&driver_lock);
    return any || call_find(name) ? uses : -1;
}

void gpumpi_sim_observe_calls(void (*observer)(const char *name))
{
    call_observer = observer;
}

/* A program's own use of the runtime is spared, so that failures land in the code under test. */
static bool may_fail(const void *caller)
{
    Dl_info file;
    if (!dladdr(caller, &file) || !file.dli_fname)
        return !settings.fail_from;
    const char *name = basename(file.dli_fname);
    return settings.fail_from ? strstr(name, settings.fail_from) != NULL
                              : strstr(name, "libcudart.") == NULL;
}

static CUresult injected_failure(const char *name, const void *caller)
{
    CUresult result = CUDA_SUCCESS;
    for (int i = 0; i < settings.failure_count; i++) {
        struct failure *failure = &settings.failures[i];
        if (!(same_call(failure->call, name) || same_call(failure->call, "any")) ||
            !may_fail(caller))
            continue;
        if (++failure->uses == failure->first)
            say("failing %s, as GPUMPI_SIM_FAIL asks", name);
        if (failure->uses < failure->first || failure->uses > failure->last)
            continue;
        bool allocates = strstr(name, "Alloc") || strstr(name, "Create") || strstr(name, "Regis");
        result = allocates ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_UNKNOWN;
    }
    return result;
}

static CUresult check_needs(unsigned needs, struct context **context)
{
    if (!(needs & NEEDS_INIT))
        return CUDA_SUCCESS;
    if (phase != RUNNING)
        return phase == EXITING ? CUDA_ERROR_DEINITIALIZED : CUDA_ERROR_NOT_INITIALIZED;
    if (in_host_function)
        return CUDA_ERROR_NOT_PERMITTED;
    if ((needs & NEEDS_CONTEXT) == NEEDS_CONTEXT)
        TRY(context_current(context));
    if ((needs & NEEDS_NO_CAPTURE) == NEEDS_NO_CAPTURE)
        TRY(capture_check_unsafe_call());
    return CUDA_SUCCESS;
}

struct call call_begin(struct call_site *site, unsigned needs, const void *caller)
{
    struct call call = {0};
    void (*observer)(const char *) = call_observer;
    if (observer)
        observer(site->name);
    pthread_mutex_lock(&driver_lock);
    if (phase == UNREAD) {
        settings_read();
        phase = CONFIGURED;
        /* This mode is for programs that know nothing of CUDA, so nobody else will start it. */
        if (settings.ordinary != ORDINARY_HOST && start() == CUDA_SUCCESS)
            context_retain_primary(0);
    }
    current_call = site->name;
    site->uses++;
    call.result = check_needs(needs, &call.context);
    if (call.result == CUDA_SUCCESS)
        call.result = injected_failure(site->name, caller);
    return call;
}

void call_end(struct call *call)
{
    (void)call;
    pthread_mutex_unlock(&driver_lock);
}

CUresult cuInit(unsigned Flags)
{
    DRIVER_CALL(NEEDS_NOTHING);
    return Flags ? CUDA_ERROR_INVALID_VALUE : start();
}

CUresult cuDriverGetVersion(int *driverVersion)
{
    DRIVER_CALL(NEEDS_NOTHING);
    *driverVersion = settings.version;
    return CUDA_SUCCESS;
}

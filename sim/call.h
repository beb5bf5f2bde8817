/* What every exported function does first. One lock guards the whole driver: it is held from
 * DRIVER_CALL until the function returns, and let go only to wait for a stream that is blocked.
 * Every other header in this folder assumes that it is held.
 */
#ifndef GPUMPI_SIM_CALL_H
#define GPUMPI_SIM_CALL_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include <cuda.h>

enum call_needs {
    NEEDS_NOTHING = 0,
    NEEDS_INIT = 1,
    NEEDS_CONTEXT = 2 | NEEDS_INIT,    /* a live, unfaulted current context: `call.context` */
    NEEDS_NO_CAPTURE = 4 | NEEDS_INIT, /* unsafe while a graph is being captured */
};

/* One for each exported function, gathered in a section so that they can be found by name. */
struct call_site {
    const char *name;
    uint64_t uses;
};

struct call {
    CUresult result;
    struct context *context;
};

#define TRY(expression)                                                                            \
    do {                                                                                           \
        CUresult tried = (expression);                                                             \
        if (tried != CUDA_SUCCESS)                                                                 \
            return tried;                                                                          \
    } while (0)

#define DRIVER_CALL(needs)                                                                         \
    static struct call_site site = {__func__, 0};                                                  \
    static struct call_site *listed __attribute__((section("call_sites"), used)) = &site;          \
    __attribute__((cleanup(call_end))) struct call call =                                          \
        call_begin(&site, needs, __builtin_return_address(0));                                     \
    if (call.result != CUDA_SUCCESS)                                                               \
    return call.result

struct call call_begin(struct call_site *site, unsigned needs, const void *caller);
void call_end(struct call *call);

/* Letter case and a version suffix do not matter. NULL if there is no such function. */
struct call_site *call_find(const char *name);

extern pthread_mutex_t driver_lock;

/* Set on a thread that runs a host function, which may not call the driver. */
extern _Thread_local bool in_host_function;

/* False before cuInit, during exit and in a forked child. */
bool driver_is_running(void);

/* Writes one line to standard error. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Aborts for something that hardware leaves undefined, where a code might be ignored. */
_Noreturn void misuse(const char *what);

/* For tests, by dlsym: how often this process has called a driver function, or "any"; -1 if
 * unknown. */
long long gpumpi_sim_call_count(const char *name);

/* For tests, by dlsym: has every driver function first call `observer`, outside the lock. */
void gpumpi_sim_observe_calls(void (*observer)(const char *name));

/* Likewise: how many bytes its copies have moved from the host to a GPU, or back. */
long long gpumpi_sim_bytes_copied(bool to_device);

#endif

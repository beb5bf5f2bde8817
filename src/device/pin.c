#include "device/pin.h"

#include <limits.h>
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/job.h"
#include "core/report.h"
#include "core/settings.h"
#include "device/internal.h"

enum {
    NUMA_NODES = 1024,
    NODES_PER_WORD = sizeof(unsigned long) * CHAR_BIT
};

static atomic_size_t pinned_bytes;
static void (*_Atomic shortage_handler)(size_t bytes);

size_t pin_room(void)
{
    return settings.pinned_limit - pinned_bytes;
}

void pin_on_shortage(void (*make_room)(size_t bytes))
{
    shortage_handler = make_room;
}

void pin_place(void *at, size_t bytes, const struct context *context)
{
    unsigned long nodes[NUMA_NODES / NODES_PER_WORD] = {0};
    int node = context ? context->numa_node : -1;
    int policy = MPOL_DEFAULT;
    if (node < 0 || node >= NUMA_NODES ||
        syscall(SYS_get_mempolicy, &policy, NULL, 0UL, NULL, 0UL) != 0 || policy != MPOL_DEFAULT)
        return;
    nodes[node / NODES_PER_WORD] = 1UL << node % NODES_PER_WORD;
    syscall(SYS_mbind, at, bytes, MPOL_PREFERRED, nodes, NUMA_NODES + 1UL, 0U);
}

static bool reserve(size_t bytes, size_t spare)
{
    size_t held = pinned_bytes;
    while (bytes + spare <= settings.pinned_limit - held)
        if (atomic_compare_exchange_weak(&pinned_bytes, &held, held + bytes))
            return true;
    return false;
}

static void update_gauge(void)
{
    device_lock();
    report_gauge(GAUGE_PINNED, pinned_bytes);
    device_unlock();
}

/* Kernels and stream writes are given the host address, so the GPU must know the range by it. */
static CUresult register_range(const struct pin *pin)
{
    CUdeviceptr alias = 0;
    CUresult result = driver.cuMemHostRegister(
        pin->at, pin->bytes, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
    if (result != CUDA_SUCCESS)
        return result;
    if (driver.cuMemHostGetDevicePointer(&alias, pin->at, 0) == CUDA_SUCCESS &&
        alias == (CUdeviceptr)pin->at)
        return CUDA_SUCCESS;
    driver.cuMemHostUnregister(pin->at);
    return CUDA_ERROR_NOT_SUPPORTED;
}

static bool fall_back(enum fallback reason)
{
    report_fallback(reason);
    return false;
}

static bool pin_afresh(struct pin *pin, struct context *context)
{
    if (!backoff_is_over(&pin->refusals))
        return fall_back(FALLBACK_PIN_REFUSED);
    if (pin->bytes + pin->spare > pin_room() && shortage_handler)
        shortage_handler(pin->bytes + pin->spare);
    if (!reserve(pin->bytes, pin->spare))
        return fall_back(FALLBACK_PINNED_LIMIT);
    if (IN_CONTEXT(context, register_range(pin)) != CUDA_SUCCESS) {
        pinned_bytes -= pin->bytes;
        backoff_extend(&pin->refusals);
        return fall_back(FALLBACK_PIN_REFUSED);
    }
    madvise(pin->at, pin->bytes, MADV_DONTFORK);
    pin->refusals = (struct backoff){0};
    pin->owner = context;
    update_gauge();
    return true;
}

static void begin_change(struct pin *pin)
{
    while (atomic_exchange(&pin->changing, true))
        sched_yield();
}

static void release(struct pin *pin)
{
    struct context *owner = atomic_exchange(&pin->owner, NULL);
    if (!owner)
        return;
    if (context_is_alive(owner))
        (void)IN_CONTEXT(owner, driver.cuMemHostUnregister(pin->at));
    pinned_bytes -= pin->bytes;
    update_gauge();
}

static bool serves(const struct pin *pin, const struct context *context)
{
    struct context *owner = pin->owner;
    return owner == context || (owner && context_is_alive(owner));
}

bool pin_ensure(struct pin *pin, struct context *context)
{
    if (serves(pin, context))
        return true;
    bool paused = job_pause();
    begin_change(pin);
    bool pinned = serves(pin, context);
    if (!pinned) {
        release(pin);
        pinned = pin_afresh(pin, context);
    }
    pin->changing = false;
    job_resume(paused);
    return pinned;
}

bool pin_is_worth_trying(struct pin *pin)
{
    if (pin->bytes + pin->spare > pin_room() || atomic_exchange(&pin->changing, true))
        return false;
    bool worth = backoff_is_over(&pin->refusals);
    pin->changing = false;
    return worth;
}

bool pin_is_quick_to_release(const struct pin *pin, enum patience patience)
{
    struct context *owner = pin->owner;
    return !owner || !context_is_alive(owner) || context_is_idle(owner, patience);
}

void pin_release(struct pin *pin)
{
    begin_change(pin);
    release(pin);
    pin->changing = false;
}

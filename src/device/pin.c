#include "device/pin.h"

#include "core/job.h"
#include "core/report.h"
#include "core/settings.h"
#include "device/internal.h"

static size_t pinned_bytes;

bool pin_has_room(size_t bytes)
{
    job_lock();
    bool room = bytes <= settings.pinned_limit - pinned_bytes;
    job_unlock();
    return room;
}

static void set_owner(struct pin *pin, struct context *owner)
{
    pinned_bytes = owner ? pinned_bytes + pin->bytes : pinned_bytes - pin->bytes;
    pin->owner = owner;
    report_gauge(GAUGE_PINNED, pinned_bytes);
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

static bool ensure_locked(struct pin *pin, struct context *context)
{
    if (pin->owner == context || (pin->owner && context_is_alive(pin->owner)))
        return true;
    if (pin->owner)
        set_owner(pin, NULL);
    if (!pin_has_room(pin->bytes)) {
        report_fallback(FALLBACK_PINNED_LIMIT);
        return false;
    }
    if (pin->refused == context || IN_CONTEXT(context, register_range(pin)) != CUDA_SUCCESS) {
        pin->refused = context;
        report_fallback(FALLBACK_PIN_REFUSED);
        return false;
    }
    set_owner(pin, context);
    return true;
}

bool pin_ensure(struct pin *pin, struct context *context)
{
    job_lock();
    bool pinned = ensure_locked(pin, context);
    job_unlock();
    return pinned;
}

void pin_release(struct pin *pin)
{
    job_lock();
    struct context *owner = pin->owner;
    if (owner)
        set_owner(pin, NULL);
    job_unlock();
    if (owner && context_is_alive(owner))
        (void)IN_CONTEXT(owner, driver.cuMemHostUnregister(pin->at));
}

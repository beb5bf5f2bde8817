#include "intercept/attached.h"

#include <stdlib.h>

#include "core/job.h"
#include "core/map.h"
#include "staging/admit.h"

/* From each stand-in to the program's pointer, under the job lock. */
static struct map originals;

static int check_policy(const struct call *call, const void *buffer, MPI_Count size)
{
    if (settings.staging[call->family] != POLICY_FORBID)
        return 0;
    struct view view = {0};
    bool stage;
    TRY(view_open(&view, "buffer", buffer, size, MPI_BYTE));
    int error = admit(&call->origin, call->family, "buffer", &view, &stage);
    view_close(&view);
    return error;
}

static int replace(const struct call *call, void **buffer, MPI_Count size)
{
    TRY(check_policy(call, *buffer, size));
    void *stand_in = malloc((size_t)size);
    if (!stand_in)
        return fail(
            MPI_ERR_NO_MEM,
            "buffer: no host memory to stand in for %lld bytes of device memory; attach less",
            (long long)size);
    job_lock();
    int error = map_put(&originals, MAP_KEY(stand_in), *buffer);
    job_unlock();
    if (error)
        free(stand_in);
    else
        *buffer = stand_in;
    return error;
}

void attached_replace(struct call *call, void **buffer, MPI_Count size)
{
    if (size > 0 && !memory_is_host(*buffer) && settings.staging[call->family] != POLICY_OFF)
        call->error = replace(call, buffer, size);
}

void attached_restore(void **buffer)
{
    job_lock();
    void *original = buffer ? map_remove(&originals, MAP_KEY(*buffer)) : NULL;
    job_unlock();
    if (original) {
        free(*buffer);
        *buffer = original;
    }
}

#include "rma/allocate.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "core/job.h"
#include "core/map.h"
#include "core/settings.h"
#include "device/allocate.h"
#include "ptrquery/memory.h"
#include "rma/rma.h"

enum {
    DRIVER_ALIGNMENT = 256
};

/* What MPI_Alloc_mem has given out, by address. Under the job lock. */
static struct map given;

/* Leaves the value in lower case and without white space, or empty if there is none. */
static void read_hint(MPI_Info info, const char *key, char value[MPI_MAX_INFO_VAL + 1])
{
    int found = 0;
    if (info != MPI_INFO_NULL)
        host.Info_get(info, key, MPI_MAX_INFO_VAL, value, &found);
    char *end = value;
    for (const char *at = value; found && *at; at++)
        if (!isspace((unsigned char)*at))
            *end++ = (char)tolower((unsigned char)*at);
    *end = '\0';
}

bool allocate_hint_is_set(MPI_Info info, const char *key)
{
    char value[MPI_MAX_INFO_VAL + 1];
    read_hint(info, key, value);
    return strcmp(value, "true") == 0;
}

int allocate_wants_device(MPI_Info info, bool *wanted)
{
    char value[MPI_MAX_INFO_VAL + 1];
    read_hint(info, "gpumpi_memory", value);
    *wanted = strcmp(value, "cuda:device") == 0;
    if (*wanted || !*value || strcmp(value, "system") == 0)
        return 0;
    return fail(MPI_ERR_INFO_VALUE,
                "info: gpumpi_memory is \"%.100s\"; give \"cuda:device\" or \"system\"", value);
}

static size_t alignment_of(MPI_Info info)
{
    char value[MPI_MAX_INFO_VAL + 1];
    read_hint(info, "mpi_minimum_memory_alignment", value);
    long long asked = strtoll(value, NULL, 10);
    return asked > DRIVER_ALIGNMENT && !(asked & (asked - 1)) ? (size_t)asked : DRIVER_ALIGNMENT;
}

int allocate_device_memory(MPI_Aint size, MPI_Info info, struct allocated_memory *memory)
{
    if (settings.staging[FAMILY_RMA] == POLICY_FORBID)
        return fail(MPI_ERR_INFO_VALUE,
                    "info: gpumpi_memory asks for device memory, which GPUMPI_STAGING=forbid "
                    "rejects; drop the hint or choose another policy");
    memory->context = context_of_thread();
    if (!memory->context)
        return fail(MPI_ERR_NO_MEM, "info: gpumpi_memory asks for device memory, but this thread "
                                    "has no CUDA context; call cudaSetDevice first");
    size_t alignment = alignment_of(info);
    TRY(device_allocate(memory->context, (size_t)size + alignment - DRIVER_ALIGNMENT,
                        &memory->allocation));
    memory->at = memory->allocation + -(uintptr_t)memory->allocation % alignment;
    return 0;
}

int allocate_give_back(struct allocated_memory *memory)
{
    int error = memory->allocation ? device_free(memory->context, memory->allocation) : 0;
    *memory = (struct allocated_memory){0};
    return error;
}

static int give_out(MPI_Aint size, MPI_Info info, void **base)
{
    struct allocated_memory *memory = calloc(1, sizeof *memory);
    if (!memory)
        return fail_no_memory();
    int error = allocate_device_memory(size ? size : 1, info, memory);
    job_lock();
    /* An entry that is there already was for memory that a reset of the device has freed. */
    if (!error)
        free(map_remove(&given, MAP_KEY(memory->at)));
    if (!error)
        error = map_put(&given, MAP_KEY(memory->at), memory);
    job_unlock();
    if (!error) {
        *base = memory->at;
        return 0;
    }
    (void)allocate_give_back(memory);
    free(memory);
    return error;
}

int rma_alloc_mem(const struct origin *origin, MPI_Aint size, MPI_Info info, void *baseptr)
{
    bool wanted = false;
    int error = allocate_wants_device(info, &wanted);
    if (!error && (!wanted || size < 0 || !baseptr))
        return host.Alloc_mem(size, info, baseptr);
    return error_raise(origin, error ? error : give_out(size, info, baseptr));
}

int rma_free_mem(const struct origin *origin, void *base)
{
    job_lock();
    struct allocated_memory *memory = base ? map_remove(&given, MAP_KEY(base)) : NULL;
    job_unlock();
    if (memory) {
        int error = allocate_give_back(memory);
        free(memory);
        return error_raise(origin, error);
    }
    if (memory_is_host(base) || settings.staging[FAMILY_RMA] == POLICY_PASSTHROUGH)
        return host.Free_mem(base);
    return error_raise(origin, fail(MPI_ERR_BASE,
                                    "base: %p is device memory that did not come from "
                                    "MPI_Alloc_mem; free it through CUDA",
                                    base));
}

#include "intercept/memory_kinds.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/job.h"
#include "core/map.h"
#include "intercept/support.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations" /* MPI 3 has no other MPI_Info_get */

static const char supported_key[] = "mpi_memory_alloc_kinds";
static const char asserted_key[] = "mpi_assert_memory_alloc_kinds";

/* From a handle to its assertion, under the job lock. */
static struct map assertions[ORIGIN_SESSION + 1];

static uintptr_t key_of(const struct origin *object)
{
    return object->kind == ORIGIN_WIN    ? MAP_KEY(object->win)
           : object->kind == ORIGIN_FILE ? MAP_KEY(object->file)
           : object->kind == ORIGIN_COMM ? MAP_KEY(object->comm)
                                         : 0;
}

int memory_kinds_keep(const struct origin *object, MPI_Info hints)
{
    char value[MPI_MAX_INFO_VAL];
    int found = 0;
    if (hints != MPI_INFO_NULL && !(object->kind == ORIGIN_COMM && object->comm == MPI_COMM_NULL))
        TRY(host.Info_get(hints, asserted_key, sizeof value - 1, value, &found));
    if (!found)
        return 0;
    memory_kinds_forget(object);
    char *copy = strdup(value);
    job_lock();
    int error = copy ? map_put(&assertions[object->kind], key_of(object), copy) : fail_no_memory();
    job_unlock();
    if (error)
        free(copy);
    return error;
}

void memory_kinds_forget(const struct origin *object)
{
    job_lock();
    free(map_remove(&assertions[object->kind], key_of(object)));
    job_unlock();
}

/* Lists are separated by commas, with any spaces. */
static const char *next_item(const char *at, size_t *length)
{
    at += *length + strspn(at + *length, ", ");
    *length = strcspn(at, ", ");
    return *length ? at : NULL;
}

static bool list_has(const char *list, const char *item, size_t item_length)
{
    size_t length = 0;
    for (const char *at = list; (at = next_item(at, &length));)
        if (length == item_length && strncmp(at, item, length) == 0)
            return true;
    return false;
}

static void list_add(char list[MPI_MAX_INFO_VAL], const char *items)
{
    size_t length = 0;
    for (const char *at = items; (at = next_item(at, &length));) {
        size_t used = strlen(list);
        if (!list_has(list, at, length) && used + 1 + length < MPI_MAX_INFO_VAL)
            (void)snprintf(list + used, MPI_MAX_INFO_VAL - used, ",%.*s", (int)length, at);
    }
}

static bool is_honoured(const char *assertion, const char *supported)
{
    static const char of_mpi[] = "mpi:alloc_mem,mpi:win_allocate,mpi:win_allocate_shared";
    size_t length = 0;
    for (const char *at = assertion; (at = next_item(at, &length));)
        if (!list_has(supported, at, length) && !list_has(of_mpi, at, length))
            return false;
    return *assertion != '\0';
}

int memory_kinds_report(const struct origin *object, MPI_Info info)
{
    char supported[MPI_MAX_INFO_VAL] = "mpi,system", assertion[MPI_MAX_INFO_VAL];
    int found;
    if (info == MPI_INFO_NULL)
        return 0;
    TRY(host.Info_get(info, supported_key, sizeof supported - 1, supported, &found));
    /* Each spelling is listed, because a program looks for the one that it asked for. */
    if (support_cuda())
        list_add(supported, "cuda,cuda:device,cuda:host,cuda:managed");
    TRY(host.Info_set(info, supported_key, supported));

    job_lock();
    const char *kept = map_get(&assertions[object->kind], key_of(object));
    (void)snprintf(assertion, sizeof assertion, "%s", kept ? kept : "");
    job_unlock();
    if (is_honoured(assertion, supported))
        return host.Info_set(info, asserted_key, assertion);
    /* Some hosts hand back every hint, and a program would take that for acceptance. */
    TRY(host.Info_get(info, asserted_key, sizeof assertion - 1, assertion, &found));
    return found && !is_honoured(assertion, supported) ? host.Info_delete(info, asserted_key) : 0;
}

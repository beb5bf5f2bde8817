#include "p2p/truncation.h"

#include <string.h>

#include "core/quirks.h"
#include "core/sizes.h"
#include "p2p/inbound.h"

atomic_bool truncation_handlers_in_use;

void p2p_expect_handlers(void)
{
    truncation_handlers_in_use = true;
}

bool truncation_can_overrun(MPI_Comm comm)
{
    return quirks.truncation_overruns && truncation_is_survivable() && !error_is_fatal_on(comm);
}

int truncation_bytes_type(size_t bytes, bool guarded, MPI_Datatype *type)
{
    const size_t unit = (size_t)1 << 30;
    MPI_Datatype types[] = {MPI_BYTE, MPI_BYTE, MPI_BYTE};
    int lengths[] = {(int)(bytes / unit), (int)(bytes % unit), 1};
    MPI_Aint displacements[] = {0, (MPI_Aint)(bytes - bytes % unit), (MPI_Aint)bytes + 1};
    if (bytes >= unit)
        TRY(host.Type_contiguous((int)unit, MPI_BYTE, &types[0]));
    int error = host.Type_create_struct(2 + guarded, lengths, displacements, types, type);
    if (bytes >= unit)
        host.Type_free(&types[0]);
    return error ? error : host.Type_commit(type);
}

/* A process that has only sessions has no MPI_COMM_WORLD. */
static bool requests_raise_on_world(void)
{
    return quirks.completion_errors_go_to_world && job.has_world;
}

struct origin truncation_origin_of_request(const struct origin *origin)
{
    if (!requests_raise_on_world())
        return *origin;
    return (struct origin){.call = origin->call, .kind = ORIGIN_COMM, .comm = MPI_COMM_WORLD};
}

bool truncation_needs_blocking_call(MPI_Comm comm)
{
    MPI_Errhandler own, worlds;
    if (!requests_raise_on_world() || !truncation_is_survivable() || comm == MPI_COMM_WORLD ||
        comm == MPI_COMM_NULL || host.Comm_get_errhandler(comm, &own) != MPI_SUCCESS)
        return false;
    host.Comm_get_errhandler(MPI_COMM_WORLD, &worlds);
    bool differ = own != worlds;
    host.Errhandler_free(&own);
    host.Errhandler_free(&worlds);
    return differ;
}

static void copy_packed(char *packed, void *buffer, MPI_Count count, struct datatype *type,
                        int (*copy)(const struct view *, size_t, size_t, struct spot))
{
    struct view view;
    if (view_open_as(&view, "buf", buffer, count, type) != 0)
        return;
    (void)copy(&view, 0, view.bytes, (struct spot){packed, PLACE_PAGEABLE});
    view_close(&view);
}

/* A null buffer is left for the host MPI to refuse. */
void truncation_save(struct small_buffer *small, void *buffer, MPI_Count count,
                     struct datatype *type)
{
    if (type->predefined && !buffer)
        return;
    if (type->predefined && (MPI_Count)type->size == type->extent)
        memcpy(small->saved, buffer, (size_t)count * type->size);
    else
        copy_packed(small->saved, buffer, count, type, view_fetch);
}

void truncation_restore(const struct small_buffer *small, void *buffer, MPI_Count count,
                        struct datatype *type)
{
    struct offer start = {0};
    size_t bytes = (size_t)count * type->size;
    if (type->predefined && !buffer)
        return;
    copy_packed((char *)&start, buffer, count, type, view_fetch);
    if (memcmp(&start.opening, &job.token[0], smaller(bytes, sizeof start.opening)) != 0)
        return;
    copy_packed((char *)small->saved, buffer, count, type, view_store);
    inbound_decline(&start, bytes);
}

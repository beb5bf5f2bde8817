/* Agreeing on the direct route, and giving it up. */
#include <stdlib.h>
#include <string.h>

#include "rma/direct_state.h"
#include "staging/export.h"
#include "topology/node.h"

/* What each rank tells the others. */
struct direct_hello {
    bool on_device;
    int node_rank;
    MPI_Aint size, disp_unit;
    uint64_t words;
    struct ipc_name name;
};

void direct_use_context(struct direct *direct, struct context *context)
{
    direct->queue.stream = &context->streams[STREAM_LOCAL];
    direct->queue.gpu_is_shared = false;
    node_announce(context);
    for (int rank = 0; rank < direct->team.size; rank++)
        if (rank != direct->team.rank &&
            node_may_share_gpu(direct->targets[rank].node_rank, context))
            direct->queue.gpu_is_shared = true;
}

static bool map_targets(struct direct *direct, const struct direct_share *share,
                        const struct direct_hello *hellos, struct context *context)
{
    bool contiguous = share->arrangement == ARRANGED_CONTIGUOUS;
    for (int rank = 0; rank < direct->team.size; rank++) {
        const struct direct_hello *hello = &hellos[rank];
        struct direct_target *target = &direct->targets[rank];
        target->words = shared_find(hello->words);
        target->node_rank = hello->node_rank;
        target->in_host = direct->dynamic || (!hello->on_device && !contiguous && hello->size != 0);
        target->memory = (struct direct_memory){NULL, hello->size, hello->disp_unit};
        direct->has_host_targets |= target->in_host;
        if (contiguous && rank > 0)
            target->memory.base = target[-1].memory.base + target[-1].memory.size;
        if (!hello->on_device)
            continue;
        target->memory.base = share->device && rank == direct->team.rank
                                  ? share->device->base
                                  : import_open(context, &hello->name, &target->import);
        if (!target->memory.base)
            return false;
    }
    return true;
}

/* Their owners are about to free the memory, which a kept mapping would keep in use. */
static void unmap_targets(struct direct *direct)
{
    for (int rank = 0; rank < direct->team.size; rank++) {
        if (direct->targets[rank].import)
            import_release_and_close(direct->targets[rank].import);
        direct->targets[rank].import = NULL;
    }
}

/* A rank with no device memory in the window uses a context that it has anyway. A dynamic window
 * needs none until it is used for such memory. */
static bool prepare(struct direct *direct, const struct direct_share *share, int ranks,
                    struct direct_hello *own, struct context **context)
{
    const struct view *device = share->device;
    direct->dynamic = share->arrangement == ARRANGED_DYNAMIC;
    if (!direct->dynamic && !(*context = device ? device->memory.context : context_of_thread()))
        return false;
    if (device && !export_in_place(&device->memory, device->base, EXPORT_TO_KEEP, EXPORT_ANY_PEER,
                                   &own->name))
        return false;
    size_t bytes = sizeof(struct target_words) + (size_t)ranks * sizeof(atomic_uint);
    if (share->size < 0 || share->disp_unit <= 0 || !shared_take(bytes, &direct->own_words))
        return false;
    own->words = shared_name(memset(direct->own_words.at, 0, bytes));
    job_lock();
    if (*context)
        node_announce(*context);
    job_unlock();
    return true;
}

/* Sets `*connected` alike on every rank. */
static int connect_ranks(struct direct *direct, MPI_Comm comm, const struct direct_share *share,
                         struct direct_hello *hellos, struct context *context, bool *connected)
{
    TRY(host.Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, hellos, sizeof *hellos, MPI_BYTE, comm));
    TRY(team_open(&direct->team, comm, 0));
    if (!direct->team.words)
        return 0;
    *connected = team_barrier(&direct->team, !map_targets(direct, share, hellos, context)) == 0;
    rma_lock();
    if (*connected && context)
        direct_use_context(direct, context);
    rma_unlock();
    return 0;
}

int direct_open(MPI_Comm comm, const struct direct_share *share, struct direct **opened)
{
    int rank, ranks;
    *opened = NULL;
    TRY(host.Comm_rank(comm, &rank));
    TRY(host.Comm_size(comm, &ranks));
    struct direct *direct = calloc(1, sizeof *direct + (size_t)ranks * sizeof *direct->targets);
    struct direct_hello *hellos = calloc((size_t)ranks, sizeof *hellos);
    struct direct_hello own = {.on_device = share->device != NULL,
                               .node_rank = job.node_rank,
                               .size = share->size,
                               .disp_unit = share->disp_unit};
    struct context *context = NULL;
    bool able = direct && hellos && prepare(direct, share, ranks, &own, &context);
    int all_able = able;
    bool connected = false;
    int error = host.Allreduce(MPI_IN_PLACE, &all_able, 1, MPI_INT, MPI_LAND, comm);
    if (!error && able && all_able) {
        hellos[rank] = own;
        error = connect_ranks(direct, comm, share, hellos, context, &connected);
    }
    free(hellos);
    if (connected)
        *opened = direct;
    else
        direct_close(direct);
    return error;
}

int direct_leave(struct direct *direct, MPI_Win win)
{
    if (direct->left)
        return 0;
    int error = direct_finish(direct);
    unmap_targets(direct);
    direct->left = true;
    team_barrier(&direct->team, 0);
    direct_detach_all(direct, win);
    return error;
}

void direct_close(struct direct *direct)
{
    if (!direct)
        return;
    unmap_targets(direct);
    shared_give(&direct->own_words);
    team_close(&direct->team);
    free(direct);
}

bool direct_is_dynamic(const struct direct *direct)
{
    return direct && direct->dynamic;
}

bool direct_serves(const struct direct *direct, int rank)
{
    return direct && rank >= 0 && rank < direct->team.size && !direct->targets[rank].in_host;
}

bool direct_has_host_targets(const struct direct *direct)
{
    return direct->has_host_targets;
}

struct direct_memory direct_memory_of(const struct direct *direct, int rank)
{
    if (rank != MPI_PROC_NULL)
        return direct->targets[rank].memory;
    for (rank = 0; rank + 1 < direct->team.size && direct->targets[rank].memory.size == 0;)
        rank++;
    return direct->targets[rank].memory;
}

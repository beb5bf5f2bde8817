/* Agreeing on the direct route, and giving it up. */
#include <stdlib.h>
#include <string.h>

#include "core/group.h"
#include "core/job.h"
#include "core/report.h"
#include "core/settings.h"
#include "rma/direct_state.h"

/* What each rank tells the others. */
struct card {
    bool on_device;
    MPI_Aint size, disp_unit;
    struct ipc_name name;
};

/* A rank with no device memory in the window uses a context that it has anyway, or none. */
static struct context *choose_context(const struct view *device)
{
    return device ? device->memory.context : context_of_thread();
}

static bool may_use_gpu(const struct card *card, const struct context *context)
{
    return !card->on_device || memcmp(&card->name.gpu, &context->gpu, sizeof context->gpu) == 0;
}

static bool map_peers(struct direct *direct, const struct card *cards, const struct view *device)
{
    struct context *context = choose_context(device);
    if (!context)
        return false;
    direct->lane.stream = &context->streams[STREAM_LOCAL];
    for (int rank = 0; rank < direct->size; rank++) {
        const struct card *card = &cards[rank];
        struct direct_rank *peer = &direct->peers[rank];
        peer->in_host = !card->on_device && card->size != 0;
        peer->bytes = (size_t)card->size;
        peer->disp_unit = card->disp_unit;
        direct->has_host_targets |= peer->in_host;
        if (rank != direct->rank && may_use_gpu(card, context))
            direct->lane.gpu_is_shared = true;
        if (!card->on_device)
            continue;
        peer->base = device && rank == direct->rank
                         ? device->base
                         : ipc_open(context, &card->name, &peer->mapping);
        if (!peer->base)
            return false;
    }
    return true;
}

static void unmap_peers(struct direct *direct)
{
    bool any = false;
    for (int rank = 0; rank < direct->size; rank++) {
        any |= direct->peers[rank].mapping != NULL;
        ipc_release(direct->peers[rank].mapping);
        direct->peers[rank].mapping = NULL;
    }
    /* Their owners are about to free the memory, which a cached mapping would keep in use. */
    if (any)
        ipc_close_idle();
}

static bool share_seats(struct direct *direct, MPI_Comm comm)
{
    size_t ranks = (size_t)direct->size;
    size_t bytes = ranks * sizeof *direct->seats + ranks * ranks * sizeof *direct->posts;
    if (!segment_open(&direct->segment, comm, bytes, bytes))
        return false;
    direct->seats = (struct seat *)direct->segment.at;
    direct->posts = (atomic_uint *)(direct->seats + ranks);
    return true;
}

/* Succeeds with `direct->seats` NULL if some rank cannot take the route. */
static int connect_ranks(struct direct *direct, MPI_Comm comm, const struct view *device,
                         const struct card *own, struct card *cards)
{
    TRY(host.Comm_rank(comm, &direct->rank));
    TRY(host.Allgather(own, sizeof *own, MPI_BYTE, cards, sizeof *own, MPI_BYTE, comm));
    int mapped = map_peers(direct, cards, device);
    TRY(host.Allreduce(MPI_IN_PLACE, &mapped, 1, MPI_INT, MPI_LAND, comm));
    if (!mapped)
        report_fallback(FALLBACK_IPC_REFUSED);
    return mapped && share_seats(direct, comm) ? host.Comm_group(comm, &direct->group) : 0;
}

int direct_open(MPI_Comm comm, const struct view *device, MPI_Aint size, MPI_Aint disp_unit,
                struct direct **opened)
{
    *opened = NULL;
    bool on_node = false;
    if (settings.staging[FAMILY_RMA] == POLICY_AUTO)
        TRY(group_is_within(comm, job.node, &on_node));
    if (!on_node)
        return 0;

    int ranks;
    TRY(host.Comm_size(comm, &ranks));
    struct direct *direct = calloc(1, sizeof *direct + (size_t)ranks * sizeof *direct->peers);
    struct card *cards = calloc((size_t)ranks, sizeof *cards);
    struct card own = {.on_device = device != NULL, .size = size, .disp_unit = disp_unit};
    bool able = direct && cards && size >= 0 && disp_unit > 0;
    if (device && able)
        able = memory_export(&device->memory, device->base, &own.name);
    if (direct) {
        direct->size = ranks;
        direct->group = MPI_GROUP_NULL;
    }

    int all_able = able;
    int error = host.Allreduce(MPI_IN_PLACE, &all_able, 1, MPI_INT, MPI_LAND, comm);
    if (!error && able && all_able)
        error = connect_ranks(direct, comm, device, &own, cards);
    free(cards);
    if (!error && direct && direct->seats)
        *opened = direct;
    else
        direct_close(direct);
    return error;
}

int direct_leave(struct direct *direct)
{
    if (direct->left)
        return 0;
    int error = direct_finish(direct);
    unmap_peers(direct);
    direct->left = true;
    direct_meet(direct);
    return error;
}

void direct_close(struct direct *direct)
{
    if (!direct)
        return;
    unmap_peers(direct);
    if (direct->seats)
        segment_close(&direct->segment);
    if (direct->group != MPI_GROUP_NULL)
        host.Group_free(&direct->group);
    free(direct);
}

bool direct_serves(const struct direct *direct, int rank)
{
    return direct && rank >= 0 && rank < direct->size && !direct->peers[rank].in_host;
}

bool direct_has_host_targets(const struct direct *direct)
{
    return direct->has_host_targets;
}

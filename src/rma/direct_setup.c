/* Agreeing on the direct route, and giving it up. */
#include <stdlib.h>
#include <string.h>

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

enum {
    SOME_ON_DEVICE = 1,
    SOME_UNABLE = 2
};

static int lies_in_node(MPI_Comm comm, int size, bool *inside)
{
    MPI_Group own;
    MPI_Group node;
    MPI_Group both;
    int common = 0;
    TRY(host.Comm_group(comm, &own));
    TRY(host.Comm_group(job.node, &node));
    TRY(host.Group_intersection(own, node, &both));
    TRY(host.Group_size(both, &common));
    *inside = common == size;
    if (both != MPI_GROUP_EMPTY)
        TRY(host.Group_free(&both));
    TRY(host.Group_free(&node));
    return host.Group_free(&own);
}

/* Every rank finds the same without communicating. `*size` is left 0 for no. */
static int size_if_eligible(MPI_Comm comm, int *size)
{
    *size = 0;
    if (!job.agreed || settings.staging[FAMILY_RMA] != POLICY_AUTO || comm == MPI_COMM_NULL)
        return 0;
    int is_inter = 0;
    TRY(host.Comm_test_inter(comm, &is_inter));
    if (is_inter)
        return 0;
    int ranks = 0;
    bool inside = false;
    TRY(host.Comm_size(comm, &ranks));
    TRY(lies_in_node(comm, ranks, &inside));
    *size = inside ? ranks : 0;
    return 0;
}

/* A rank with no device memory in the window uses a context that it has anyway, or none. */
static struct context *choose_context(const struct view *device)
{
    if (device)
        return device->memory.context;
    CUcontext current = NULL;
    CUdevice ordinal = 0;
    struct context *context = NULL;
    if (driver.loaded && driver.cuCtxGetCurrent(&current) == CUDA_SUCCESS && current &&
        driver.cuCtxGetDevice(&ordinal) == CUDA_SUCCESS &&
        context_find(current, ordinal, &context) == 0)
        return context;
    return context_next(NULL);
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
        struct peer *peer = &direct->peers[rank];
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
    int ranks;
    TRY(size_if_eligible(comm, &ranks));
    if (ranks == 0)
        return 0;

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

    int facts = (device ? SOME_ON_DEVICE : 0) | (able ? 0 : SOME_UNABLE);
    int error = host.Allreduce(MPI_IN_PLACE, &facts, 1, MPI_INT, MPI_BOR, comm);
    if (!error && able && facts == SOME_ON_DEVICE)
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
    if (direct_holds_a_lock(direct))
        return fail(MPI_ERR_RMA_SYNC, "win: this rank still holds a lock on it; unlock it first");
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

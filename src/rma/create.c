/* Creating a window. The host MPI always gets the call that the program made, with this rank's
 * device memory left out or replaced by a shadow. One rank's failure is every rank's.
 */
#include "pipeline/progress.h"
#include "rma/window.h"
#include "topology/communicator.h"

/* What the ranks learn of each other: the largest of each of these. */
enum window_fact {
    FACT_FAILED,
    FACT_ON_DEVICE,
    FACT_IN_HOST,    /* It has memory that the host MPI is to take. */
    FACT_CONTIGUOUS, /* It has not allowed a shared window to have gaps. */
    FACT_MOST_UNIT,
    FACT_LEAST_UNIT, /* negated */
    FACTS
};

struct window_making {
    const struct origin *origin;
    struct rma_creation call; /* `base` and `size` become what the host MPI is to expose */
    struct communicator *communicator;
    bool can_agree; /* Every rank has gpumpi. */
    bool on_device;
    int64_t facts[FACTS];
    struct window *window;
};

static bool allocates(const struct window_making *making)
{
    return making->call.flavor == MPI_WIN_FLAVOR_ALLOCATE ||
           making->call.flavor == MPI_WIN_FLAVOR_SHARED;
}

static int agree(struct window_making *making, int error)
{
    making->facts[FACT_FAILED] = error != 0;
    if (making->can_agree)
        TRY(host.Allreduce(MPI_IN_PLACE, making->facts, FACTS, MPI_INT64_T, MPI_MAX,
                           making->call.comm));
    if (error || !making->facts[FACT_FAILED])
        return error;
    return fail(MPI_ERR_OTHER,
                "comm: another rank could not expose its memory; see that rank's message");
}

/* Takes over the view. */
static int expose(struct window *window, enum exposure_kind kind, struct view *view)
{
    struct exposure *exposure = NULL;
    int error = exposure_open(kind, view, &exposure);
    if (error)
        view_close(view);
    window->exposure = exposure;
    return error;
}

static int classify(struct window_making *making)
{
    const struct rma_creation *call = &making->call;
    if (allocates(making)) {
        TRY(allocate_wants_device(call->info, &making->on_device));
        making->on_device &= call->size > 0 && call->baseptr;
        if (making->on_device && !making->can_agree)
            return fail(MPI_ERR_INFO_VALUE,
                        "info: gpumpi_memory needs ranks that all run gpumpi with the policy auto "
                        "or pipeline; allocate the memory yourself and call MPI_Win_create");
        return 0;
    }
    struct view view;
    TRY(window_classify(making->origin, call->base, call->size, &view, &making->on_device));
    if (!making->on_device && view.memory.kind != MEMORY_MANAGED) {
        view_close(&view);
        return 0;
    }
    return expose(making->window, making->on_device ? EXPOSED_MAPPED : EXPOSED_MANAGED, &view);
}

static int state_facts(struct window_making *making)
{
    const struct rma_creation *call = &making->call;
    making->facts[FACT_LEAST_UNIT] = -INT64_MAX;
    TRY(window_new(&making->window));
    TRY(classify(making));
    making->facts[FACT_ON_DEVICE] = making->on_device;
    making->facts[FACT_IN_HOST] = !making->on_device && call->size > 0;
    making->facts[FACT_CONTIGUOUS] = call->flavor == MPI_WIN_FLAVOR_SHARED && making->on_device &&
                                     !allocate_hint_is_set(call->info, "alloc_shared_noncontig");
    if (making->on_device) {
        making->facts[FACT_MOST_UNIT] = call->disp_unit;
        making->facts[FACT_LEAST_UNIT] = -call->disp_unit;
    }
    return 0;
}

static int allocate_share(struct window_making *making)
{
    const struct rma_creation *call = &making->call;
    struct window *window = making->window;
    int64_t size = making->on_device ? call->size : 0;
    if (call->flavor == MPI_WIN_FLAVOR_SHARED && making->facts[FACT_IN_HOST])
        return fail(MPI_ERR_RMA_SHARED, "info: some ranks ask for device memory and others for "
                                        "host memory; give gpumpi_memory on all or on none");
    if (making->facts[FACT_CONTIGUOUS]) {
        TRY(host.Allreduce(MPI_IN_PLACE, &size, 1, MPI_INT64_T, MPI_SUM, call->comm));
        size = window->rank == 0 ? size : 0;
    }
    if (size == 0)
        return 0;
    struct view view;
    TRY(allocate_device_memory((MPI_Aint)size, call->info, &window->allocated));
    TRY(view_open(&view, "baseptr", window->allocated.at, size, MPI_BYTE));
    return expose(window, EXPOSED_MAPPED, &view);
}

static int try_direct(struct window_making *making)
{
    const struct rma_creation *call = &making->call;
    const struct exposure *exposure = making->window->exposure;
    struct direct_share share = {.size = call->size, .disp_unit = call->disp_unit};
    if (call->flavor == MPI_WIN_FLAVOR_DYNAMIC)
        share.arrangement = ARRANGED_DYNAMIC;
    else if (making->facts[FACT_CONTIGUOUS])
        share.arrangement = ARRANGED_CONTIGUOUS;
    if (exposure && exposure->kind == EXPOSED_MAPPED)
        share.device = &exposure->view;
    if (!making->can_agree || settings.staging[FAMILY_RMA] != POLICY_AUTO ||
        !communicator_is_on_node(making->communicator))
        return 0;
    return direct_open(call->comm, &share, &making->window->direct);
}

/* Every rank's kernels may use all of the memory. */
static int share_memory(struct window *window)
{
    if (!window->direct)
        return fail(MPI_ERR_RMA_SHARED,
                    "info: gpumpi_memory asks for device memory, but the ranks cannot all map it; "
                    "give each a CUDA context on one node, or use MPI_Win_allocate");
    struct direct_memory own = direct_memory_of(window->direct, window->rank);
    exposure_close(window->exposure);
    TRY(expose(window, EXPOSED_REGIONS, &(struct view){0}));
    window->exposure->base = own.base;
    window->exposure->size = own.size;
    window->is_shared = true;
    return 0;
}

/* The shadow of an allocated window waits for the host MPI's memory. */
static int prepare_shadow(struct window_making *making)
{
    struct window *window = making->window;
    if (making->can_agree)
        TRY(notes_new(making->on_device, (MPI_Aint)-making->facts[FACT_LEAST_UNIT],
                      (MPI_Aint)making->facts[FACT_MOST_UNIT], &window->notes));
    if (!making->on_device || allocates(making))
        return 0;
    TRY(exposure_add_mirrored_shadow(window->exposure, making->origin, NULL));
    making->call.base = window->exposure->shadow.public_copy;
    return 0;
}

static int choose_route(struct window_making *making)
{
    TRY(try_direct(making));
    if (making->window->direct && making->on_device) {
        making->call.base = NULL;
        making->call.size = 0;
    }
    if (making->call.flavor == MPI_WIN_FLAVOR_SHARED)
        return share_memory(making->window);
    return making->window->direct ? 0 : prepare_shadow(making);
}

/* A shadow can be attached under these policies. */
static bool needs_directory(const struct window_making *making)
{
    return making->can_agree && !making->window->direct &&
           (family_cooperates(FAMILY_RMA) || settings.staging[FAMILY_RMA] == POLICY_WHOLE);
}

static int prepare_dynamic(struct window_making *making)
{
    TRY(try_direct(making));
    return needs_directory(making)
               ? directory_open(making->communicator, &making->window->directory)
               : 0;
}

/* The host MPI complains of a null communicator and of an intercommunicator. */
static int prepare(struct window_making *making)
{
    if (making->call.comm != MPI_COMM_NULL) {
        TRY(communicator_get(making->call.comm, &making->communicator));
        making->can_agree =
            !making->communicator->inter && communicator_is_in_world(making->communicator);
    }
    TRY(agree(making, state_facts(making)));
    if (making->communicator) {
        making->window->rank = making->communicator->rank;
        making->window->size = making->communicator->size;
    }
    if (making->call.flavor == MPI_WIN_FLAVOR_DYNAMIC)
        return prepare_dynamic(making);
    if (!making->facts[FACT_ON_DEVICE])
        return 0;
    if (allocates(making))
        TRY(agree(making, allocate_share(making)));
    return agree(making, choose_route(making));
}

static int create_in_host(const struct rma_creation *call)
{
    host_count unit = (host_count)call->disp_unit;
    if (call->flavor == MPI_WIN_FLAVOR_DYNAMIC)
        return host.Win_create_dynamic(call->info, call->comm, call->win);
    if (call->flavor == MPI_WIN_FLAVOR_CREATE)
        return HOST_LARGE(Win_create)(call->base, call->size, unit, call->info, call->comm,
                                      call->win);
    if (call->flavor == MPI_WIN_FLAVOR_ALLOCATE)
        return HOST_LARGE(Win_allocate)(call->size, unit, call->info, call->comm, call->baseptr,
                                        call->win);
    return HOST_LARGE(Win_allocate_shared)(call->size, unit, call->info, call->comm, call->baseptr,
                                           call->win);
}

static int connect_shadow(struct window_making *making)
{
    struct window *window = making->window;
    TRY(notes_connect(window->notes, making->call.comm));
    if (!making->on_device)
        return 0;
    window->exposure->mailbox = window->notes->mailbox;
    if (!allocates(making))
        return 0;
    return exposure_add_shadow(window->exposure, making->origin, *(void **)making->call.baseptr);
}

/* Leaves the record to the caller unless the window needs it. */
static int complete(struct window_making *making)
{
    struct window *window = making->window;
    int error = window->notes ? agree(making, connect_shadow(making)) : 0;
    if (error) {
        host.Win_free(making->call.win);
        return error;
    }
    if (allocates(making) && window->exposure && making->call.baseptr)
        *(void **)making->call.baseptr = window->exposure->base;
    bool has_device_memory = window->exposure || window->direct || window->notes;
    if (!has_device_memory && !window->directory)
        return 0;
    TRY(window_enter(window, *making->call.win));
    if (has_device_memory)
        window_adopt(window);
    making->window = NULL;
    return 0;
}

static int create(struct window_making *making)
{
    struct rma_creation *call = &making->call;
    int error = prepare(making);
    if (!error) {
        TRY(create_in_host(call));
        return complete(making);
    }
    if (call->win)
        *call->win = MPI_WIN_NULL;
    /* Ranks that could not be told are in the host's call. This one joins them empty-handed. */
    if (error < 0 && !making->can_agree) {
        call->base = NULL;
        call->size = 0;
        (void)create_in_host(call);
    }
    return error;
}

static int create_or_undo(struct window_making *making)
{
    int error = create(making);
    return making->window ? error_first(error, window_destroy(making->window)) : error;
}

int rma_win_create(const struct origin *origin, const struct rma_creation *call)
{
    struct window_making making = {.origin = origin, .call = *call};
    return error_raise(origin, BLOCKING(create_or_undo(&making)));
}

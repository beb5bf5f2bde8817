/* Attaching memory to a dynamic window. */
#include "core/job.h"
#include "rma/window.h"

/* From its first device memory on, the window's synchronisation waits for the program's work. */
static int expose_regions(struct window *window)
{
    struct exposure *exposure = NULL;
    job_lock();
    int error = window->exposure ? 0 : exposure_open(EXPOSED_REGIONS, &(struct view){0}, &exposure);
    if (exposure)
        window->exposure = exposure;
    job_unlock();
    exposure_enlist(exposure);
    return error;
}

static int attach_device_memory(MPI_Win win, const struct view *view)
{
    struct window *window = window_find_with_device_memory(win);
    if (window && direct_is_dynamic(window->direct)) {
        TRY(expose_regions(window));
        return direct_attach(window->direct, win, view);
    }
    int *flavor = NULL;
    int found = 0;
    TRY(host.Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, (void *)&flavor, &found));
    if (found && *flavor != MPI_WIN_FLAVOR_DYNAMIC)
        return fail(MPI_ERR_RMA_FLAVOR, "win: it is not dynamic; use MPI_Win_create_dynamic");
    return fail(MPI_ERR_RMA_ATTACH,
                "base: device memory can be attached only where the window's ranks share a node, "
                "under the policy auto; expose it with MPI_Win_create");
}

static int attach(const struct origin *origin, MPI_Win win, void *base, MPI_Aint size)
{
    struct view view;
    bool on_device;
    TRY(window_classify(origin, base, size, &view, &on_device));
    /* A dynamic window has no shadow, so the host MPI takes managed memory under any policy. */
    on_device &= view.memory.kind != MEMORY_MANAGED;
    int error = view_await_user_work(&view);
    if (!error)
        error = on_device ? attach_device_memory(win, &view) : host.Win_attach(win, base, size);
    view_close(&view);
    return error;
}

int rma_win_attach(const struct origin *origin, MPI_Win win, void *base, MPI_Aint size)
{
    return error_raise(origin, attach(origin, win, base, size));
}

int rma_win_detach(MPI_Win win, const void *base)
{
    struct window *window = window_find_with_device_memory(win);
    if (window && direct_is_dynamic(window->direct) && direct_detach(window->direct, base))
        return MPI_SUCCESS;
    return host.Win_detach(win, base);
}

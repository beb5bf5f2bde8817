/* Attaching memory to a dynamic window. Origins map device memory where they can. For any other the
 * host MPI is given a shadow, and origins change their accesses' addresses to match.
 */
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
    TRY(error);
    window_adopt(window);
    return 0;
}

static int list_shadow(struct window *window, const struct exposure *shadowed)
{
    char *copy = shadowed->shadow.public_copy;
    struct region region = exposure_region(shadowed);
    TRY(host.Win_attach(window->handle, copy, shadowed->size));
    int error = window->direct ? direct_attach_shadowed(window->direct, &region)
                               : directory_add(window->directory, &region);
    if (error)
        host.Win_detach(window->handle, copy);
    return error;
}

/* It may take over the view, which it then leaves closed. */
static int attach_shadow(struct window *window, const struct origin *origin, struct view *view)
{
    struct exposure *shadowed;
    TRY(exposure_open(EXPOSED_SHADOWED, view, &shadowed));
    *view = (struct view){0};
    int error = exposure_add_mirrored_shadow(shadowed, origin, window->exposure);
    if (!error)
        error = list_shadow(window, shadowed);
    if (error)
        exposure_close(shadowed);
    else
        exposure_add_region(window->exposure, shadowed);
    return error;
}

static int attach_device_memory(struct window *window, const struct origin *origin,
                                struct view *view)
{
    bool mapped = false;
    TRY(expose_regions(window));
    if (window->direct)
        TRY(direct_attach(window->direct, window->handle, view, &mapped));
    return mapped ? 0 : attach_shadow(window, origin, view);
}

static int refuse_device_memory(MPI_Win win)
{
    int *flavor = NULL;
    int found = 0;
    TRY(host.Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, (void *)&flavor, &found));
    if (found && *flavor != MPI_WIN_FLAVOR_DYNAMIC)
        return fail(MPI_ERR_RMA_FLAVOR, "win: it is not dynamic; use MPI_Win_create_dynamic");
    return fail(MPI_ERR_RMA_ATTACH,
                "base: device memory can be attached only where every rank runs gpumpi with the "
                "policy auto or pipeline, and the host MPI had a window to spare; expose it with "
                "MPI_Win_create");
}

static int attach_host_memory(struct window *window, MPI_Win win, void *base, MPI_Aint size)
{
    if (window && window->directory && size > 0)
        TRY(directory_reuse(window->directory, (struct byte_range){(MPI_Aint)base, (size_t)size}));
    return host.Win_attach(win, base, size);
}

static int attach(const struct origin *origin, MPI_Win win, void *base, MPI_Aint size)
{
    struct window *window = window_find(win);
    bool takes_device_memory = window && window_is_dynamic(window);
    struct view view;
    bool on_device;
    TRY(window_classify(origin, base, size, &view, &on_device));
    /* Where it can have no shadow, the host MPI takes managed memory under any policy. */
    on_device &= takes_device_memory || view.memory.kind != MEMORY_MANAGED;
    int error = view_await_user_work(&view);
    if (!error && !on_device)
        error = attach_host_memory(window, win, base, size);
    else if (!error)
        error = takes_device_memory ? attach_device_memory(window, origin, &view)
                                    : refuse_device_memory(win);
    view_close(&view);
    return error;
}

int rma_win_attach(const struct origin *origin, MPI_Win win, void *base, MPI_Aint size)
{
    return error_raise(origin, attach(origin, win, base, size));
}

/* The program may read the memory next, with no further call on the window. */
static int detach_shadow(struct window *window, struct exposure *shadowed)
{
    if (window->directory)
        directory_remove(window->directory, (MPI_Aint)shadowed->base);
    int error = host.Win_detach(window->handle, shadowed->shadow.public_copy);
    return error_first(error, exposure_remove_region(shadowed));
}

int rma_win_detach(const struct origin *origin, MPI_Win win, const void *base)
{
    struct window *window = window_find_with_device_memory(win);
    if (!window || !window_is_dynamic(window))
        return host.Win_detach(win, base);
    bool was_listed = window->direct && direct_detach(window->direct, base);
    struct exposure *shadowed = exposure_find_region(window->exposure, base);
    if (shadowed)
        return error_raise(origin, detach_shadow(window, shadowed));
    return was_listed ? MPI_SUCCESS : host.Win_detach(win, base);
}

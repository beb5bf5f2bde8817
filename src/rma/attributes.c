/* A window's attributes describe the program's memory, not what the host MPI was given. */
#include "rma/rma.h"
#include "rma/window.h"

static struct exposure *exposure_of(MPI_Win win)
{
    struct window *window = window_find_with_device_memory(win);
    return window ? window->exposure : NULL;
}

int rma_win_get_attr(MPI_Win win, int keyval, void *value, int *flag)
{
    TRY(host.Win_get_attr(win, keyval, value, flag));
    struct exposure *exposure = exposure_of(win);
    if (!exposure)
        return MPI_SUCCESS;
    if (keyval == MPI_WIN_BASE)
        *(void **)value = exposure->view.base;
    else if (keyval == MPI_WIN_SIZE)
        *(MPI_Aint **)value = &exposure->size;
    else if (keyval == MPI_WIN_MODEL)
        *(int **)value = &exposure->model;
    return MPI_SUCCESS;
}

void rma_win_correct_attr(MPI_Win win, int keyval, MPI_Aint *value)
{
    const struct exposure *exposure = exposure_of(win);
    if (!exposure)
        return;
    if (keyval == MPI_WIN_BASE)
        *value = (MPI_Aint)exposure->view.base;
    else if (keyval == MPI_WIN_SIZE)
        *value = exposure->size;
    else if (keyval == MPI_WIN_MODEL)
        *value = exposure->model;
}

/* A window's attributes describe the program's memory, not what the host MPI was given. */
#include "rma/rma.h"
#include "rma/window.h"

/* NULL where the host's answer stands. */
static struct exposure *exposure_of(MPI_Win win, int keyval)
{
    struct window *window = window_find_with_device_memory(win);
    struct exposure *exposure = window ? window->exposure : NULL;
    if (!exposure || exposure->kind == EXPOSED_MANAGED)
        return NULL;
    if (window_is_dynamic(window))
        return keyval == MPI_WIN_MODEL && exposure->model == MPI_WIN_SEPARATE ? exposure : NULL;
    return exposure;
}

int rma_win_get_attr(MPI_Win win, int keyval, void *value, int *flag)
{
    TRY(host.Win_get_attr(win, keyval, value, flag));
    struct exposure *exposure = exposure_of(win, keyval);
    if (!exposure)
        return MPI_SUCCESS;
    if (keyval == MPI_WIN_BASE)
        *(void **)value = exposure->base;
    else if (keyval == MPI_WIN_SIZE)
        *(MPI_Aint **)value = &exposure->size;
    else if (keyval == MPI_WIN_MODEL)
        *(int **)value = &exposure->model;
    return MPI_SUCCESS;
}

void rma_win_correct_attr(MPI_Win win, int keyval, MPI_Aint *value)
{
    const struct exposure *exposure = exposure_of(win, keyval);
    if (!exposure)
        return;
    if (keyval == MPI_WIN_BASE)
        *value = (MPI_Aint)exposure->base;
    else if (keyval == MPI_WIN_SIZE)
        *value = exposure->size;
    else if (keyval == MPI_WIN_MODEL)
        *value = exposure->model;
}

int rma_win_correct_query(int result, MPI_Win win, int rank, MPI_Aint *size, void *disp_unit,
                          size_t unit_width, void *baseptr)
{
    struct window *window = result == MPI_SUCCESS ? window_find_with_device_memory(win) : NULL;
    if (!window || (!window->notes && !window->is_shared))
        return result;
    /* A shadow is not the program's memory, and MPI lets this call give nothing. */
    *size = 0;
    *(void **)baseptr = NULL;
    if (!window->is_shared)
        return result;
    struct direct_memory memory = direct_memory_of(window->direct, rank);
    *size = memory.size;
    *(void **)baseptr = memory.base;
    if (unit_width == sizeof(int))
        *(int *)disp_unit = (int)memory.disp_unit;
    else
        *(MPI_Aint *)disp_unit = memory.disp_unit;
    return result;
}

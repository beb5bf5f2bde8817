/* Fortran's MPI_Win_get_attr. The hosts' bindings read the attribute without the C function, and
 * would describe the host MPI's window in place of the program's device memory. */
#include <stdatomic.h>

#include "intercept/wrapper.h"
#include "rma/rma.h"

/* The standard ABI has no Fortran interface. */
#if !defined MPI_ABI_VERSION || MPI_ABI_VERSION < 1

/* mpi_f08 has the same arguments: its handle wraps one integer, and its `error` may be absent. */
typedef void get_attr_function(MPI_Fint *win, MPI_Fint *keyval, MPI_Aint *value, MPI_Fint *found,
                               MPI_Fint *error);

#ifdef OPEN_MPI
#define C_WINDOW(win) host.Win_f2c(win)
#define C_KEYVAL(keyval) (keyval)
#else
#define C_WINDOW(win) ((MPI_Win)(win))
#define C_KEYVAL(keyval) ((keyval)-1) /* for the predefined ones */
#endif

static void get_attr(get_attr_function *original, MPI_Fint *win, MPI_Fint *keyval, MPI_Aint *value,
                     MPI_Fint *found, MPI_Fint *error)
{
    MPI_Fint code = MPI_SUCCESS;
    original(win, keyval, value, found, &code);
    if (error)
        *error = code;
    if (code == MPI_SUCCESS && job.active)
        rma_win_correct_attr(C_WINDOW(*win), C_KEYVAL(*keyval), value);
}

#define WRAP(symbol)                                                                               \
    EXPORTED get_attr_function symbol;                                                             \
    void symbol(MPI_Fint *win, MPI_Fint *keyval, MPI_Aint *value, MPI_Fint *found,                 \
                MPI_Fint *error)                                                                   \
    {                                                                                              \
        static get_attr_function *_Atomic original;                                                \
        if (!original)                                                                             \
            original = (get_attr_function *)host_symbol(#symbol);                                  \
        get_attr(original, win, keyval, value, found, error);                                      \
    }

/* The hosts export each name in every compiler's spelling. Profilers call those with a P. */
#define WRAP_SPELLINGS(lower, upper) WRAP(lower) WRAP(lower##_) WRAP(lower##__) WRAP(upper)

WRAP_SPELLINGS(mpi_win_get_attr, MPI_WIN_GET_ATTR)
WRAP_SPELLINGS(pmpi_win_get_attr, PMPI_WIN_GET_ATTR)
WRAP_SPELLINGS(mpi_win_get_attr_f08, MPI_WIN_GET_ATTR_F08)
#ifndef OPEN_MPI /* Its own goes through pmpi_win_get_attr. */
WRAP_SPELLINGS(pmpir_win_get_attr_f08, PMPIR_WIN_GET_ATTR_F08)
#endif
#endif

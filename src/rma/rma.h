/* One-sided communication for any mix of host and device memory. After the origin, each function
 * takes the arguments of the MPI function it is named after, and each raises its own errors.
 *
 * A call that fails on this rank's GPU still does its part for the other ranks, so that none of
 * them is left waiting.
 */
#ifndef GPUMPI_RMA_RMA_H
#define GPUMPI_RMA_RMA_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#include "core/error.h"

enum rma_verb {
    RMA_PUT,
    RMA_GET,
    RMA_ACCUMULATE,
    RMA_GET_ACCUMULATE,
    RMA_FETCH_AND_OP,
    RMA_COMPARE_AND_SWAP
};

/* What an operation does with a buffer of the calling rank. */
enum rma_role {
    RMA_SOURCE,  /* reads it and applies it to the target */
    RMA_COMPARE, /* reads it and compares it with the target */
    RMA_RESULT,  /* stores the target's old contents in it; MPI_Get calls this origin_addr */
    RMA_ROLES
};

struct rma_buffer {
    const char *name; /* of the parameter; NULL if the operation has no such buffer */
    void *at;
    MPI_Count count;
    MPI_Datatype type;
};

#define RMA_BUFFER(buffer, count, type)                                                            \
    {                                                                                              \
#buffer, (void *)(buffer), (count), (type)                                                 \
    }

/* In place of a rank, for the calls that lock or complete all targets. */
#define EVERY_TARGET INT_MIN

struct rma_target {
    int rank;
    MPI_Aint displacement;
    MPI_Count count;
    MPI_Datatype type;
};

struct rma_access {
    enum rma_verb verb;
    struct rma_buffer buffers[RMA_ROLES];
    struct rma_target target;
    MPI_Op op;
    MPI_Win win;
    bool has_request;
    MPI_Request *request;
};

#define RMA_REQUEST(pointer) .has_request = true, .request = (pointer)

/* MPI_Put, MPI_Get, the accumulates, the atomics and their request forms. */
int rma_access(const struct origin *origin, const struct rma_access *access);

/* The arguments of any of the four calls that make a window. */
struct rma_creation {
    int flavor;
    void *base, *baseptr;
    MPI_Aint size, disp_unit;
    MPI_Info info;
    MPI_Comm comm;
    MPI_Win *win;
};

int rma_win_create(const struct origin *origin, const struct rma_creation *call);
int rma_win_free(const struct origin *origin, MPI_Win *win);
int rma_win_attach(const struct origin *origin, MPI_Win win, void *base, MPI_Aint size);
int rma_win_detach(const struct origin *origin, MPI_Win win, const void *base);
int rma_alloc_mem(const struct origin *origin, MPI_Aint size, MPI_Info info, void *baseptr);
int rma_free_mem(const struct origin *origin, void *base);

/* Follows the host's MPI_Win_shared_query, whose `result` it returns. */
int rma_win_correct_query(int result, MPI_Win win, int rank, MPI_Aint *size, void *disp_unit,
                          size_t unit_width, void *baseptr);

int rma_win_get_attr(MPI_Win win, int keyval, void *value, int *flag);

/* For Fortran, where an attribute is an integer: replaces what the host MPI has said of its own
 * window, if that is not the program's memory. `keyval` is C's. */
void rma_win_correct_attr(MPI_Win win, int keyval, MPI_Aint *value);

int rma_win_fence(const struct origin *origin, int assertions, MPI_Win win);
int rma_win_post(const struct origin *origin, MPI_Group group, int assertions, MPI_Win win);
int rma_win_start(const struct origin *origin, MPI_Group group, int assertions, MPI_Win win);
int rma_win_complete(const struct origin *origin, MPI_Win win);
int rma_win_wait(const struct origin *origin, MPI_Win win);
int rma_win_test(const struct origin *origin, MPI_Win win, int *flag);

int rma_win_lock(const struct origin *origin, int lock_type, int rank, int assertions, MPI_Win win);
int rma_win_unlock(const struct origin *origin, int rank, MPI_Win win);
int rma_win_lock_all(const struct origin *origin, int assertions, MPI_Win win);
int rma_win_unlock_all(const struct origin *origin, MPI_Win win);
int rma_win_flush(const struct origin *origin, int rank, MPI_Win win);
int rma_win_flush_local(const struct origin *origin, int rank, MPI_Win win);
int rma_win_flush_all(const struct origin *origin, MPI_Win win);
int rma_win_flush_local_all(const struct origin *origin, MPI_Win win);
int rma_win_sync(const struct origin *origin, MPI_Win win);

/* MPI_Barrier. Programs count on it to order their own use of a window with other ranks'. */
int rma_barrier(const struct origin *origin, MPI_Comm comm);

#endif

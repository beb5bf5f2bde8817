/* Windows and epochs for the one-sided tests. Each rank accesses the next rank of a ring. */
#ifndef GPUMPI_TESTS_RMA_FIXTURE_H
#define GPUMPI_TESTS_RMA_FIXTURE_H

#include "../support/harness.h"

struct exposed {
    struct buffer memory;
    MPI_Win win;
};

/* Collective. The memory starts as `contents`, or blank for NULL. Errors are fatal. */
struct exposed exposed_new(enum mem_kind kind, const void *contents, size_t size, int disp_unit);
void exposed_free(struct exposed *exposed);

MPI_Win dynamic_window(void);

/* Gives the next rank's value. It is no barrier, so it refreshes no shadow. */
MPI_Aint from_next(MPI_Aint own);

/* What the ranks of a window expose. */
enum mix {
    MIX_DEVICE,
    MIX_HOST,
    MIX_ALTERNATE, /* device on even ranks, host on odd ones */
    MIX_POOL,
    MIXES
};

enum mem_kind mix_kind(enum mix mix);

enum epoch {
    EPOCH_FENCE,
    EPOCH_START,
    EPOCH_LOCK,
    EPOCH_LOCK_ALL,
    EPOCHS
};

/* Collective. After epoch_close, a rank may read both its window and its results. */
void epoch_open(enum epoch epoch, MPI_Win win);
void epoch_close(enum epoch epoch, MPI_Win win);

/* Collective. In one such epoch, puts the pattern of 10 + `epoch` from the device to the next rank.
 */
void put_in_epoch(MPI_Win win, enum epoch epoch, MPI_Aint displacement, int bytes);

/* Calls `check` with each mix and with the caller's buffers on the host and on the device. */
void for_each_placement(void (*check)(enum mem_kind window, enum mem_kind own));

/* Defines a case whose body is such a check. */
#define PLACED_CASE(name)                                                                          \
    static void name##_in(enum mem_kind window, enum mem_kind own);                                \
    static void name(void)                                                                         \
    {                                                                                              \
        for_each_placement(name##_in);                                                             \
    }                                                                                              \
    static void name##_in(enum mem_kind window, enum mem_kind own)

/* Calls `check` with a kind of memory that can take the direct route, then one that cannot. */
void for_each_route(void (*check)(enum mem_kind kind));

#define ROUTED_CASE(name)                                                                          \
    static void name##_in(enum mem_kind kind);                                                     \
    static void name(void)                                                                         \
    {                                                                                              \
        for_each_route(name##_in);                                                                 \
    }                                                                                              \
    static void name##_in(enum mem_kind kind)

/* Expects the window to have it. */
void *attribute(MPI_Win win, int keyval);

int next_rank(void);
int previous_rank(void);

/* The caller frees it. */
MPI_Group group_of(int rank);

/* Every `stride`th of `count` items. The caller frees it. */
MPI_Datatype strided(int count, int stride, MPI_Datatype item);

#endif

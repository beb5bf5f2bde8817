/* What the files of the direct route share. */
#ifndef GPUMPI_RMA_DIRECT_STATE_H
#define GPUMPI_RMA_DIRECT_STATE_H

#include <stdalign.h>

#include "rma/direct.h"
#include "rma/lane.h"
#include "rma/update.h"
#include "staging/segment.h"

/* One rank's words in shared memory. */
struct seat {
    alignas(64) atomic_int holders; /* of its window lock: how many share it, or HELD_ALONE */
    atomic_int wanted_alone;        /* by how many waiting ranks */
    atomic_bool updating;           /* An accumulate or an atomic is under way on its memory. */
    atomic_uint meetings;           /* how many it has arrived at */
    _Atomic double copied_at;       /* a hint: when it last made a copy that was not small */
};

#define HELD_ALONE (-1)

enum hold {
    HOLD_NONE,
    HOLD_UNCHECKED, /* MPI_MODE_NOCHECK: an epoch without the lock */
    HOLD_SHARED,
    HOLD_ALONE
};

/* One rank of the window, as this rank sees it. */
struct direct_rank {
    bool in_host;
    char *base; /* as mapped here; NULL if its window is empty */
    struct ipc_mapping *mapping;
    size_t bytes;
    MPI_Aint disp_unit;
    _Atomic enum hold hold;
    bool started;    /* It is in the group of the open MPI_Win_start. */
    unsigned starts; /* how many such groups it has been in */
};

struct direct {
    int rank, size;
    MPI_Group group;
    bool has_host_targets;
    bool left;
    atomic_bool fenced;
    bool locked_all;
    struct lane lane;       /* guarded by the job lock */
    struct pairing checked; /* likewise */
    struct segment segment;
    struct seat *seats;
    atomic_uint *posts; /* [target * size + origin]: how often the target has posted to it */
    struct direct_rank peers[];
};

/* Waits until this rank's epoch on the target has been granted; an error if it has none. */
int direct_await_epoch(struct direct *direct, int rank);

/* Returns once every rank has called it as often as this one. */
void direct_meet(struct direct *direct);

#endif

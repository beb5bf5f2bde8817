/* Makes device memory reachable by the node's other ranks, which map it with staging/import.h.
 *
 * Mapping costs about as much as a few copies, and a mapping keeps memory from being freed. So the
 * program's own allocation is named only once it has been used a few times, or when the caller
 * knows that it will be. Until then, and for memory that cannot be mapped, the bytes go through a
 * relay: a block of gpumpi's own device memory, which the caller fills or empties.
 *
 * Peers' refusals come back through shared memory. A caller whose peer could not map a name simply
 * asks again, and gets the next route: a relay, and then nothing. Thread-safe.
 */
#ifndef GPUMPI_STAGING_EXPORT_H
#define GPUMPI_STAGING_EXPORT_H

#include "core/report.h"
#include "device/heap.h"
#include "ptrquery/memory.h"
#include "staging/import.h"

/* Why peers need the memory. Uses are counted separately for each purpose and peer. */
enum export_purpose {
    EXPORT_TO_READ,  /* once, as a send buffer */
    EXPORT_TO_WRITE, /* once, as a receive buffer */
    EXPORT_TO_KEEP   /* many times, as a window or by a persistent request */
};

/* In place of a rank of job.node, where several may map the memory. */
enum {
    EXPORT_ANY_PEER = -1
};

/* A zeroed record is closed. */
struct exported {
    struct ipc_name name;
    struct heap_block relay; /* `at` is NULL if `name` is the program's own memory */
};

/* Counts one use of the allocation, and names `address` within it if peers should map it now. */
bool export_in_place(const struct memory *memory, const char *address, enum export_purpose purpose,
                     int peer, struct ipc_name *name);

enum introduction {
    INTRODUCTION_NOT_YET,
    INTRODUCTION_DUE, /* once for each allocation and peer */
    INTRODUCTION_MADE
};

/* Counts one use of a receive buffer that the peer writes only in some calls, and says whether to
 * have the peer map it in this one. Otherwise that could happen at any later time. */
enum introduction export_introduce(const struct memory *memory, int peer);

/* Takes a relay of `bytes` and names it. False if there is none, or the peer cannot map one. */
bool export_relay(struct context *context, size_t bytes, int peer, struct exported *exported);

/* Gives back the relay. Call once no GPU work of any process uses it. */
void export_close(struct exported *exported);

/* What export_in_place would answer, without counting a use: for comparing the costs of routes. */
bool export_would_be_in_place(const struct memory *memory, enum export_purpose purpose, int peer);

/* For the report: why contiguous data in this memory has gone through a relay. */
enum detour export_relay_reason(const struct memory *memory);

/* False if GPUMPI_IPC is off, or the peer has lately failed to map even a relay. */
bool export_can_reach(int peer);

/* Has the allocation named from its next use on. */
void export_expect_reuse(const struct memory *memory);

/* Tells peers which of the allocations that they may have mapped the program has since freed. It
 * looks at every large allocation and at some of the small ones. While any is named, a thread does
 * this for a program that does not. */
void export_announce_frees(void);

/* For MPI_Finalize. Peers that run on then let go of all this rank's memory. */
void export_stop(void);

#endif

/* What the owner of an allocation and the peers that map it tell each other, in the owner's shared
 * memory. A record is only ever reused as another such record, so a peer may read it at any time.
 * Times are job_clock's.
 */
#ifndef GPUMPI_STAGING_EXPORT_STATUS_H
#define GPUMPI_STAGING_EXPORT_STATUS_H

#include <stdatomic.h>
#include <stdint.h>

#include "core/job.h"

struct export_status {
    _Atomic uint64_t allocation_id; /* changes once the allocation has been freed */
    _Atomic double refused_until;   /* set by a peer that could not map it, or keep it mapped */
    atomic_bool is_relay;
    /* The shared_name of the owner's times until which a peer maps nothing of its: one for the
     * latest of them all, then one for each rank of job.node. */
    uint64_t peer_refusals;
    struct export_status *next_spare; /* the owner's */
};

/* Process ids repeat between containers, so ranks are told apart by their place in the job. */
static inline uint64_t export_this_process(void)
{
    return job.token[0] + (uint64_t)job.rank;
}

#endif

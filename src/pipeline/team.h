/* A team is the ranks of a communicator that lies within one node, with a record in shared memory
 * that its first rank owns. The record has a barrier, and room for the words of whoever opens it.
 */
#ifndef GPUMPI_PIPELINE_TEAM_H
#define GPUMPI_PIPELINE_TEAM_H

#include "core/host.h"
#include "staging/shared.h"

/* A zeroed team is closed. */
struct team {
    void *words; /* zeroed at first, and aligned to 128 bytes */
    int rank, size;
    /* Private. */
    struct team_record *record;
    struct shared_block block;
    uint64_t name;
    uint64_t barriers; /* entered so far */
};

/* Collective over `comm`, whose ranks are all in job.node; drain first. The team stays closed, on
 * all of them alike, if shared memory is lacking. */
int team_open(struct team *team, MPI_Comm comm, size_t word_bytes);

/* The same in two halves. The team must stay where it is until team_open_end, which follows the
 * request's completion. */
int team_open_begin(struct team *team, MPI_Comm comm, size_t word_bytes, MPI_Request *request);
void team_open_end(struct team *team);

/* Local. The record lasts until every rank has closed it. */
void team_close(struct team *team);

/* A barrier, to which each rank brings a value below 256. Once team_all_arrived is true, `*largest`
 * is the largest of them. */
void team_arrive(struct team *team, unsigned value);
bool team_all_arrived(const struct team *team, unsigned *largest);

/* Both, polling gpumpi's operations and the host MPI meanwhile. Returns the largest value. */
unsigned team_barrier(struct team *team, unsigned value);

#endif

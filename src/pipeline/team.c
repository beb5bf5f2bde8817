#include "pipeline/team.h"

#include <string.h>

#include "core/error.h"
#include "pipeline/progress.h"

enum {
    VALUES = 256
};

struct team_record {
    atomic_uint members; /* that have not closed it */
    /* A rank can be one barrier ahead of another but not two, so two words in turn are enough. */
    struct {
        _Alignas(128) _Atomic uint64_t arrivals[2];
    } ranks[];
};

static size_t record_bytes(const struct team *team)
{
    return sizeof *team->record + team->size * sizeof team->record->ranks[0];
}

static int create(struct team *team, MPI_Comm comm, size_t word_bytes)
{
    *team = (struct team){0};
    TRY(host.Comm_rank(comm, &team->rank));
    TRY(host.Comm_size(comm, &team->size));
    size_t bytes = record_bytes(team) + word_bytes;
    if (team->rank != 0 || !shared_take(bytes, &team->block))
        return 0;
    struct team_record *record = memset(team->block.at, 0, bytes);
    record->members = team->size;
    team->name = shared_name(record);
    return 0;
}

void team_open_end(struct team *team)
{
    if (!team->name)
        return;
    team->record = shared_find(team->name);
    team->words = (char *)team->record + record_bytes(team);
}

int team_open_begin(struct team *team, MPI_Comm comm, size_t word_bytes, MPI_Request *request)
{
    TRY(create(team, comm, word_bytes));
    return host.Ibcast(&team->name, 1, MPI_UINT64_T, 0, comm, request);
}

int team_open(struct team *team, MPI_Comm comm, size_t word_bytes)
{
    TRY(create(team, comm, word_bytes));
    TRY(host.Bcast(&team->name, 1, MPI_UINT64_T, 0, comm));
    team_open_end(team);
    return 0;
}

void team_close(struct team *team)
{
    if (team->record)
        team->record->members--;
    if (team->record && team->rank == 0)
        shared_give_when_unused(&team->block, &team->record->members);
    *team = (struct team){0};
}

void team_arrive(struct team *team, unsigned value)
{
    uint64_t number = ++team->barriers;
    atomic_store_explicit(&team->record->ranks[team->rank].arrivals[number % 2],
                          number * VALUES + value, memory_order_release);
}

bool team_all_arrived(const struct team *team, unsigned *largest)
{
    *largest = 0;
    for (int rank = 0; rank < team->size; rank++) {
        uint64_t word = atomic_load_explicit(
            &team->record->ranks[rank].arrivals[team->barriers % 2], memory_order_acquire);
        if (word / VALUES != team->barriers)
            return false;
        if (word % VALUES > *largest)
            *largest = word % VALUES;
    }
    return true;
}

unsigned team_barrier(struct team *team, unsigned value)
{
    unsigned largest;
    team_arrive(team, value);
    for (unsigned turns = 0; !team_all_arrived(team, &largest); progress_turn(&turns))
        progress_host();
    return largest;
}

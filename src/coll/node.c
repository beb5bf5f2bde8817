#include "coll/node.h"

#include <string.h>

#include "coll/share.h"
#include "core/sizes.h"
#include "datatype/moves.h"

/* Who works for whom. Every rank derives the same from the postings. */
struct crew {
    int worker_of[TEAM_MAX_SIZE];
    int count;
    int index; /* of this rank among the workers, or -1 */
};

static const struct posting *posting_of(const struct team *team, int rank)
{
    return &team->seats[rank].posting;
}

static size_t pair_bytes(const struct team *team, int from, int to)
{
    return posting_of(team, from)->send.peers[to].bytes;
}

static void post_sizes(const struct transfer *transfer, struct posting *posting)
{
    const struct collective *c = transfer->collective;
    posting->signature[0] = c->pattern;
    posting->signature[1] = c->root;
    posting->signature[2] = transfer->reduction.operation;
    posting->signature[3] = transfer->reduction.element;
    posting->relays = share_count_relays(transfer);
    posting->has_gpu = transfer->context != NULL;
    if (transfer->context)
        posting->gpu = transfer->context->gpu;
    for (int peer = 0; peer < c->comm->size; peer++) {
        posting->send.peers[peer].bytes =
            leg_range(transfer, &transfer->send, side_block_for(c, &c->send, peer)).bytes;
        posting->recv.peers[peer].bytes =
            leg_range(transfer, &transfer->recv, side_block_for(c, &c->recv, peer)).bytes;
    }
}

/* Calls that do not match are the host MPI's to complain of. */
static bool matches(const struct team *team)
{
    const struct posting *mine = posting_of(team, team->rank);
    for (int rank = 0; rank < team->size; rank++) {
        const struct posting *posting = posting_of(team, rank);
        if (memcmp(posting->signature, mine->signature, sizeof mine->signature) != 0 ||
            posting->recv.peers[team->rank].bytes != mine->send.peers[rank].bytes)
            return false;
    }
    return true;
}

/* Only now can the ranks of a `v` form learn its size: the most that one sends or receives. */
static size_t irregular_bytes(const struct team *team)
{
    size_t most = 0;
    for (int rank = 0; rank < team->size; rank++) {
        size_t sent = 0, received = 0;
        for (int peer = 0; peer < team->size; peer++) {
            sent += pair_bytes(team, rank, peer);
            received += pair_bytes(team, peer, rank);
        }
        most = larger(most, larger(sent, received));
    }
    return most;
}

/* A rank that is not its GPU's worker pays a process switch to fill or empty a relay. */
static bool pays(const struct team *team, const struct collective *c, const struct crew *crew,
                 size_t bytes)
{
    /* What staging whole gets through in the time of one switch. */
    size_t per_switch = collective_reduces(c) ? 128 << 10 : 512 << 10, switches = 0;
    for (int rank = 0; rank < team->size; rank++)
        if (crew->worker_of[rank] != rank)
            switches += posting_of(team, rank)->relays;
    if (c->irregular)
        bytes = irregular_bytes(team);
    return bytes >= NODE_MIN_BYTES && bytes >= switches * per_switch;
}

static void form_crew(const struct team *team, struct crew *crew)
{
    *crew = (struct crew){.index = -1};
    for (int rank = 0; rank < team->size; rank++) {
        const struct posting *posting = posting_of(team, rank);
        crew->worker_of[rank] = -1;
        if (!posting->has_gpu)
            continue;
        int worker = 0;
        while (!posting_of(team, worker)->has_gpu ||
               memcmp(&posting_of(team, worker)->gpu, &posting->gpu, sizeof posting->gpu) != 0)
            worker++;
        crew->worker_of[rank] = worker;
        if (worker == rank && rank == team->rank)
            crew->index = crew->count;
        crew->count += worker == rank;
    }
}

/* Where every destination gets the same bytes, each worker makes one slice for all of them, which
 * spreads the traffic over every GPU's links. Otherwise it serves the ranks on its own GPU. */
static bool serves(const struct collective *c, const struct crew *crew, int rank)
{
    return collective_has_one_block(c) || crew->worker_of[rank] == c->comm->rank;
}

static bool map_buffers(struct shared *shared, const struct collective *c, const struct crew *crew)
{
    if (collective_reduces(c) && !reduction_is_usable(shared->context))
        return false;
    for (int to = 0; to < shared->team->size; to++)
        for (int from = 0; serves(c, crew, to) && from < shared->team->size; from++)
            if (pair_bytes(shared->team, from, to) > 0 &&
                !(shared_map_send(shared, from) && shared_map_recv(shared, to)))
                return false;
    return true;
}

static char *source_of(const struct shared *shared, int from, int to)
{
    return shared->send[from].at + posting_of(shared->team, from)->send.peers[to].offset;
}

static char *destination_of(const struct shared *shared, int from, int to)
{
    return shared->recv[to].at + posting_of(shared->team, to)->recv.peers[from].offset;
}

/* This worker's part of `count` elements, cut so that slices keep the buffers' alignment. */
static struct range slice(const struct collective *c, const struct crew *crew, size_t count)
{
    enum {
        GRAIN = 256
    };
    if (!collective_has_one_block(c))
        return (struct range){0, count};
    size_t each = (count / GRAIN / crew->count + 1) * GRAIN;
    size_t first = smaller(each * crew->index, count);
    return (struct range){first, smaller(count - first, each)};
}

/* Queues what rank `from` sends, reading once a block that goes to several ranks. */
static int move_from(const struct shared *shared, const struct collective *c,
                     const struct crew *crew, int from, struct moves *copies)
{
    bool one_block = c->pattern == PATTERN_BCAST || c->pattern == PATTERN_ALLGATHER;
    char *destinations[TEAM_MAX_SIZE];
    char *source = NULL;
    struct range part = {0, 0};
    int count = 0;
    for (int to = 0; to < shared->team->size; to++) {
        size_t bytes = pair_bytes(shared->team, from, to);
        if (bytes == 0 || !serves(c, crew, to))
            continue;
        part = slice(c, crew, bytes);
        source = source_of(shared, from, to) + part.offset;
        destinations[count] = destination_of(shared, from, to) + part.offset;
        if (one_block)
            count++;
        else
            TRY(moves_add(copies, source, destinations, 1, part.bytes));
    }
    return count && part.bytes ? moves_add(copies, source, destinations, count, part.bytes) : 0;
}

/* Queues the result that rank `to` gets, and in an Allreduce every rank. */
static int reduce_to(const struct shared *shared, const struct transfer *transfer,
                     const struct crew *crew, int to, struct stream *stream)
{
    const struct collective *c = transfer->collective;
    const struct reduction *reduction = &transfer->reduction;
    char *sources[TEAM_MAX_SIZE], *destinations[TEAM_MAX_SIZE];
    int size = shared->team->size, count = c->pattern == PATTERN_ALLREDUCE ? size : 1;
    for (int from = 0; from < size; from++)
        sources[from] = source_of(shared, from, to);
    for (int i = 0; i < count; i++)
        destinations[i] = destination_of(shared, 0, to + i);
    if (size == 1 && sources[0] == destinations[0])
        return 0;
    struct range part = slice(c, crew, pair_bytes(shared->team, 0, to) / reduction->size);
    return reduction_launch(stream, reduction,
                            &(struct reduce_operands){sources, destinations, size, count, false},
                            part.offset * reduction->extent, part.bytes);
}

static int queue_work(const struct shared *shared, const struct transfer *transfer,
                      const struct crew *crew, struct stream *stream)
{
    const struct collective *c = transfer->collective;
    if (c->pattern == PATTERN_REDUCE || c->pattern == PATTERN_ALLREDUCE)
        return reduce_to(shared, transfer, crew, c->root, stream);
    struct moves copies;
    moves_begin(&copies, stream);
    for (int turn = 0; turn < shared->team->size; turn++) {
        /* Each worker begins at its own rank, so that they do not all read one GPU at once. */
        int rank = (c->comm->rank + turn) % shared->team->size;
        if (!collective_reduces(c))
            TRY(move_from(shared, c, crew, rank, &copies));
        else if (serves(c, crew, rank))
            TRY(reduce_to(shared, transfer, crew, rank, stream));
    }
    return moves_end(&copies);
}

static enum verdict work(struct team *team, const struct transfer *transfer,
                         const struct crew *crew, int *error)
{
    bool is_worker = crew->index >= 0;
    struct shared shared = {.team = team, .context = transfer->context};
    bool mapped = !is_worker || map_buffers(&shared, transfer->collective, crew);

    /* A reduction in place cannot be done twice, so none begins until every worker is able. */
    enum verdict verdict = mapped ? VERDICT_READY : VERDICT_UNABLE;
    if (crew->count > 1 && (verdict = team_meet(team, verdict)) != VERDICT_READY) {
        shared_unmap(&shared);
        return verdict;
    }
    if (is_worker && mapped) {
        struct stream *stream = &transfer->context->streams[STREAM_LOCAL];
        *error = queue_work(&shared, transfer, crew, stream);
        *error = error_first(*error, stream_wait(stream));
    }
    verdict = team_meet(team, *error ? VERDICT_FAILED : verdict);
    shared_unmap(&shared);
    return verdict;
}

enum verdict node_run(struct transfer *transfer, size_t bytes, int *error)
{
    const struct collective *c = transfer->collective;
    struct team *team = &c->comm->team;
    struct posting *posting = &team->seats[team->rank].posting;
    post_sizes(transfer, posting);
    if (!team_vote(team))
        return VERDICT_UNSUITED;
    struct crew crew;
    form_crew(team, &crew);
    bool suited = matches(team) && pays(team, c, &crew, bytes);
    enum verdict verdict = suited ? share_offer(transfer, posting) : VERDICT_UNSUITED;
    verdict = team_meet(team, verdict);
    if (verdict == VERDICT_READY)
        verdict = work(team, transfer, &crew, error);
    if (verdict == VERDICT_READY)
        *error = share_collect(transfer);
    return verdict;
}

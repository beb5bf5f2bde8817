#include "p2p/route.h"

#include "core/job.h"
#include "core/settings.h"
#include "core/sizes.h"
#include "staging/export.h"
#include "topology/node.h"

/* Microseconds and bytes a microsecond, from docs/performance.md. */
#define PROCESS_SWITCH 145.0
#define PCIE_RATE 25e3
#define DEVICE_RATE 1000e3
#define HOST_MPI_RATE 4e3

/* More than any halo exchange sends before it receives. */
#define ONE_WAY_SENDS 64

size_t route_ring_backlog;
static unsigned sends_in_a_row;

struct route_facts {
    size_t bytes;
    bool on_node;
    bool on_device;
    bool can_map;  /* The peer may map gpumpi's device memory. */
    bool in_place; /* It may map the program's. */
    bool is_plain; /* A copy engine can read it: it has no gaps, and is not managed. */
    bool shares_gpu;
    bool streams; /* It is one of many in flight, and this rank only sends. */
};

/* A device copy needs its receiver, which a small message on its own should not wait for. */
static bool allows_relay(const struct route_facts *facts)
{
    return facts->can_map && (facts->bytes > LARGEST_THROUGH_HOST || facts->streams);
}

static bool allows_ipc(const struct route_facts *facts)
{
    return allows_relay(facts) && facts->in_place;
}

static bool allows_ring(const struct route_facts *facts)
{
    return facts->on_node;
}

static bool allows_messages(const struct route_facts *facts)
{
    return !facts->on_node && facts->on_device && facts->bytes > LARGEST_WHOLE;
}

static bool allows_whole(const struct route_facts *facts)
{
    return !facts->on_node;
}

/* On a shared GPU, a copy by the process that did not use it last waits for a switch. In one-way
 * traffic the receiver's copy precedes its own kernel, and in an exchange the side that copied last
 * goes on, so only some copies add one. */
static double ipc_cost(const struct route_facts *facts)
{
    double switches = facts->shares_gpu && !facts->streams ? 1.0 / 3 : 0;
    return 12 + switches * PROCESS_SWITCH + (double)facts->bytes / DEVICE_RATE;
}

/* Both sides copy. Memory that is not plain would meet its switch on any route. */
static double relay_cost(const struct route_facts *facts)
{
    double switches = !facts->shares_gpu ? 0 : facts->is_plain ? 1 : 1.0 / 4;
    return 22 + switches * PROCESS_SWITCH + 2 * (double)facts->bytes / DEVICE_RATE;
}

/* Most of the backlog moves while other ranks have the GPU, or this one posts. */
static double ring_cost(const struct route_facts *facts)
{
    return 18 + ((double)facts->bytes + (double)route_ring_backlog / 5) / PCIE_RATE;
}

static double messages_cost(const struct route_facts *facts)
{
    return 25 + (double)facts->bytes / HOST_MPI_RATE;
}

static double whole_cost(const struct route_facts *facts)
{
    return 18 + (double)facts->bytes / HOST_MPI_RATE + (double)facts->bytes / PCIE_RATE;
}

static const struct {
    enum route route;
    bool (*applies)(const struct route_facts *facts);
    double (*cost)(const struct route_facts *facts);
} routes[] = {
    {ROUTE_IPC, allows_ipc, ipc_cost},       {ROUTE_RELAY, allows_relay, relay_cost},
    {ROUTE_RING, allows_ring, ring_cost},    {ROUTE_MESSAGES, allows_messages, messages_cost},
    {ROUTE_WHOLE, allows_whole, whole_cost},
};

static struct route_facts gather_facts(const struct route_request *request)
{
    const struct view *view = request->view;
    int peer = request->peer->node_rank;
    struct route_facts facts = {.bytes = view->bytes,
                                .on_node = request->has_handoff,
                                .on_device = view_on_device(view),
                                .is_plain = view->contiguous && !view->scattered &&
                                            view->memory.kind != MEMORY_MANAGED,
                                .streams = request->nonblocking && sends_in_a_row > ONE_WAY_SENDS};
    facts.can_map = facts.on_node && facts.on_device &&
                    settings.staging[FAMILY_P2P] == POLICY_AUTO && export_can_reach(peer);
    if (!facts.can_map)
        return facts;
    /* A new allocation counts as in place, since it is its uses that get it mapped. */
    facts.in_place = facts.is_plain && view->memory.exportable && settings.ipc == IPC_USER;
    facts.shares_gpu =
        request->peer->rank != job.rank && node_may_share_gpu(peer, view->memory.context);
    return facts;
}

enum route route_choose(const struct route_request *request)
{
    sends_in_a_row += sends_in_a_row <= ONE_WAY_SENDS;
    const struct route_facts facts = gather_facts(request);
    enum route best = ROUTE_COUNT;
    double least = 0;
    for (size_t index = 0; index < sizeof routes / sizeof *routes; index++) {
        if (!routes[index].applies(&facts))
            continue;
        double cost = routes[index].cost(&facts);
        if (best == ROUTE_COUNT || cost < least) {
            best = routes[index].route;
            least = cost;
        }
    }
    return best;
}

void route_note_receive(void)
{
    sends_in_a_row = 0;
}

/* A chunk costs about 4 us beyond its bytes, and the first and last overlap with nothing. So a
 * message is cut into about 8, but none smaller than is worth that cost. */
size_t route_chunk(size_t bytes)
{
    size_t chunk = (size_t)512 << 10;
    while (chunk < bytes / 8 && chunk < settings.chunk_size)
        chunk *= 2;
    return smaller(chunk, settings.chunk_size);
}

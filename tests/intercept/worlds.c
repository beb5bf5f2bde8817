/* Device messages outside the plain MPI_COMM_WORLD: sessions, and spawned and connected processes.
 *
 * A session test's argument is its order of events: S opens a session, s closes it, W is MPI_Init
 * and w MPI_Finalize. Data moves after each, over all that is open. Each runs on two ranks. With L
 * and l, rank 0 alone opens and closes a session.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../support/harness.h"

#define BYTES (3 * MIB)

static const char *program;

static void require(bool holds, const char *what)
{
    if (holds)
        return;
    (void)fprintf(stderr, "wrong: %s\n", what);
    exit(EXIT_FAILURE);
}

static void require_value(const struct buffer *buffer, int value, const char *what)
{
    char *copy = test_alloc(BYTES);
    buffer_read(buffer, 0, copy, BYTES);
    require(copy[0] == value && memcmp(copy, copy + 1, BYTES - 1) == 0, what);
    free(copy);
}

/* Sends bytes of value `mine` to a peer, and expects bytes of value `theirs` from it. */
static void swap(MPI_Comm comm, int peer, int mine, int theirs)
{
    char *values = memset(test_alloc(BYTES), mine, BYTES);
    struct buffer out = buffer_from(MEM_DEVICE, values, BYTES), in = buffer_new(MEM_DEVICE, BYTES);
    MPI_Request request;
    MPI_Isend(out.data, BYTES, MPI_BYTE, peer, 0, comm, &request);
    MPI_Recv(in.data, BYTES, MPI_BYTE, peer, 0, comm, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    require_value(&in, theirs, "the message");

    int inter;
    MPI_Comm_test_inter(comm, &inter);
    buffer_clear(&in);
    MPI_Allreduce(out.data, in.data, BYTES, MPI_SIGNED_CHAR, MPI_SUM, comm);
    require_value(&in, inter ? theirs : theirs + mine, "the sum");
    buffer_free(&out);
    buffer_free(&in);
    free(values);
}

#ifdef MPI_SESSION_NULL
static void swap_within(MPI_Comm comm)
{
    int rank;
    MPI_Comm_rank(comm, &rank);
    swap(comm, 1 - rank, 1 + rank, 2 - rank);
}

static MPI_Comm open_session(MPI_Session *session)
{
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, session);
    MPI_Group_from_session_pset(*session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);

    /* MPICH 4.0 ignores the handler given to MPI_Session_init. */
    MPI_Session_set_errhandler(*session, MPI_ERRORS_RETURN);
    struct buffer output = buffer_new(MEM_DEVICE, sizeof(int));
    int code = MPI_Session_get_num_psets(*session, MPI_INFO_NULL, output.data);
    require(code == (test_is_bare() ? MPI_SUCCESS : MPI_ERR_ARG), "the error for a device output");
    buffer_free(&output);
    return comm;
}

/* Whatever came before it, MPI_Init gives the ranks their routes through shared memory. */
static void swap_within_world(void)
{
    unsigned long long whole = test_is_bare() ? 0 : test_counter("transfers.whole");
    swap_within(MPI_COMM_WORLD);
    require(test_is_bare() || test_counter("transfers.whole") == whole, "staged whole");
}

/* The receive is posted before the ranks have agreed, and the send starts afterwards. */
static void init_during_receive(MPI_Comm comm)
{
    int rank;
    MPI_Request request;
    MPI_Comm_rank(comm, &rank);
    char *values = memset(test_alloc(BYTES), 7, BYTES);
    struct buffer out = buffer_from(MEM_DEVICE, values, BYTES), in = buffer_new(MEM_HOST, BYTES);
    MPI_Irecv(in.data, BYTES, MPI_BYTE, 1 - rank, 1, comm, &request);
    require(MPI_Init(NULL, NULL) == MPI_SUCCESS, "MPI_Init");
    MPI_Send(out.data, BYTES, MPI_BYTE, 1 - rank, 1, comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    require_value(&in, 7, "the message across MPI_Init");
    buffer_free(&out);
    buffer_free(&in);
    free(values);
}

static bool is_launched_first(void)
{
    const char *rank = getenv("PMI_RANK") ? getenv("PMI_RANK") : getenv("PMIX_RANK");
    require(rank, "the launcher gives no rank");
    return strcmp(rank, "0") == 0;
}

static int follow(const char *events)
{
    MPI_Session session = MPI_SESSION_NULL;
    MPI_Comm comm = MPI_COMM_NULL;
    bool world = false;
#if defined(MPICH_NUMVERSION) && MPICH_NUMVERSION < 40100000
    if (strstr(events, "sS") || strstr(events, "wS")) {
        printf("case skipped %s: MPICH 4.0 crashes when it is initialised a second time\n", events);
        return 0;
    }
#elif defined(MPICH_NUMVERSION) && MPICH_NUMVERSION >= 50000000
    if (strstr(events, "LW")) {
        printf("case skipped %s: MPICH 5.0 hangs if only some ranks begin with a session\n",
               events);
        return 0;
    }
#endif
    for (; *events; events++) {
        if (*events == 'S') {
            comm = open_session(&session);
        } else if (*events == 's') {
            MPI_Comm_free(&comm);
            MPI_Session_finalize(&session);
        } else if (*events == 'L' || *events == 'l') {
            if (is_launched_first() && *events == 'L')
                MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
            else if (is_launched_first())
                MPI_Session_finalize(&session);
        } else if (*events == 'W' && comm != MPI_COMM_NULL) {
            world = true;
            init_during_receive(comm);
        } else {
            world = *events == 'W';
            require((world ? MPI_Init(NULL, NULL) : MPI_Finalize()) == MPI_SUCCESS, "world");
        }
        if (world)
            swap_within_world();
        if (comm != MPI_COMM_NULL)
            swap_within(comm);
    }
    return 0;
}
#else
static int follow(const char *events)
{
    printf("case skipped %s: the host MPI has no sessions\n", events);
    return 0;
}
#endif

/* Only some of the parents are next to the child, and all must learn that it is not of their world.
 * The child's call matches none of gpumpi's own. */
static void broadcast_over_merged(MPI_Comm inter, bool is_child, enum mem_kind kind)
{
    MPI_Comm merged;
    int rank;
    MPI_Intercomm_merge(inter, is_child, &merged);
    MPI_Comm_rank(merged, &rank);
    char *values = memset(test_alloc(3 * BYTES), rank ? 0 : 5, 3 * BYTES);
    struct buffer buffer = buffer_from(kind, values, 3 * BYTES);
    MPI_Bcast(buffer.data, 3 * BYTES, MPI_BYTE, 0, merged);
    require_value(&buffer, 5, "the broadcast");
    buffer_free(&buffer);
    free(values);
    MPI_Comm_free(&merged);
    MPI_Comm_disconnect(&inter);
}

static int be_plain_child(void)
{
    MPI_Comm parent;
    MPI_Init(NULL, NULL);
    MPI_Comm_get_parent(&parent);
    broadcast_over_merged(parent, true, MEM_HOST);
    return MPI_Finalize();
}

static int be_child(void)
{
    MPI_Comm parent;
    MPI_Init(NULL, NULL);
    MPI_Comm_get_parent(&parent);
    swap(parent, 0, 9, 8);
    MPI_Comm_disconnect(&parent);
    return MPI_Finalize();
}

/* Debian's MPICH, built on UCX, has neither ports nor spawning. */
static bool open_port(char *port)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    bool opened = MPI_Open_port(MPI_INFO_NULL, port) == MPI_SUCCESS;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    if (!opened)
        test_skip("the host MPI has no dynamic processes");
    return opened;
}

static void spawned_process_exchanges_device_data(void)
{
    char port[MPI_MAX_PORT_NAME], preload[4096];
    if (test_skip_if_bare() || !open_port(port))
        return;
    MPI_Close_port(port);
    if (test_rank > 0)
        return;
    (void)snprintf(preload, sizeof preload, "LD_PRELOAD=%s", getenv("TEST_PRELOAD"));
    char *arguments[] = {preload, (char *)program, "child", NULL};
    MPI_Comm child;
    MPI_Comm_spawn("env", arguments, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &child,
                   MPI_ERRCODES_IGNORE);
    swap(child, 0, 8, 9);
    MPI_Comm_disconnect(&child);
}

static void merged_communicator_may_hold_a_process_without_gpumpi(void)
{
    char port[MPI_MAX_PORT_NAME],
        *arguments[] = {"-u", "LD_PRELOAD", (char *)program, "plain", NULL};
    if (test_skip_if_bare() || !open_port(port))
        return;
    MPI_Close_port(port);
    MPI_Comm child;
    MPI_Comm_spawn("env", arguments, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &child,
                   MPI_ERRCODES_IGNORE);
    broadcast_over_merged(child, false, MEM_DEVICE);
}

static void connected_processes_exchange_device_data(void)
{
    char port[MPI_MAX_PORT_NAME], first_port[MPI_MAX_PORT_NAME];
    if (test_skip_if_bare() || !open_port(port))
        return;
    memcpy(first_port, port, sizeof port);
    MPI_Bcast(first_port, sizeof first_port, MPI_CHAR, 0, MPI_COMM_WORLD);
    MPI_Comm other;
    if (test_rank == 0)
        MPI_Comm_accept(first_port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other);
    else
        MPI_Comm_connect(first_port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other);
    swap(other, 0, 1 + test_rank, 2 - test_rank);
    MPI_Comm_disconnect(&other);
    MPI_Close_port(port);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        TEST_CASE(spawned_process_exchanges_device_data),
        TEST_CASE(connected_processes_exchange_device_data),
        TEST_CASE_BY_NAME(merged_communicator_may_hold_a_process_without_gpumpi)};
    program = argv[0];
    if (argc == 2 && strcmp(argv[1], "child") == 0)
        return be_child();
    if (argc == 2 && strcmp(argv[1], "plain") == 0)
        return be_plain_child();
    if (argc == 2 && strspn(argv[1], "SsWwLl") == strlen(argv[1]))
        return follow(argv[1]);
    return test_main(argc, argv, MPI_THREAD_SINGLE, cases, LENGTH(cases));
}

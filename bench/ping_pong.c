#include "ping_pong.h"

#include <stdlib.h>

#include "kernels.h"
#include "support/bench.h"
#include "support/shape.h"

enum {
    PARTITIONS = 4,
    BUFFERED_MESSAGES = 4 /* An MPI may be slow to reclaim the room of one that has arrived. */
};

enum mode {
    STANDARD,
    SYNCHRONOUS,
    BUFFERED,
    READY,
    MODE_COUNT
};

enum form {
    BLOCKING,
    NONBLOCKING,
    PERSISTENT,
    PARTITIONED,
    PROBED,      /* a blocking send, and a matched probe before the receive */
    AFTER_KERNEL /* a kernel, then a blocking send */
};

typedef int send_with_request(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

static const struct {
    const char *names[PERSISTENT + 1];
    int (*blocking)(const void *, int, MPI_Datatype, int, int, MPI_Comm);
    send_with_request *nonblocking, *persistent;
} modes[MODE_COUNT] = {
    [STANDARD] = {{"Send", "Isend", "Send_init"}, MPI_Send, MPI_Isend, MPI_Send_init},
    [SYNCHRONOUS] = {{"Ssend", "Issend", "Ssend_init"}, MPI_Ssend, MPI_Issend, MPI_Ssend_init},
    [BUFFERED] = {{"Bsend", "Ibsend", "Bsend_init"}, MPI_Bsend, MPI_Ibsend, MPI_Bsend_init},
    [READY] = {{"Rsend", "Irsend", "Rsend_init"}, MPI_Rsend, MPI_Irsend, MPI_Rsend_init},
};

struct spelling {
    enum mode mode;
    enum form form;
    enum shape_kind shape;
};

struct ping_pong {
    int rank;
    struct spelling spelling;
    struct shape shape;
    struct buffer out, in;
    MPI_Request send, receive;
};

#define MESSAGE(p, buffer)                                                                         \
    (p)->buffer.mpi, (p)->shape.count, (p)->shape.type, 1 - (p)->rank, 0, MPI_COMM_WORLD

static bool reuses_requests(const struct ping_pong *p)
{
    return p->spelling.form == PERSISTENT || p->spelling.form == PARTITIONED;
}

static void send_message(struct ping_pong *p)
{
    enum form form = p->spelling.form;
    if (form == AFTER_KERNEL && p->out.kind != KIND_HOST)
        run_rewrite(p->out.data, p->out.bytes);
    buffer_before_send(p->out);
    if (reuses_requests(p))
        MPI_Start(&p->send);
    else if (form == NONBLOCKING)
        modes[p->spelling.mode].nonblocking(MESSAGE(p, out), &p->send);
    else
        modes[p->spelling.mode].blocking(MESSAGE(p, out));
#if BENCH_MPI_4
    if (form == PARTITIONED)
        MPI_Pready_range(0, PARTITIONS - 1, p->send);
#endif
    if (p->send != MPI_REQUEST_NULL)
        MPI_Wait(&p->send, MPI_STATUS_IGNORE);
}

static void post_receive(struct ping_pong *p)
{
    if (reuses_requests(p))
        MPI_Start(&p->receive);
    else
        MPI_Irecv(MESSAGE(p, in), &p->receive);
}

static void receive_message(struct ping_pong *p)
{
    if (p->spelling.mode == READY) {
        MPI_Wait(&p->receive, MPI_STATUS_IGNORE);
    } else if (reuses_requests(p) || p->spelling.form == NONBLOCKING) {
        post_receive(p);
        MPI_Wait(&p->receive, MPI_STATUS_IGNORE);
    } else if (p->spelling.form == PROBED) {
        MPI_Message message;
        MPI_Mprobe(1 - p->rank, 0, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(p->in.mpi, p->shape.count, p->shape.type, &message, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(MESSAGE(p, in), MPI_STATUS_IGNORE);
    }
    buffer_after_receive(p->in);
}

static void round_trip(void *state)
{
    struct ping_pong *p = state;
    if (p->spelling.mode == READY) {
        if (p->rank <= 1)
            post_receive(p);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    if (p->rank == 0)
        send_message(p);
    if (p->rank <= 1)
        receive_message(p);
    if (p->rank == 1)
        send_message(p);
}

static void make_requests(struct ping_pong *p)
{
    if (p->spelling.form == PERSISTENT) {
        modes[p->spelling.mode].persistent(MESSAGE(p, out), &p->send);
        MPI_Recv_init(MESSAGE(p, in), &p->receive);
    }
#if BENCH_MPI_4
    if (p->spelling.form == PARTITIONED) {
        MPI_Count each = p->shape.count / PARTITIONS;
        MPI_Psend_init(p->out.mpi, PARTITIONS, each, p->shape.type, 1 - p->rank, 0, MPI_COMM_WORLD,
                       MPI_INFO_NULL, &p->send);
        MPI_Precv_init(p->in.mpi, PARTITIONS, each, p->shape.type, 1 - p->rank, 0, MPI_COMM_WORLD,
                       MPI_INFO_NULL, &p->receive);
    }
#endif
}

static bool time_and_verify(struct point *point, const struct spelling *spelling)
{
    struct ping_pong p = {point->rank, *spelling, shape_make(spelling->shape, point->bytes),
                          .send = MPI_REQUEST_NULL, .receive = MPI_REQUEST_NULL};
    p.out = buffer_get(point->kind, p.shape.span);
    p.in = buffer_get(point->kind, p.shape.span);
    if (p.rank <= 1)
        make_requests(&p);
    bench_time(point, round_trip, &p, 2);

    /* New contents in the same buffers, which nothing cached while timing can supply. */
    buffer_fill(p.out, (unsigned)p.rank);
    round_trip(&p);
    if (p.rank <= 1 && reuses_requests(&p)) {
        MPI_Request_free(&p.send);
        MPI_Request_free(&p.receive);
    }
    shape_free(&p.shape);
    return p.rank > 1 || buffer_holds_rows(p.in, 1U - (unsigned)p.rank, p.shape.row);
}

static bool run(struct point *point)
{
    const struct spelling *spelling = point->variant;
    if (spelling->mode != BUFFERED)
        return time_and_verify(point, spelling);
    int bytes = BUFFERED_MESSAGES * (int)(point->bytes + KIB + MPI_BSEND_OVERHEAD);
    void *room = bench_allocate((size_t)bytes);
    MPI_Buffer_attach(room, bytes);
    bool right = time_and_verify(point, spelling);
    MPI_Buffer_detach(&room, &bytes);
    free(room);
    return right;
}

static void add(const char *name, const char *summary, struct spelling spelling)
{
    const struct shape_words *words = &shape_words[spelling.shape];
    bench_add((struct measure){bench_text("%s%s", name, words->suffix),
                               bench_text("%s%s", summary, words->phrase), .ranks = 2,
                               .smallest = words->smallest, .largest = 64 * MIB, .growth = 2,
                               .run = run, .variant = &spelling},
              sizeof spelling);
}

void ping_pong_add_measures(void)
{
    add("latency", "Latency", (struct spelling){0});
    for (enum shape_kind shape = SHAPE_BYTES; shape <= SHAPE_PACKED; shape++)
        for (enum mode mode = 0; mode < MODE_COUNT; mode++)
            for (enum form form = 0; form <= PERSISTENT; form++)
                add(modes[mode].names[form], modes[mode].names[form],
                    (struct spelling){mode, form, shape});
    if (BENCH_MPI_4)
        add("psend", "Psend_init in four parts", (struct spelling){.form = PARTITIONED});
    add("mprobe", "Send to Mprobe and Mrecv", (struct spelling){.form = PROBED});
    add("kernel-send", "A kernel, then Send", (struct spelling){.form = AFTER_KERNEL});
}

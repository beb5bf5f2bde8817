/* Point-to-point steps. Each message has a tag of its own, so that MPI_ANY_SOURCE cannot race. */
#include <string.h>

#include "program.h"

#define MAX_HALVES 16

struct message {
    int comm, from, to, tag; /* ranks of MPI_COMM_WORLD */
    struct shape shape;
    struct operation *send, *receive; /* the half that is waiting for the other, if any */
};

/* Messages of which one half has been started, oldest first. */
static struct message halves[MAX_HALVES];
static int half_count;

enum timing {
    BLOCKING,
    NONBLOCKING,
    PERSISTENT
};

static enum timing draw_timing(bool may_block)
{
    if (may_block && chance(45))
        return BLOCKING;
    return chance(80) ? NONBLOCKING : PERSISTENT;
}

static void finish_now(struct operation *operation)
{
    operation_completed(operation);
    operation_end(operation);
}

/* Returns the pending operation, or NULL if the send was a blocking one. */
static struct operation *start_send(const struct message *message, bool may_block)
{
    static const struct {
        const char *name;
        __typeof__(&MPI_Send) blocking;
        __typeof__(&MPI_Isend) others[2];
    } modes[] = {{"Send", MPI_Send, {MPI_Isend, MPI_Send_init}},
                 {"Ssend", MPI_Ssend, {MPI_Issend, MPI_Ssend_init}},
                 {"Bsend", MPI_Bsend, {MPI_Ibsend, MPI_Bsend_init}}};
    int mode = chance(75) ? 0 : 1 + draw(2);
    enum timing timing = draw_timing(may_block || modes[mode].blocking == MPI_Bsend);
    enum mem_kind kind = draw_kind();
    struct operation now;
    struct operation *pending = timing == BLOCKING ? NULL : pending_add(message->from);
    if (message->from != test_rank)
        return pending;

    struct operation *op = pending ? pending : &now;
    int to = rank_in(message->comm, message->to);
    operation_begin(op, message->shape, kind);
    operation_describe(op, "%s %d to %d", modes[mode].name, timing, message->to);
    if (timing == BLOCKING) {
        modes[mode].blocking(op->buffers[0].data, op->count, op->type, to, message->tag,
                             comms[message->comm]);
        finish_now(op);
        return NULL;
    }
    modes[mode].others[timing == PERSISTENT](op->buffers[0].data, op->count, op->type, to,
                                             message->tag, comms[message->comm], &op->request);
    op->persistent = timing == PERSISTENT;
    if (op->persistent)
        MPI_Start(&op->request);
    return pending;
}

/* Whether no message sent earlier between the same ranks is still without a receive. */
static bool is_next_in_line(const struct message *message)
{
    for (const struct message *other = halves; other < halves + half_count; other++) {
        if (other->tag == message->tag)
            break;
        if (!other->receive && other->comm == message->comm && other->from == message->from &&
            other->to == message->to)
            return false;
    }
    return true;
}

enum probe {
    NO_PROBE,
    PROBE,
    IPROBE,
    MPROBE,
    IMPROBE
};

static void probe_for(struct operation *op, enum probe probe, int source, int tag, MPI_Comm comm,
                      MPI_Message *matched)
{
    MPI_Status status;
    for (int found = 0; !found;) {
        found = 1;
        if (probe == PROBE)
            MPI_Probe(source, tag, comm, &status);
        else if (probe == IPROBE)
            MPI_Iprobe(source, tag, comm, &found, &status);
        else if (probe == MPROBE)
            MPI_Mprobe(source, tag, comm, matched, &status);
        else
            MPI_Improbe(source, tag, comm, &found, matched, &status);
    }
    int bytes = 0;
    MPI_Get_count(&status, MPI_BYTE, &bytes);
    operation_describe(op, ", probe %d saw %d/%d/%d", probe, status.MPI_SOURCE, status.MPI_TAG,
                       bytes);
}

/* Returns the pending operation, or NULL if the receive was a blocking one. */
static struct operation *start_receive(const struct message *message, bool is_sent)
{
    int spare = chance(60) ? 0 : (int)draw_size() / 8;
    struct shape shape = draw_shape_like(message->shape, spare);
    enum mem_kind kind = draw_kind();
    enum timing timing = draw_timing(is_sent);
    enum probe probe = is_sent && chance(35) ? PROBE + draw(4) : NO_PROBE;
    int wildcard = draw(3);
    int source = wildcard == 0 ? MPI_ANY_SOURCE : rank_in(message->comm, message->from);
    int tag = wildcard == 1 && is_sent && is_next_in_line(message) ? MPI_ANY_TAG : message->tag;
    struct operation now;
    struct operation *pending = timing == BLOCKING ? NULL : pending_add(message->to);
    if (message->to != test_rank)
        return pending;

    struct operation *op = pending ? pending : &now;
    MPI_Comm comm = comms[message->comm];
    MPI_Message matched = MPI_MESSAGE_NULL;
    operation_begin(op, shape, kind);
    operation_describe(op, "Recv %d from %d", timing, message->from);
    op->has_status = true;
    if (probe != NO_PROBE)
        probe_for(op, probe, source, tag, comm, &matched);
    void *data = op->buffers[0].data;
    if (probe >= MPROBE && timing == BLOCKING) {
        MPI_Mrecv(data, op->count, op->type, &matched, &op->status);
    } else if (probe >= MPROBE) {
        MPI_Imrecv(data, op->count, op->type, &matched, &op->request);
    } else if (timing == BLOCKING) {
        MPI_Recv(data, op->count, op->type, source, tag, comm, &op->status);
    } else if (timing == NONBLOCKING) {
        MPI_Irecv(data, op->count, op->type, source, tag, comm, &op->request);
    } else {
        MPI_Recv_init(data, op->count, op->type, source, tag, comm, &op->request);
        MPI_Start(&op->request);
        op->persistent = true;
    }
    if (timing == BLOCKING)
        finish_now(op);
    return pending;
}

static void both_started(const struct message *message)
{
    if (message->send)
        pending_ready(message->send);
    if (message->receive)
        pending_ready(message->receive);
}

static int receive_too_little(const struct operation *op, int source, MPI_Comm comm, int way)
{
    void *data = op->buffers[0].data;
    MPI_Message matched;
    MPI_Request request;
    if (way == 0)
        return MPI_Recv(data, op->count, op->type, source, 0, comm, MPI_STATUS_IGNORE);
    if (way == 1) {
        MPI_Irecv(data, op->count, op->type, source, 0, comm, &request);
        return MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Mprobe(source, 0, comm, &matched, MPI_STATUS_IGNORE);
    return MPI_Mrecv(data, op->count, op->type, &matched, MPI_STATUS_IGNORE);
}

static int pass_a_bad_argument(const struct operation *op, MPI_Comm comm, int fault, bool sends)
{
    MPI_Request request;
    int count = fault == 0 ? -1 : op->count;
    MPI_Datatype type = fault == 1 ? MPI_DATATYPE_NULL : op->type;
    int peer = fault == 2 ? test_ranks : 0, tag = fault == 3 ? -7 : 0;
    return sends ? MPI_Isend(op->buffers[0].data, count, type, peer, tag, comm, &request)
                 : MPI_Irecv(op->buffers[0].data, count, type, peer, tag, comm, &request);
}

/* A bad argument, and then a message that is too long. Only the error classes are compared, since
 * MPI leaves a truncated buffer's contents open. The message is short enough that Open MPI does not
 * write past the buffer. */
void step_errors(void)
{
    int from = draw(test_ranks), to = (from + 1) % test_ranks;
    struct shape shape = {ELEMENT_INT, LAYOUT_PLAIN, 2 + draw(500), 1, 0};
    int fitting = 1 + draw(shape.elements - 1), way = draw(3), fault = draw(4);
    enum mem_kind kind = draw_own_kind();
    struct operation op;
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    shape.elements = test_rank == to ? fitting : shape.elements;
    operation_begin(&op, shape, kind);
    operation_describe(&op, "fault %d gives %d", fault,
                       test_error_class(pass_a_bad_argument(&op, comm, fault, test_rank != to)));
    if (test_rank == from)
        MPI_Send(op.buffers[0].data, op.count, op.type, to, 0, comm);
    if (test_rank == to)
        operation_describe(&op, ", truncation %d gives %d", way,
                           test_error_class(receive_too_little(&op, from, comm, way)));
    buffer_clear(&op.buffers[0]);
    finish_now(&op);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_free(&comm);
}

void step_new_message(void)
{
    struct message message = {.tag = current_step};
    message.comm = draw(COMMS);
    message.from = draw(test_ranks);
    message.to = chance(8) ? message.from : (message.from + 1 + draw(test_ranks - 1)) % test_ranks;
    message.shape = draw_shape(draw_size());
    if (half_count == MAX_HALVES || chance(40)) {
        message.send = start_send(&message, message.from != message.to);
        message.receive = start_receive(&message, true);
        both_started(&message);
        return;
    }
    if (chance(50))
        message.send = start_send(&message, false);
    else
        message.receive = start_receive(&message, false);
    halves[half_count++] = message;
}

bool step_other_half(void)
{
    if (half_count == 0)
        return false;
    int index = draw(half_count);
    struct message *message = &halves[index];
    if (message->receive)
        message->send = start_send(message, true);
    else
        message->receive = start_receive(message, true);
    both_started(message);
    memmove(message, message + 1, (--half_count - index) * sizeof *message);
    return true;
}

/* A shift of every rank's buffer, which the ends of the line may send to MPI_PROC_NULL. */
void step_sendrecv(void)
{
    struct shape shape = draw_shape(draw_size());
    enum mem_kind kind = draw_own_kind();
    bool is_ring = chance(50);
    int to = test_rank + 1 < test_ranks ? test_rank + 1 : is_ring ? 0 : MPI_PROC_NULL;
    int from = test_rank > 0 ? test_rank - 1 : is_ring ? test_ranks - 1 : MPI_PROC_NULL;
    struct operation op;
    operation_begin(&op, shape, kind);
    op.has_status = true;
    if (chance(50)) {
        operation_describe(&op, "Sendrecv_replace");
        MPI_Sendrecv_replace(op.buffers[0].data, op.count, op.type, to, current_step, from,
                             current_step, comms[0], &op.status);
    } else {
        operation_describe(&op, "Sendrecv");
        op.buffers[1] = buffer_new(draw_own_kind(), op.buffers[0].size);
        MPI_Sendrecv(op.buffers[0].data, op.count, op.type, to, current_step, op.buffers[1].data,
                     op.count, op.type, from, current_step, comms[0], &op.status);
    }
    finish_now(&op);
}

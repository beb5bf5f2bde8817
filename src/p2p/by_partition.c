#include "p2p/by_partition.h"

#include "core/recycler.h"
#include "p2p/inbound.h"
#include "p2p/network.h"
#include "p2p/outbound.h"

struct partition_message {
    struct p2p_request p2p; /* It borrows the type and the communicator of the whole. */
    struct view view;
    struct mark user_work;
};

struct by_partition {
    struct p2p_request *whole;
    const struct view *view;
    size_t bytes_each;
    int count;
    struct partition_message each[];
};

/* Apart from the messages, which the program may free as soon as the round has been reported. */
struct partition_round {
    struct operation operation;
    struct by_partition *messages;
    int finished; /* The messages before this one have. */
    int error;
    bool awaited;
};

static struct recycler spare_rounds;

int by_partition_create(struct by_partition **messages, struct p2p_request *whole,
                        const struct view *view, int count)
{
    size_t bytes = view->bytes / (size_t)count;
    struct by_partition *made = *messages =
        malloc(sizeof *made + (size_t)count * sizeof *made->each);
    if (!made)
        return fail_no_memory();
    *made = (struct by_partition){whole, view, bytes, count};
    for (int index = 0; index < count; index++) {
        struct partition_message *message = &made->each[index];
        message->view = view_part(view, (size_t)index * bytes, bytes);
        message->p2p = *whole;
        message->p2p.part = &message->view;
        message->p2p.marked_work = &message->user_work;
        message->p2p.tag = network_tag_in_run(whole->tag, index);
    }
    return 0;
}

static bool advance(struct operation *operation, bool draining)
{
    (void)draining;
    struct partition_round *round = (struct partition_round *)operation;
    struct by_partition *messages = round->messages;
    if (!round->awaited && (round->awaited = operation->owner->awaited))
        for (int index = 0; index < messages->count; index++)
            messages->each[index].p2p.request.awaited = true;
    for (; round->finished < messages->count; round->finished++) {
        const struct request *request = &messages->each[round->finished].p2p.request;
        if (request->operation)
            engine_advance(request->operation);
        if (!request->done)
            return false;
        round->error = error_first(round->error, request->error);
    }
    MPI_Status status = messages->each[0].p2p.request.status;
    host.Status_set_elements_x(&status, MPI_BYTE, (MPI_Count)messages->view->bytes);
    engine_report(operation, &status, round->error);
    return true;
}

static void destroy(struct operation *operation)
{
    recycler_give(&spare_rounds, operation);
}

int by_partition_begin(struct by_partition *messages)
{
    static const struct operation_kind kind = {.advance = advance, .destroy = destroy};
    struct request *owner = &messages->whole->request;
    job_lock();
    for (int index = 0; index < messages->count; index++)
        messages->each[index].p2p.request = (struct request){.origin = owner->origin};
    struct partition_round *round = recycler_take(&spare_rounds, sizeof *round);
    if (round) {
        *round = (struct partition_round){{.kind = &kind, .origin = owner->origin},
                                          .messages = messages};
        engine_add(&round->operation, owner);
    }
    job_unlock();
    return round ? 0 : fail_no_memory();
}

/* Once the last has started, another thread may end the round and free the messages. */
static int start_message(struct by_partition *messages, int index,
                         int (*start)(struct p2p_request *))
{
    struct partition_message *message = &messages->each[index];
    message->p2p.request.active = true;
    TRY(p2p_request_mark_work(messages->whole, messages->view, &message->user_work));
    int error = start(&message->p2p);
    if (error)
        mark_drop(&message->user_work);
    return error;
}

/* A message that cannot start fails the round, which the others are still part of. */
void by_partition_receive(struct by_partition *messages)
{
    for (int index = 0; index < messages->count; index++) {
        struct request *request = &messages->each[index].p2p.request;
        int error = start_message(messages, index, inbound_start);
        error_print(&request->origin, error);
        if (error)
            request_complete(request, error);
    }
}

int by_partition_ready(struct by_partition *messages, int low, int high)
{
    int first_error = 0;
    for (int index = low; index <= high; index++) {
        struct request *request = &messages->each[index].p2p.request;
        if (request->active)
            return fail(MPI_ERR_ARG, "partition: %d is ready already; mark each once a round",
                        index);
        int error = start_message(messages, index, outbound_start);
        if (error)
            request_complete(request, abs(error));
        first_error = error_first(first_error, error);
    }
    return first_error;
}

bool by_partition_has(const struct by_partition *messages, size_t offset, size_t bytes)
{
    size_t each = messages->bytes_each;
    for (size_t index = each ? offset / each : 0;
         index < (size_t)messages->count && index * each < offset + bytes; index++)
        if (!messages->each[index].p2p.request.done)
            return false;
    return true;
}

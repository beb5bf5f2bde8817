/* The enqueue calls that take no request: the stream's later work waits for each. */
#include "enqueue/stream.h"

static int run_once(struct proxy *proxy, struct task *task, MPI_Status *status)
{
    int error = proxy_enqueue(proxy, SEQUENCE_STARTS | SEQUENCE_WAITS, 1,
                              &(struct sequence_entry){task, status});
    task_release(task);
    return error;
}

static int exchange(const struct origin *origin, bool sends, const struct p2p_args *args,
                    MPI_Status *status)
{
    struct proxy *proxy = NULL;
    struct task *task;
    int error = proxy_and_task_of_message(origin, sends, args, &proxy, &task);
    if (!error)
        error = run_once(proxy, task, status);
    return failure_or(error_raise(origin, error), MPI_COMM_NULL, proxy);
}

int enqueue_send(const struct origin *origin, const struct p2p_args *args)
{
    return exchange(origin, true, args, MPI_STATUS_IGNORE);
}

int enqueue_recv(const struct origin *origin, const struct p2p_args *args, MPI_Status *status)
{
    return exchange(origin, false, args, status);
}

int enqueue_allreduce(const struct origin *origin, const struct allreduce_args *args,
                      int (*reduce)(const struct allreduce_args *args))
{
    struct proxy *proxy = NULL;
    struct task *task;
    struct bounce_place place;
    int error = proxy_of_comm(args->comm, &proxy, &place);
    if (!error)
        error = task_for_allreduce(origin, &place, args, reduce, &task);
    if (!error)
        error = run_once(proxy, task, MPI_STATUS_IGNORE);
    return failure_or(error_raise(origin, error), MPI_COMM_NULL, proxy);
}

/* Partitioned communication. It matches only its own kind, so there are no offers: the host's
 * request works on a whole image, and each partition is copied when it is marked ready or has
 * arrived.
 */
#include "p2p/p2p.h"

#ifdef HOST_HAS_Psend_init

#include <stdlib.h>

#include "core/job.h"
#include "core/report.h"
#include "pipeline/progress.h"
#include "pipeline/request.h"
#include "staging/admit.h"
#include "staging/pool.h"

struct partitioned {
    struct request request;
    struct view view;
    struct block image;
    int count;
    size_t bytes_each;
    bool stored[]; /* for a receive, which partitions the program already has this round */
};

static int copy_partitions(struct partitioned *parts, int first, int count, bool sending)
{
    size_t offset = (size_t)first * parts->bytes_each;
    size_t bytes = (size_t)count * parts->bytes_each;
    job_lock();
    pool_refresh(&parts->image, parts->view.memory.context);
    struct spot image = spot_plus(parts->image.spot, offset);
    job_unlock();
    report_transfer(&parts->request.origin, ROUTE_WHOLE, bytes);
    if (!sending)
        return view_store(&parts->view, offset, bytes, image);
    TRY(view_await_user_work(&parts->view));
    return view_fetch(&parts->view, offset, bytes, image);
}

static int start_receive(struct request *request)
{
    struct partitioned *parts = (struct partitioned *)request;
    for (int index = 0; index < parts->count; index++)
        parts->stored[index] = false;
    TRY(view_await_user_work(&parts->view));
    return host.Start(&request->handle);
}

/* A partition that the program has been given is its own to change, so it is not stored twice. */
static int finish_receive(struct request *request)
{
    struct partitioned *parts = (struct partitioned *)request;
    for (int first = 0, end = 0; first < parts->count && !request->error; first = end + 1) {
        for (end = first; end < parts->count && !parts->stored[end]; end++)
            parts->stored[end] = true;
        if (end > first)
            TRY(copy_partitions(parts, first, end - first, false));
    }
    return 0;
}

static void destroy(struct request *request)
{
    struct partitioned *parts = (struct partitioned *)request;
    pool_give(&parts->image, parts->view.bytes);
    view_close(&parts->view);
    free(parts);
}

static const struct request_kind send_kind = {.destroy = destroy};
static const struct request_kind receive_kind = {
    .start = start_receive, .finish = finish_receive, .destroy = destroy};

static int host_init(const struct request_kind *kind, const struct p2p_args *args, int partitions,
                     MPI_Info info, MPI_Request *request)
{
    if (kind == &send_kind)
        return host.Psend_init(args->buffer, partitions, args->count, args->type, args->peer,
                               args->tag, args->comm, info, request);
    return host.Precv_init(args->buffer, partitions, args->count, args->type, args->peer, args->tag,
                           args->comm, info, request);
}

/* Leaves the request untracked if the policy gives the host MPI the program's buffer. */
static int stage(struct partitioned *parts, struct p2p_args args, MPI_Info info,
                 MPI_Request *request)
{
    bool staged;
    TRY(view_open(&parts->view, "buf", args.buffer, args.count * parts->count, args.type));
    TRY(admit(&parts->request.origin, FAMILY_P2P, "buf", &parts->view, &staged));
    if (staged) {
        parts->bytes_each = parts->view.bytes / (size_t)parts->count;
        TRY(datatype_gapless(parts->view.type, &args.type));
        TRY(pool_take(parts->view.memory.context, parts->view.bytes, &parts->image));
        args.buffer = parts->image.spot.at;
    }
    TRY(host_init(parts->request.kind, &args, parts->count, info, request));
    int error = staged ? request_track(&parts->request, *request) : 0;
    if (error)
        host.Request_free(request);
    return error;
}

static int init(const struct origin *origin, const struct request_kind *kind,
                const struct p2p_args *args, int partitions, MPI_Info info, MPI_Request *request)
{
    MPI_Count total;
    if (partitions <= 0 || args->peer == MPI_PROC_NULL ||
        __builtin_mul_overflow(args->count, partitions, &total) ||
        view_would_be_host(args->buffer, total, args->type))
        return host_init(kind, args, partitions, info, request);

    struct partitioned *parts = calloc(1, sizeof *parts + (size_t)partitions * sizeof(bool));
    if (!parts)
        return error_raise(origin, fail_no_memory());
    parts->request = (struct request){.kind = kind, .origin = *origin, .persistent = true};
    parts->count = partitions;
    int error = stage(parts, *args, info, request);
    if (error || !parts->image.slab)
        destroy(&parts->request);
    return error_raise(origin, error);
}

int p2p_psend_init(const struct origin *origin, const struct p2p_args *args, int partitions,
                   MPI_Info info, MPI_Request *request)
{
    return init(origin, &send_kind, args, partitions, info, request);
}

int p2p_precv_init(const struct origin *origin, const struct p2p_args *args, int partitions,
                   MPI_Info info, MPI_Request *request)
{
    return init(origin, &receive_kind, args, partitions, info, request);
}

/* NULL also for a range that is out of bounds, which the host MPI will reject. */
static struct partitioned *find(MPI_Request handle, const struct request_kind *kind, int low,
                                int high)
{
    struct request *request = request_find(handle);
    struct partitioned *parts = (struct partitioned *)request;
    bool valid = request && request->kind == kind && low >= 0 && low <= high && high < parts->count;
    return valid ? parts : NULL;
}

static int make_ready(MPI_Request handle, int low, int high)
{
    struct partitioned *parts = find(handle, &send_kind, low, high);
    if (!parts)
        return MPI_SUCCESS;
    return error_raise(&parts->request.origin, copy_partitions(parts, low, high - low + 1, true));
}

int p2p_pready(int partition, MPI_Request request)
{
    TRY(make_ready(request, partition, partition));
    return host.Pready(partition, request);
}

int p2p_pready_range(int low, int high, MPI_Request request)
{
    TRY(make_ready(request, low, high));
    return host.Pready_range(low, high, request);
}

int p2p_pready_list(int length, const int *partitions, MPI_Request request)
{
    for (int index = 0; partitions && index < length; index++)
        TRY(make_ready(request, partitions[index], partitions[index]));
    return host.Pready_list(length, (int *)partitions, request);
}

int p2p_parrived(MPI_Request request, int partition, int *flag)
{
    progress_poll();
    TRY(host.Parrived(request, partition, flag));
    struct partitioned *parts = *flag ? find(request, &receive_kind, partition, partition) : NULL;
    if (!parts)
        return MPI_SUCCESS;
    job_lock();
    bool wanted = parts->request.active && !parts->stored[partition];
    int error = wanted ? copy_partitions(parts, partition, 1, false) : 0;
    parts->stored[partition] = true;
    job_unlock();
    return error_raise(&parts->request.origin, error);
}

#endif

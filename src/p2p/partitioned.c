/* Partitioned communication. It matches only its own kind and only at one size, so its request
 * cannot carry an offer. In the first round the host's request works on a whole image, and a second
 * one beside it introduces the sender. If that has device memory, every later round is an ordinary
 * message on the private communicator, sent once all partitions are ready; or one for each
 * partition, where the host would deliver them one by one.
 */
#include "p2p/p2p.h"

#ifdef HOST_HAS_Psend_init

#include <stdlib.h>

#include "core/quirks.h"
#include "core/report.h"
#include "p2p/by_partition.h"
#include "p2p/inbound.h"
#include "p2p/network.h"
#include "p2p/outbound.h"
#include "p2p/route.h"
#include "pipeline/progress.h"
#include "staging/admit.h"
#include "staging/image.h"

/* More than this would use up the tags, so such a request stays with the host MPI. */
#define MOST_MESSAGES 4096

struct partitioned {
    struct p2p_request p2p; /* of the ordinary message, with the program's request */
    int peer, tag;          /* as the program gave them */
    struct view view;
    const struct view *data;      /* of this round: `view`, unless the round has been diverted */
    const struct view *diversion; /* for the next round, or NULL */
    struct image image;
    int count;
    size_t bytes_each;
    MPI_Request introduction; /* null unless it is still to come */
    struct {
        int32_t private_tag; /* 0 if the host MPI keeps the data */
        int32_t messages;    /* in each later round */
        int32_t failed;      /* The sender could not read all of this round's. */
    } says;
    bool is_ordinary;
    bool has_sent;                 /* A round has ended. */
    struct by_partition *messages; /* NULL until a round goes as several */
    /* For this round. Threads change them under the job lock. */
    struct mark user_work;
    int error;     /* met outside the program's calls on the request; already printed */
    int ready;     /* partitions */
    bool stored[]; /* for a receive, which partitions the program already has */
};

/* Partitions that the program has made ready, on their way into the image. */
struct partition_download {
    struct operation operation;
    struct partitioned *parts;
    int low, high;
    struct image image;
    int error;
};

static struct image_part count_transfer(struct partitioned *parts, int first, int count)
{
    size_t offset = (size_t)first * parts->bytes_each;
    size_t bytes = (size_t)count * parts->bytes_each;
    if (view_on_device(parts->data))
        report_transfer(&parts->p2p.request.origin, ROUTE_WHOLE, bytes);
    return (struct image_part){parts->data, offset, bytes, offset};
}

/* Threads may copy different partitions at once, each with a record of its own for the image. */
static struct image share_image(const struct partitioned *parts)
{
    struct image own = parts->image;
    image_recheck(&own);
    return own;
}

static int copy_partitions(struct partitioned *parts, int first, int count,
                           enum image_direction direction)
{
    struct image own = share_image(parts);
    return image_copy(&own, direction, count_transfer(parts, first, count));
}

static int start_in_host(struct partitioned *parts)
{
    if (parts->introduction != MPI_REQUEST_NULL)
        TRY(host.Start(&parts->introduction));
    return host.Start(&parts->p2p.request.handle);
}

/* The introduction leaves ahead of the last partition, so it has little left to do. */
static int finish_introduction(struct partitioned *parts)
{
    if (parts->introduction == MPI_REQUEST_NULL)
        return 0;
    TRY(progress_wait(&parts->introduction, MPI_STATUS_IGNORE));
    TRY(host.Request_free(&parts->introduction));
    parts->p2p.tag = parts->says.private_tag;
    parts->is_ordinary = parts->says.private_tag != 0;
    if (parts->is_ordinary)
        image_give(&parts->image);
    return 0;
}

static bool goes_by_partition(const struct partitioned *parts)
{
    return parts->is_ordinary && parts->says.messages > 1;
}

static int begin_by_partition(struct partitioned *parts)
{
    if (!parts->messages)
        TRY(by_partition_create(&parts->messages, &parts->p2p, parts->data, parts->says.messages));
    return by_partition_begin(parts->messages);
}

static int start_send(struct request *request)
{
    struct partitioned *parts = (struct partitioned *)request;
    request->driven = parts->is_ordinary;
    parts->ready = parts->error = 0;
    if (goes_by_partition(parts))
        return begin_by_partition(parts);
    return request->driven ? 0 : start_in_host(parts);
}

static int finish_send(struct request *request)
{
    struct partitioned *parts = (struct partitioned *)request;
    job_lock();
    request->error = error_first(request->error, parts->error);
    parts->has_sent = true;
    job_unlock();
    return finish_introduction(parts);
}

static void choose_destination(struct partitioned *parts)
{
    const struct view *data = parts->diversion ? parts->diversion : &parts->view;
    if (data != parts->data) {
        free(parts->messages);
        parts->messages = NULL;
    }
    parts->data = data;
    parts->p2p.part = parts->diversion;
    parts->diversion = NULL;
}

static int start_receive(struct request *request)
{
    struct partitioned *parts = (struct partitioned *)request;
    choose_destination(parts);
    request->driven = parts->is_ordinary;
    parts->error = 0;
    mark_drop(&parts->user_work);
    if (goes_by_partition(parts)) {
        TRY(begin_by_partition(parts));
        by_partition_receive(parts->messages);
        return 0;
    }
    TRY(p2p_request_mark_work(&parts->p2p, parts->data, &parts->user_work));
    if (request->driven)
        return inbound_start(&parts->p2p);
    for (int index = 0; index < parts->count; index++)
        parts->stored[index] = !image_exists(&parts->image);
    return start_in_host(parts);
}

static bool is_behind_user_work(struct request *request)
{
    struct partitioned *parts = (struct partitioned *)request;
    job_lock();
    error_keep(&request->origin, &parts->error, mark_poll(&parts->user_work));
    bool behind = !mark_passed(&parts->user_work);
    job_unlock();
    return behind;
}

/* A partition that the program has been given is its own to change, so it is not stored twice. */
static int store_the_rest(struct partitioned *parts)
{
    for (int first = 0, end = 0; first < parts->count; first = end + 1) {
        for (end = first; end < parts->count && !parts->stored[end]; end++)
            parts->stored[end] = true;
        if (end > first)
            TRY(copy_partitions(parts, first, end - first, IMAGE_UPLOAD));
    }
    return 0;
}

static int finish_receive(struct request *request)
{
    struct partitioned *parts = (struct partitioned *)request;
    bool is_introduced = parts->introduction != MPI_REQUEST_NULL;
    for (unsigned turns = 0; is_behind_user_work(request);)
        progress_turn(&turns);
    request->error = error_first(request->error, parts->error);
    int error = request->error ? 0 : store_the_rest(parts);
    TRY(error_first(error, finish_introduction(parts)));
    return is_introduced && parts->says.failed ? offer_sender_failed(parts->p2p.peer) : 0;
}

static void amend_status(struct request *request)
{
    const struct partitioned *parts = (const struct partitioned *)request;
    request->status.MPI_SOURCE = parts->peer;
    request->status.MPI_TAG = parts->tag;
}

static void destroy_receive(struct request *request)
{
    struct partitioned *parts = (struct partitioned *)request;
    if (parts->introduction != MPI_REQUEST_NULL)
        host.Request_free(&parts->introduction);
    mark_drop(&parts->user_work);
    image_give(&parts->image);
    view_close(&parts->view);
    p2p_request_clear(&parts->p2p);
    free(parts->messages);
    free(parts);
}

static void destroy_send(struct request *request)
{
    const struct partitioned *parts = (const struct partitioned *)request;
    job_lock();
    if (parts->says.private_tag)
        network_give_tags(parts->says.private_tag, parts->says.messages);
    job_unlock();
    destroy_receive(request);
}

static const struct request_kind send_kind = {.start = start_send,
                                              .finish = finish_send,
                                              .advance = engine_advance_request,
                                              .destroy = destroy_send};
static const struct request_kind receive_kind = {.start = start_receive,
                                                 .finish = finish_receive,
                                                 .is_held_up = is_behind_user_work,
                                                 .advance = engine_advance_request,
                                                 .amend_status = amend_status,
                                                 .destroy = destroy_receive};

static int host_init(const struct request_kind *kind, const struct p2p_args *args, int partitions,
                     MPI_Info info, MPI_Request *request)
{
    if (kind == &send_kind)
        return host.Psend_init(args->buffer, partitions, args->count, args->type, args->peer,
                               args->tag, args->comm, info, request);
    return host.Precv_init(args->buffer, partitions, args->count, args->type, args->peer, args->tag,
                           args->comm, info, request);
}

/* Both sides have an introduction if they are in one job that uses offers. */
static int prepare_introduction(struct partitioned *parts, const struct p2p_args *args)
{
    const struct request_kind *kind = parts->p2p.request.kind;
    struct communicator *communicator;
    struct peer *peer = NULL;
    TRY(communicator_get(args->comm, &communicator));
    job_lock();
    int error = communicator_peer(communicator, args->peer, &peer);
    parts->says.messages = quirks.partitions_arrive_early ? parts->count : 1;
    if (!error && peer && kind == &send_kind && view_on_device(&parts->view) &&
        parts->says.messages <= MOST_MESSAGES)
        error = network_take_tags(&parts->says.private_tag, parts->says.messages);
    job_unlock();
    if (error || !peer)
        return error;
    parts->p2p.peer = peer->rank;
    return host_init(kind,
                     P2P_ARGS(&parts->says, 3, MPI_INT32_T, args->peer, args->tag, args->comm), 1,
                     MPI_INFO_NULL, &parts->introduction);
}

static int prepare(struct partitioned *parts, struct p2p_args args, MPI_Info info,
                   MPI_Request *request)
{
    struct p2p_request *p2p = &parts->p2p;
    bool staged;
    TRY(view_open_as(&parts->view, "buf", args.buffer, p2p->count, p2p->type));
    TRY(admit(&p2p->request.origin, FAMILY_P2P, "buf", &parts->view, &staged));
    if (staged) {
        parts->bytes_each = parts->view.bytes / (size_t)parts->count;
        TRY(datatype_gapless(parts->view.type, &args.type));
        TRY(image_take(&parts->image, parts->view.memory.context, parts->view.bytes));
        args.buffer = image_at(&parts->image);
    }
    TRY(host_init(p2p->request.kind, &args, parts->count, info, request));
    int error = offers_in_use ? prepare_introduction(parts, &args) : 0;
    if (error || (error = request_track(&p2p->request, *request)))
        host.Request_free(request);
    return error;
}

static int init(const struct origin *origin, const struct request_kind *kind,
                const struct p2p_args *args, int partitions, MPI_Info info, MPI_Request *request)
{
    struct p2p_args whole = *args;
    if (partitions <= 0 || args->peer == MPI_PROC_NULL ||
        __builtin_mul_overflow(args->count, partitions, &whole.count) ||
        (!offers_in_use && view_would_be_host(args->buffer, whole.count, args->type)))
        return host_init(kind, args, partitions, info, request);

    struct partitioned *parts = calloc(1, sizeof *parts + (size_t)partitions * sizeof(bool));
    if (!parts)
        return error_raise(origin, fail_no_memory());
    whole.comm = offers_in_use ? job.world : job.self;
    int error = p2p_request_fill(&parts->p2p, origin, kind, &whole);
    parts->p2p.request.persistent = true;
    parts->p2p.marked_work = &parts->user_work;
    parts->data = &parts->view;
    parts->peer = args->peer;
    parts->tag = args->tag;
    parts->count = partitions;
    parts->introduction = MPI_REQUEST_NULL;
    if (error || (error = prepare(parts, *args, info, request)))
        kind->destroy(&parts->p2p.request);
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

/* NULL also for an inactive request or a range that is out of bounds, which are the host MPI's. */
static struct partitioned *find(MPI_Request handle, const struct request_kind *kind, int low,
                                int high)
{
    struct request *request = request_find(handle);
    struct partitioned *parts = (struct partitioned *)request;
    bool valid = request && request->kind == kind && request->active && low >= 0 && low <= high &&
                 high < parts->count;
    return valid ? parts : NULL;
}

static int host_ready(int low, int high, MPI_Request request)
{
    return low == high ? host.Pready(low, request) : host.Pready_range(low, high, request);
}

/* Returns whether these were the round's last. Hold the job lock. */
static bool count_ready(struct partitioned *parts, int low, int high)
{
    parts->ready += high - low + 1;
    return parts->ready == parts->count;
}

/* Another thread may end the round as soon as the host MPI has the last partition. */
static int hand_to_host(struct partitioned *parts, int low, int high)
{
    job_lock();
    bool introduces = count_ready(parts, low, high) && parts->introduction != MPI_REQUEST_NULL;
    if (introduces)
        parts->says.failed = parts->error != 0;
    job_unlock();
    if (introduces)
        TRY(host.Pready(0, parts->introduction));
    return host_ready(low, high, parts->p2p.request.handle);
}

/* Partitions that could not be read still go, so that the round ends. An error that will end the
 * job does so before the receiver can get them. */
static bool advance_download(struct operation *operation, bool draining)
{
    (void)draining;
    struct partition_download *download = (struct partition_download *)operation;
    error_keep(&operation->origin, &download->error, image_advance(&download->image));
    if (!image_is_idle(&download->image) || !progress_may_call_host())
        return false;
    if (download->error && error_is_fatal_on(operation->origin.comm))
        error_deliver(&operation->origin, download->error);
    download->parts->error = error_first(download->parts->error, download->error);
    (void)hand_to_host(download->parts, download->low, download->high);
    return true;
}

static void destroy_download(struct operation *operation)
{
    free(operation);
}

/* Takes over the mark. */
static int download_later(struct partitioned *parts, int low, int high, struct mark *user_work)
{
    static const struct operation_kind kind = {.advance = advance_download,
                                               .destroy = destroy_download};
    struct partition_download *download = malloc(sizeof *download);
    if (!download) {
        mark_drop(user_work);
        return fail_no_memory();
    }
    *download = (struct partition_download){{.kind = &kind, .origin = parts->p2p.request.origin},
                                            parts,
                                            low,
                                            high,
                                            share_image(parts),
                                            0};
    image_defer(&download->image, IMAGE_DOWNLOAD, count_transfer(parts, low, high - low + 1),
                user_work);
    job_lock();
    engine_add(&download->operation, NULL);
    if (!job.multiple || !engine_set_background(&download->operation, BACKGROUND_WITH_HOST))
        engine_set_depended_on(&download->operation, true);
    job_unlock();
    engine_cover_blocked_threads();
    return 0;
}

/* As with a whole message, a small download that nothing holds up is seen through here. So is any
 * on a host that would end the round without it. */
static int ready_in_host(struct partitioned *parts, int low, int high)
{
    int count = high - low + 1;
    bool is_small = (size_t)count * parts->bytes_each <= LARGEST_WHOLE;
    struct mark user_work;
    if (!image_exists(&parts->image)) {
        TRY(view_await_user_work(&parts->view));
        return hand_to_host(parts, low, high);
    }
    TRY(p2p_request_mark_work(&parts->p2p, parts->data, &user_work));
    if (parts->has_sent && quirks.restarted_partitions_complete_early) {
        TRY(mark_wait(&user_work));
    } else {
        TRY(is_small ? mark_poll_briefly(&user_work) : 0);
        if (!is_small || !mark_passed(&user_work))
            return download_later(parts, low, high, &user_work);
    }
    TRY(copy_partitions(parts, low, count, IMAGE_DOWNLOAD));
    return hand_to_host(parts, low, high);
}

/* The work that one thread marks need not cover another's. */
static int ready_in_message(struct partitioned *parts, int low, int high)
{
    struct mark user_work = {0};
    if (job.threaded || parts->ready + high - low + 1 == parts->count)
        TRY(p2p_request_mark_work(&parts->p2p, parts->data, &user_work));
    job_lock();
    mark_join(&parts->user_work, &user_work);
    bool is_last = count_ready(parts, low, high);
    job_unlock();
    int error = is_last ? outbound_start(&parts->p2p) : 0;
    if (error)
        request_complete(&parts->p2p.request, abs(error));
    return error;
}

int p2p_pready_range(int low, int high, MPI_Request request)
{
    struct partitioned *parts = find(request, &send_kind, low, high);
    if (!parts)
        return host_ready(low, high, request);
    const struct origin origin = parts->p2p.request.origin;
    if (parts->messages)
        return error_raise(&origin, by_partition_ready(parts->messages, low, high));
    return error_raise(&origin, parts->p2p.request.driven ? ready_in_message(parts, low, high)
                                                          : ready_in_host(parts, low, high));
}

int p2p_pready(int partition, MPI_Request request)
{
    return p2p_pready_range(partition, partition, request);
}

int p2p_pready_list(int length, const int *partitions, MPI_Request request)
{
    if (length <= 0 || !partitions || !request_find(request))
        return host.Pready_list(length, (int *)partitions, request);
    for (int index = 0; index < length; index++)
        TRY(p2p_pready(partitions[index], request));
    return MPI_SUCCESS;
}

int p2p_parrived(MPI_Request request, int partition, int *flag)
{
    progress_poll();
    struct partitioned *parts = flag ? find(request, &receive_kind, partition, partition) : NULL;
    if (parts && parts->p2p.request.driven) {
        size_t bytes = parts->view.bytes / (size_t)parts->count;
        *flag = parts->messages
                    ? by_partition_has(parts->messages, (size_t)partition * bytes, bytes)
                    : parts->p2p.request.done;
        return MPI_SUCCESS;
    }
    TRY(host.Parrived(request, partition, flag));
    if (!parts || !*flag)
        return MPI_SUCCESS;
    if (is_behind_user_work(&parts->p2p.request)) {
        *flag = 0;
        return MPI_SUCCESS;
    }
    job_lock();
    int error = parts->stored[partition] ? 0 : copy_partitions(parts, partition, 1, IMAGE_UPLOAD);
    parts->stored[partition] = true;
    job_unlock();
    return error_raise(&parts->p2p.request.origin, error);
}

bool p2p_is_partitioned_send(const struct request *request)
{
    return request->kind == &send_kind;
}

bool p2p_is_staged_partitioned_receive(const struct request *request, struct p2p_args *args)
{
    const struct partitioned *parts = (const struct partitioned *)request;
    if (request->kind != &receive_kind || !parts->bytes_each)
        return false;
    *args = p2p_request_args(&parts->p2p);
    return true;
}

void p2p_divert_partitions(struct request *request, const struct view *into)
{
    ((struct partitioned *)request)->diversion = into;
}

#else

bool p2p_is_partitioned_send(const struct request *request)
{
    (void)request;
    return false;
}

bool p2p_is_staged_partitioned_receive(const struct request *request, struct p2p_args *args)
{
    (void)request, (void)args;
    return false;
}

void p2p_divert_partitions(struct request *request, const struct view *into)
{
    (void)request, (void)into;
}

#endif

#include "device/nccl.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>

#include "core/error.h"
#include "core/job.h"
#include "core/loaded.h"

enum {
    IN_PROGRESS = 7,
    OLDEST_VERSION = 21400 /* the first whose communicators need not block */
};

/* As that version has it. Later ones give their further fields defaults. */
struct nccl_config {
    size_t size;
    unsigned magic, version;
    int blocking, unset;
};

/* The last two parameters of a transfer are the communicator and the stream. */
static struct {
    int (*GetVersion)(int *);
    const char *(*GetErrorString)(int);
    int (*GetUniqueId)(struct nccl_id *);
    int (*CommInitRankConfig)(void **, int, struct nccl_id, int, struct nccl_config *);
    int (*CommGetAsyncError)(void *, int *);
    int (*CommAbort)(void *);
    int (*GroupStart)(void);
    int (*GroupEnd)(void);
    int (*Send)(const void *, size_t, enum nccl_type, int, void *, void *);
    int (*Recv)(void *, size_t, enum nccl_type, int, void *, void *);
    int (*Broadcast)(const void *, void *, size_t, enum nccl_type, int, void *, void *);
    int (*AllGather)(const void *, void *, size_t, enum nccl_type, void *, void *);
    int (*Reduce)(const void *, void *, size_t, enum nccl_type, enum nccl_op, int, void *, void *);
    int (*AllReduce)(const void *, void *, size_t, enum nccl_type, enum nccl_op, void *, void *);
    int (*ReduceScatter)(const void *, void *, size_t, enum nccl_type, enum nccl_op, void *,
                         void *);
} nccl;

static bool is_loaded;

#define FIND(name) (*(void **)&nccl.name = dlsym(library, "nccl" #name))

static bool find_functions(void *library)
{
    return FIND(GetVersion) && FIND(GetErrorString) && FIND(GetUniqueId) &&
           FIND(CommInitRankConfig) && FIND(CommGetAsyncError) && FIND(CommAbort) &&
           FIND(GroupStart) && FIND(GroupEnd) && FIND(Send) && FIND(Recv) && FIND(Broadcast) &&
           FIND(AllGather) && FIND(Reduce) && FIND(AllReduce) && FIND(ReduceScatter);
}

/* A wheel's copy may have another name, or lie within a larger library. */
static void load(void)
{
    const char *path = loaded_definer("ncclGetUniqueId");
    void *library = dlopen(!path ? "libnccl.so.2" : *path ? path : NULL, RTLD_NOW | RTLD_LOCAL);
    int version = 0;
    is_loaded = library && find_functions(library) && nccl.GetVersion(&version) == 0 &&
                version >= OLDEST_VERSION;
    if (!is_loaded && job.node_rank == 0)
        error_warn("GPUMPI_NCCL=on has no effect: %s; put libnccl.so.2 of version 2.14 or later on "
                   "LD_LIBRARY_PATH",
                   library ? "this NCCL is too old" : dlerror());
}

bool nccl_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return is_loaded;
}

bool nccl_can_use(const struct context *context)
{
    return context->life_sign.base == NULL;
}

/* NCCL takes ranks with different values of NCCL_HOSTID to be on different machines. */
uint64_t nccl_gpu_digest(const struct context *context)
{
    const uint64_t prime = 0x100000001b3;
    uint64_t digest = 0;
    for (size_t index = 0; index < sizeof context->gpu.bytes; index++)
        digest = (digest ^ context->gpu.bytes[index]) * prime;
    for (const char *at = getenv("NCCL_HOSTID"); at && *at; at++)
        digest = (digest ^ (unsigned char)*at) * prime;
    return digest;
}

static int check(int result)
{
    if (result == 0 || result == IN_PROGRESS)
        return 0;
    return fail(MPI_ERR_OTHER,
                "comm: NCCL reports \"%s\"; set NCCL_DEBUG=WARN to see why, or GPUMPI_NCCL=off",
                nccl.GetErrorString(result));
}

int nccl_make_id(struct context *context, struct nccl_id *id)
{
    struct context_visit visit;
    TRY(context_enter(context, &visit));
    int result = nccl.GetUniqueId(id);
    context_leave(&visit);
    return check(result);
}

int nccl_open(struct nccl_comm *comm, struct context *context, const struct nccl_id *id, int rank,
              int size)
{
    struct nccl_config config = {sizeof config, 0xcafebeef, OLDEST_VERSION, false, INT_MIN};
    struct context_visit visit;
    *comm = (struct nccl_comm){.context = context, .size = size};
    TRY(context_enter(context, &visit));
    int result = nccl.CommInitRankConfig(&comm->handle, size, *id, rank, &config);
    context_leave(&visit);
    return check(result);
}

static int queue_pair(const struct nccl_comm *comm, const struct nccl_call *call, int peer,
                      void *stream)
{
    size_t offset = peer * call->count;
    bool is_root = call->rank == call->root;
    bool sends = call->function == NCCL_GATHER ? peer == call->root
                                               : call->function == NCCL_ALLTOALL || is_root;
    bool receives = call->function == NCCL_SCATTER ? peer == call->root
                                                   : call->function == NCCL_ALLTOALL || is_root;
    if (peer == call->rank && (!call->send || !call->recv))
        return 0;
    if (sends)
        TRY(check(nccl.Send(call->send + (call->function == NCCL_GATHER ? 0 : offset), call->count,
                            NCCL_UINT8, peer, comm->handle, stream)));
    if (receives)
        TRY(check(nccl.Recv(call->recv + (call->function == NCCL_SCATTER ? 0 : offset), call->count,
                            NCCL_UINT8, peer, comm->handle, stream)));
    return 0;
}

static int queue_pairs(const struct nccl_comm *comm, const struct nccl_call *call, void *stream)
{
    int error = 0;
    TRY(check(nccl.GroupStart()));
    for (int peer = 0; peer < comm->size && !error; peer++)
        error = queue_pair(comm, call, peer, stream);
    int ended = nccl.GroupEnd();
    return error ? error : check(ended);
}

static int queue(const struct nccl_comm *comm, const struct nccl_call *call, void *stream)
{
    const void *send = call->send ? call->send : call->recv;
    void *recv = call->recv ? call->recv : (void *)call->send, *handle = comm->handle;
    switch (call->function) {
    case NCCL_BROADCAST:
        return check(
            nccl.Broadcast(send, recv, call->count, call->type, call->root, handle, stream));
    case NCCL_ALLGATHER:
        return check(nccl.AllGather(send, recv, call->count, call->type, handle, stream));
    case NCCL_REDUCE:
        return check(nccl.Reduce(send, call->recv, call->count, call->type, call->op, call->root,
                                 handle, stream));
    case NCCL_ALLREDUCE:
        return check(nccl.AllReduce(send, recv, call->count, call->type, call->op, handle, stream));
    case NCCL_REDUCE_SCATTER:
        return check(
            nccl.ReduceScatter(send, recv, call->count, call->type, call->op, handle, stream));
    default:
        return queue_pairs(comm, call, stream);
    }
}

int nccl_queue(const struct nccl_comm *comm, const struct nccl_call *call, struct stream *stream)
{
    struct context_visit visit;
    TRY(context_enter(comm->context, &visit));
    int error = queue(comm, call, stream->handle);
    context_leave(&visit);
    return error;
}

int nccl_poll(const struct nccl_comm *comm, bool *ended)
{
    int state = 0;
    TRY(check(nccl.CommGetAsyncError(comm->handle, &state)));
    *ended = state != IN_PROGRESS;
    return check(state);
}

/* ncclCommDestroy can wait for the other ranks, which MPI_Comm_free must not. */
void nccl_close(struct nccl_comm *comm)
{
    struct context_visit visit;
    if (comm->handle && context_is_alive(comm->context) &&
        context_enter(comm->context, &visit) == 0) {
        nccl.CommAbort(comm->handle);
        context_leave(&visit);
    }
    *comm = (struct nccl_comm){0};
}

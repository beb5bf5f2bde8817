/* Stands in for libnccl.so.2 on the simulated driver. Every collective is a set of messages, each a
 * file in the run's folder, and makes progress only in ncclCommGetAsyncError. Like NCCL, it waits
 * for ever for a rank that has failed.
 *
 * MOCK_NCCL_FAIL makes one thing fail in this process: `version`, `id`, `init`, or the second
 * `call`.
 */
#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

enum {
    SYSTEM_ERROR = 2,
    INVALID_ARGUMENT = 4,
    IN_PROGRESS = 7,
    MOST_RANKS = 8,
    UINT8 = 1,
    INT32 = 2,
    UINT32 = 3,
    SUM = 0,
    MAX = 2,
    COPY = -1
};

struct id {
    char name[128];
};

struct config {
    size_t size;
    unsigned magic, version;
    int blocking;
};

struct receive {
    char *to;
    size_t bytes;
    int from, op;
};

struct comm {
    struct id id;
    int rank, size, calls, error;
    int sent[MOST_RANKS], received[MOST_RANKS];
    struct receive pending[MOST_RANKS];
    int pending_count;
    cudaStream_t stream;
};

int mock_nccl_open_communicators;

static bool fails(const char *what)
{
    const char *chosen = getenv("MOCK_NCCL_FAIL");
    return chosen && strcmp(chosen, what) == 0;
}

static void copy(struct comm *comm, void *to, const void *from, size_t bytes)
{
    if (bytes && (cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, comm->stream) ||
                  cudaStreamSynchronize(comm->stream)))
        abort();
}

static char *path_of(const struct comm *comm, int from, int to, int number)
{
    char *path;
    if (asprintf(&path, "%s.%d.%d.%d", comm->id.name, from, to, number) < 0)
        abort();
    return path;
}

static void post(struct comm *comm, const void *data, size_t bytes, int to)
{
    char *draft = path_of(comm, comm->rank, to, -1), *copied = malloc(bytes + 1);
    char *path = path_of(comm, comm->rank, to, comm->sent[to]++);
    FILE *file = fopen(draft, "w");
    copy(comm, copied, data, bytes);
    if (!file || fwrite(copied, 1, bytes, file) != bytes || fclose(file) || rename(draft, path))
        abort();
    free(draft);
    free(path);
    free(copied);
}

static void expect(struct comm *comm, void *to, size_t bytes, int from, int op)
{
    comm->pending[comm->pending_count++] = (struct receive){to, bytes, from, op};
}

static bool take(struct comm *comm, struct receive receive)
{
    char *path = path_of(comm, receive.from, comm->rank, comm->received[receive.from]);
    FILE *file = fopen(path, "r");
    int *new = file ? calloc(2, receive.bytes + sizeof *new) : NULL;
    if (new) {
        int *old = new + receive.bytes / sizeof *new + 1;
        if (fread(new, 1, receive.bytes + 1, file) != receive.bytes || unlink(path))
            abort();
        copy(comm, old, receive.to, receive.op == COPY ? 0 : receive.bytes);
        for (size_t i = 0; receive.op != COPY && i < receive.bytes / sizeof *new; i++)
            new[i] = receive.op == SUM ? (int)((unsigned)new[i] + old[i])
                     : new[i] > old[i] ? new[i]
                                       : old[i];
        copy(comm, receive.to, new, receive.bytes);
        comm->received[receive.from]++;
    }
    if (file)
        fclose(file);
    free(new);
    free(path);
    return file != NULL;
}

int ncclGetVersion(int *version)
{
    *version = fails("version") ? 21300 : 22800;
    return 0;
}

const char *ncclGetErrorString(int result)
{
    return result == SYSTEM_ERROR ? "a mock failure" : "a call that the mock does not take";
}

int ncclGetUniqueId(struct id *id)
{
    static int made;
    snprintf(id->name, sizeof id->name, "nccl-%d-%d", getpid(), made++);
    return fails("id") ? SYSTEM_ERROR : 0;
}

int ncclCommInitRankConfig(struct comm **made, int size, struct id id, int rank,
                           struct config *config)
{
    if (config->magic != 0xcafebeef || config->blocking || size > MOST_RANKS)
        return INVALID_ARGUMENT;
    if (fails("init"))
        return SYSTEM_ERROR;
    struct comm *comm = *made = calloc(1, sizeof *comm);
    *comm = (struct comm){.id = id, .rank = rank, .size = size};
    mock_nccl_open_communicators++;
    for (int peer = 0; peer < size; peer++) {
        post(comm, NULL, 0, peer);
        expect(comm, NULL, 0, peer, COPY);
    }
    return IN_PROGRESS;
}

int ncclCommGetAsyncError(struct comm *comm, int *state)
{
    while (comm->pending_count && take(comm, comm->pending[0]))
        memmove(comm->pending, comm->pending + 1, --comm->pending_count * sizeof *comm->pending);
    *state = comm->error ? comm->error : comm->pending_count ? IN_PROGRESS : 0;
    return 0;
}

int ncclCommAbort(struct comm *comm)
{
    mock_nccl_open_communicators--;
    free(comm);
    return 0;
}

int ncclGroupStart(void)
{
    return 0;
}

int ncclGroupEnd(void)
{
    return IN_PROGRESS;
}

int ncclSend(const void *data, size_t count, int type, int peer, struct comm *comm,
             cudaStream_t stream)
{
    comm->stream = stream;
    post(comm, data, count, peer);
    return type == UINT8 ? 0 : INVALID_ARGUMENT;
}

int ncclRecv(void *data, size_t count, int type, int peer, struct comm *comm, cudaStream_t stream)
{
    comm->stream = stream;
    expect(comm, data, count, peer, COPY);
    return type == UINT8 ? 0 : INVALID_ARGUMENT;
}

int ncclBroadcast(const void *send, void *recv, size_t count, int type, int root, struct comm *comm,
                  cudaStream_t stream)
{
    for (int peer = 0; comm->rank == root && peer < comm->size; peer++)
        ncclSend(send, count, type, peer, comm, stream);
    return ncclRecv(recv, count, type, root, comm, stream);
}

int ncclAllGather(const void *send, char *recv, size_t count, int type, struct comm *comm,
                  cudaStream_t stream)
{
    for (int peer = 0; peer < comm->size; peer++)
        if (ncclSend(send, count, type, peer, comm, stream) ||
            ncclRecv(recv + peer * count, count, type, peer, comm, stream))
            return INVALID_ARGUMENT;
    return IN_PROGRESS;
}

/* The input for each rank is `pitch` ints after the last. A negative root is every rank. */
static int reduce(const int *send, size_t pitch, void *recv, size_t count, int type, int op,
                  int root, struct comm *comm, cudaStream_t stream)
{
    if (op == SUM ? type != INT32 && type != UINT32 : op != MAX || type != INT32)
        return INVALID_ARGUMENT;
    comm->stream = stream;
    if (++comm->calls == 2 && fails("call"))
        comm->error = SYSTEM_ERROR;
    for (int peer = 0; peer < comm->size && !comm->error; peer++) {
        if (root < 0 || peer == root)
            post(comm, send + peer * pitch, count * sizeof *send, peer);
        if (root < 0 || comm->rank == root)
            expect(comm, recv, count * sizeof *send, peer, peer ? op : COPY);
    }
    return IN_PROGRESS;
}

int ncclReduce(const void *send, void *recv, size_t count, int type, int op, int root,
               struct comm *comm, cudaStream_t stream)
{
    return reduce(send, 0, recv, count, type, op, root, comm, stream);
}

int ncclAllReduce(const void *send, void *recv, size_t count, int type, int op, struct comm *comm,
                  cudaStream_t stream)
{
    return reduce(send, 0, recv, count, type, op, -1, comm, stream);
}

int ncclReduceScatter(const void *send, void *recv, size_t count, int type, int op,
                      struct comm *comm, cudaStream_t stream)
{
    return reduce(send, count, recv, count, type, op, -1, comm, stream);
}

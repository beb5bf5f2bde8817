/* NVIDIA's NCCL, loaded at run time. Its few types are declared here, so a build needs no nccl.h.
 * No function waits for another rank: work that is under way is polled with nccl_poll.
 */
#ifndef GPUMPI_DEVICE_NCCL_H
#define GPUMPI_DEVICE_NCCL_H

#include "device/stream.h"

/* NCCL's own numbers. */
enum nccl_type {
    NCCL_INT8,
    NCCL_UINT8,
    NCCL_INT32,
    NCCL_UINT32,
    NCCL_INT64,
    NCCL_UINT64,
    NCCL_FLOAT16,
    NCCL_FLOAT32,
    NCCL_FLOAT64,
    NCCL_BFLOAT16
};

enum nccl_op {
    NCCL_SUM,
    NCCL_PROD,
    NCCL_MAX,
    NCCL_MIN
};

struct nccl_id {
    char bytes[128];
};

/* One rank's end of an NCCL communicator. A zeroed one is closed. */
struct nccl_comm {
    void *handle;
    struct context *context;
    int size;
};

enum nccl_function {
    NCCL_BROADCAST,
    NCCL_ALLGATHER,
    NCCL_REDUCE,
    NCCL_ALLREDUCE,
    NCCL_REDUCE_SCATTER,
    /* These move bytes. A root's own block stays where it is if it gives no buffer for it. */
    NCCL_GATHER,
    NCCL_SCATTER,
    NCCL_ALLTOALL
};

struct nccl_call {
    enum nccl_function function;
    const char *send;
    char *recv;
    size_t count; /* in one block */
    enum nccl_type type;
    enum nccl_op op;
    int rank, root;
};

/* Uses the copy that the program has loaded, or else libnccl.so.2. False, with one warning for each
 * node, if there is none of version 2.14 or later. Thread-safe. */
bool nccl_load(void);

/* NCCL works only in a GPU's primary context. */
bool nccl_can_use(const struct context *context);

/* NCCL refuses ranks for which this is the same. */
uint64_t nccl_gpu_digest(const struct context *context);

int nccl_make_id(struct context *context, struct nccl_id *id);

/* Each begins its work. Once nccl_poll says that nccl_queue has ended, the call is on the stream.
 */
int nccl_open(struct nccl_comm *comm, struct context *context, const struct nccl_id *id, int rank,
              int size);
int nccl_queue(const struct nccl_comm *comm, const struct nccl_call *call, struct stream *stream);

/* Also returns an error that NCCL has met since, on the GPU or the network. */
int nccl_poll(const struct nccl_comm *comm, bool *ended);

/* Ends whatever is under way. */
void nccl_close(struct nccl_comm *comm);

#endif

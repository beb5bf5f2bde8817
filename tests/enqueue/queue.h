/* A CUDA stream, its MPIX_Stream and its communicator, for the tests of enqueued calls. */
#ifndef GPUMPI_TESTS_ENQUEUE_QUEUE_H
#define GPUMPI_TESTS_ENQUEUE_QUEUE_H

#include <dlfcn.h>
#include <mpi-ext.h>

#include "../support/harness.h"

#if MPI_VERSION >= 4 || (defined(OMPI_MAJOR_VERSION) && OMPI_MAJOR_VERSION >= 5)
#define PERSISTENT(name) MPI_##name##_init
#else
#define PERSISTENT(name) MPIX_##name##_init
#endif

struct queue {
    cudaStream_t cuda;
    MPIX_Stream stream;
    MPI_Comm comm;
};

static inline int stream_from(cudaStream_t cuda, MPIX_Stream *stream)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "type", "cudaStream_t");
    MPIX_Info_set_hex(info, "value", &cuda, sizeof(cudaStream_t));
    int code = MPIX_Stream_create(info, stream);
    MPI_Info_free(&info);
    return code;
}

static inline struct queue queue_on(cudaStream_t cuda)
{
    struct queue queue = {.cuda = cuda};
    EXPECT_EQ(stream_from(cuda, &queue.stream), MPI_SUCCESS);
    MPIX_Stream_comm_create(MPI_COMM_WORLD, queue.stream, &queue.comm);
    return queue;
}

static inline struct queue queue_new(void)
{
    cudaStream_t cuda;
    CUDA_OK(cudaStreamCreateWithFlags(&cuda, cudaStreamNonBlocking));
    return queue_on(cuda);
}

static inline void queue_finish(const struct queue *queue)
{
    CUDA_OK(cudaStreamSynchronize(queue->cuda));
}

static inline void queue_free(struct queue *queue)
{
    if (queue->cuda)
        CUDA_OK(cudaStreamDestroy(queue->cuda));
    MPI_Comm_free(&queue->comm);
    EXPECT_EQ(MPIX_Stream_free(&queue->stream), MPI_SUCCESS);
    EXPECT(queue->stream == MPIX_STREAM_NULL);
}

/* Stands in for the program's kernels. */
static inline void queue_copy(const struct queue *queue, void *to, const void *from, size_t bytes)
{
    CUDA_OK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, queue->cuda));
}

static inline void begin_capture(const struct queue *queue)
{
    CUDA_OK(cudaStreamBeginCapture(queue->cuda, cudaStreamCaptureModeGlobal));
}

static inline cudaGraphExec_t end_capture(const struct queue *queue)
{
    cudaGraph_t graph;
    cudaGraphExec_t launchable;
    CUDA_OK(cudaStreamEndCapture(queue->cuda, &graph));
    CUDA_OK(cudaGraphInstantiate(&launchable, graph, 0));
    CUDA_OK(cudaGraphDestroy(graph));
    return launchable;
}

/* How often a function of the simulated driver has been called; 0 on a GPU. */
static inline long long simulated_calls(const char *name)
{
    long long (*count)(const char *) = dlsym(RTLD_DEFAULT, "gpumpi_sim_call_count");
    return count ? count(name) : 0;
}

static inline int rank_after(int distance)
{
    return ((test_rank + distance) % test_ranks + test_ranks) % test_ranks;
}

#endif

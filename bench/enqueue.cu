/* Steps of a kernel and an exchange between two ranks, driven by the CPU or ordered on a stream.
 * With mixed kinds rank 1 has host memory and never uses the GPU, so no step meets a process
 * switch.
 */
#include <cstdint>
#include <cstring>
#include <cuda.h>
#include <err.h>
#include <mpi-ext.h>
#include <vector>

extern "C" {
#include "support/bench.h"
}

namespace
{

constexpr int STEPS = 100;
constexpr size_t PAGE = 4096;

enum class way {
    synchronised,
    enqueued,
    graph,
    floor
};

/* A message's first word counts the steps, which needs every message before it. */
__global__ void count_step(const unsigned *in, unsigned *out)
{
    *out = *in + 1;
}

void require(CUresult result)
{
    cuda_require(static_cast<cudaError_t>(result), "a stream's operation on a word");
}

struct exchange {
    int rank;
    bool on_gpu;
    buffer out, in;
    cudaStream_t cuda = nullptr;
    MPIX_Stream stream = MPIX_STREAM_NULL;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    cudaGraphExec_t graph = nullptr;
    /* For the floor: pinned shared memory with a word and two slots for each rank. */
    char *mailbox = nullptr;
    unsigned steps = 0;

    void compute() const
    {
        auto *from = reinterpret_cast<unsigned *>(in.data),
             *to = reinterpret_cast<unsigned *>(out.data);
        if (on_gpu)
            count_step<<<1, 1, 0, cuda>>>(from, to);
        else
            *to = *from + 1;
    }

    void step_synchronised()
    {
        compute();
        if (on_gpu)
            CUDA(cudaStreamSynchronize(cuda));
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, statuses);
    }

    void step_enqueued()
    {
        compute();
        MPIX_Startall_enqueue(2, requests, stream);
        MPIX_Waitall_enqueue(2, requests, statuses);
    }

    unsigned *word(int owner) const
    {
        return reinterpret_cast<unsigned *>(mailbox + 128 * owner);
    }

    char *slot(int owner) const
    {
        return mailbox + PAGE + (2 * owner + steps % 2) * out.bytes;
    }

    /* No MPI at all. A host rank passes only the count, so this is a bound rather than a rival. */
    void step_floor()
    {
        size_t half = in.bytes / 2;
        steps++;
        compute();
        if (!on_gpu) {
            memcpy(slot(rank), out.data, steps <= 2 ? out.bytes : sizeof steps);
            __atomic_store_n(word(rank), steps, __ATOMIC_RELEASE);
            while (__atomic_load_n(word(!rank), __ATOMIC_ACQUIRE) < steps)
                continue;
            memcpy(in.data, slot(!rank), steps <= 2 ? in.bytes : sizeof steps);
            return;
        }
        CUDA(cudaMemcpyAsync(slot(rank), out.data, out.bytes, cudaMemcpyDefault, cuda));
        require(cuStreamWriteValue32(cuda, CUdeviceptr(word(rank)), steps, 0));
        require(
            cuStreamWaitValue32(cuda, CUdeviceptr(word(!rank)), steps, CU_STREAM_WAIT_VALUE_GEQ));
        CUDA(cudaMemcpy2DAsync(in.data, half, slot(!rank), half, half, 2, cudaMemcpyDefault, cuda));
    }
};

template <void (exchange::*step)()> void take_steps(void *state)
{
    auto *pair = static_cast<exchange *>(state);
    for (int index = 0; index < STEPS; index++)
        (pair->*step)();
    if (pair->on_gpu)
        CUDA(cudaStreamSynchronize(pair->cuda));
}

void replay(void *state)
{
    auto *pair = static_cast<exchange *>(state);
    CUDA(cudaGraphLaunch(pair->graph, pair->cuda));
    CUDA(cudaStreamSynchronize(pair->cuda));
}

long time_floor(point *point, exchange &pair)
{
    MPI_Win window;
    MPI_Aint bytes = MPI_Aint(2 * PAGE + 4 * point->bytes);
    int unit;
    char *base;
    MPI_Win_allocate_shared(pair.rank ? 0 : bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base,
                            &window);
    MPI_Win_shared_query(window, 0, &bytes, &unit, &base);
    pair.mailbox = base + (PAGE - uintptr_t(base) % PAGE) % PAGE;
    *pair.word(pair.rank) = 0;
    if (pair.on_gpu)
        CUDA(cudaHostRegister(pair.mailbox, PAGE + 4 * point->bytes, cudaHostRegisterMapped));
    long batches = bench_time(point, take_steps<&exchange::step_floor>, &pair, STEPS);
    if (pair.on_gpu)
        CUDA(cudaHostUnregister(pair.mailbox));
    MPI_Win_free(&window);
    return batches;
}

long time_graph(point *point, exchange &pair)
{
    cudaGraph_t graph;
    CUDA(cudaStreamBeginCapture(pair.cuda, cudaStreamCaptureModeGlobal));
    for (int index = 0; index < STEPS; index++)
        pair.step_enqueued();
    CUDA(cudaStreamEndCapture(pair.cuda, &graph));
    CUDA(cudaGraphInstantiate(&pair.graph, graph, 0));
    long batches = bench_time(point, replay, &pair, STEPS);
    CUDA(cudaGraphExecDestroy(pair.graph));
    CUDA(cudaGraphDestroy(graph));
    return batches;
}

long time_on_stream(point *point, exchange &pair, way how)
{
    MPI_Info info;
    if (!MPIX_Startall_enqueue)
        errx(2, "this measure needs gpumpi; start it with gpumpi-run");
    MPI_Info_create(&info);
    MPI_Info_set(info, "type", "cudaStream_t");
    MPIX_Info_set_hex(info, "value", &pair.cuda, sizeof pair.cuda);
    MPIX_Stream_create(info, &pair.stream);
    MPI_Info_free(&info);
    long batches = how == way::graph
                       ? time_graph(point, pair)
                       : bench_time(point, take_steps<&exchange::step_enqueued>, &pair, STEPS);
    MPIX_Stream_free(&pair.stream);
    return batches;
}

/* Word i of what a rank sends, after the count. */
unsigned word_of(int rank, size_t index)
{
    return unsigned(2 * index + rank);
}

bool run(point *point)
{
    if (point->ranks != 2)
        errx(2, "the steps on a stream take exactly 2 ranks");
    way how = *static_cast<const way *>(point->variant);
    exchange pair{point->rank, point->kind != KIND_HOST, buffer_get(point->kind, point->bytes),
                  buffer_get(point->kind, point->bytes)};
    std::vector<unsigned> words((point->bytes + 3) / sizeof(unsigned));
    for (size_t index = 0; index < words.size(); index++)
        words[index] = word_of(pair.rank, index);
    buffer_write(pair.out, words.data());
    CUDA(cudaStreamCreateWithFlags(&pair.cuda, cudaStreamNonBlocking));
    int bytes = int(point->bytes), peer = !pair.rank;
    MPI_Recv_init(pair.in.data, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &pair.requests[0]);
    MPI_Send_init(pair.out.data, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &pair.requests[1]);

    long batches;
    if (how == way::floor)
        batches = time_floor(point, pair);
    else if (how == way::synchronised || !pair.on_gpu)
        batches = bench_time(point, take_steps<&exchange::step_synchronised>, &pair, STEPS);
    else
        batches = time_on_stream(point, pair, how);

    for (MPI_Request &request : pair.requests)
        MPI_Request_free(&request);
    CUDA(cudaStreamDestroy(pair.cuda));
    buffer_read(pair.in, words.data());
    bool right = words[0] == unsigned(batches * STEPS);
    for (size_t index = 1; index < point->bytes / sizeof(unsigned); index++)
        right = right && words[index] == word_of(peer, index);
    return right;
}

void add(const char *name, const char *summary, way how)
{
    measure step{};
    step.name = name;
    step.summary = summary;
    step.ranks = 2;
    step.smallest = 64;
    step.largest = 16 * MIB;
    step.kinds = 1U << KIND_DEVICE | 1U << KIND_MIXED;
    step.run = run;
    step.variant = &how;
    bench_add(step, sizeof how);
}

} // namespace

int main(int argc, char **argv)
{
    add("step-synchronised", "A kernel, a wait for it, and a persistent exchange",
        way::synchronised);
    add("step-enqueued", "A kernel and a persistent exchange, enqueued on a stream", way::enqueued);
    add("step-graph", "The same, replayed from a graph of 100 steps", way::graph);
    add("step-floor", "The same by copies and words in shared memory, with no MPI", way::floor);
    bench_thread_level = MPI_THREAD_MULTIPLE;
    return bench_main(argc, argv, nullptr, 0);
}

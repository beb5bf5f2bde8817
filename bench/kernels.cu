#include "kernels.h"

extern "C" {
#include "support/buffer.h"
}

static const int THREADS = 256;

static __global__ void relax(const double *in, double *out, int count, double *scalar)
{
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count)
        out[index] = in[index] + 1;
    if (index == 0)
        *scalar = out[0];
}

void launch_relaxation(const double *in, double *out, int count, double *scalar)
{
    relax<<<(count + THREADS - 1) / THREADS, THREADS>>>(in, out, count, scalar);
}

static __global__ void rewrite(volatile unsigned *words, size_t count)
{
    size_t index = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count)
        words[index] = words[index];
}

void run_rewrite(void *data, size_t bytes)
{
    size_t count = bytes / sizeof(unsigned);
    rewrite<<<(count + THREADS - 1) / THREADS, THREADS>>>(static_cast<unsigned *>(data), count);
    CUDA(cudaStreamSynchronize(0));
}

#include "kernels.h"

extern "C" {
#include "support/buffer.h"
}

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
    const int threads = 256;
    relax<<<(count + threads - 1) / threads, threads>>>(in, out, count, scalar);
}

static __global__ void nothing()
{
}

void run_empty_kernel(void)
{
    nothing<<<1, 1>>>();
    CUDA(cudaStreamSynchronize(0));
}

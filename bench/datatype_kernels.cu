#include "datatype_kernels.h"

static const int THREADS = 256;

__device__ static void move(double *element, double *packed, bool unpack)
{
    if (unpack)
        *element = *packed;
    else
        *packed = *element;
}

__global__ static void move_box(struct box box, double *array, double *packed, bool unpack)
{
    int row = blockIdx.y;
    int column = blockIdx.x * blockDim.x + threadIdx.x;
    if (column < box.columns)
        move(&array[box.first + row * box.row_stride + column * box.column_stride],
             &packed[row * box.columns + column], unpack);
}

__global__ static void move_list(const int *places, int count, double *array, double *packed,
                                 bool unpack)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        move(&array[places[i]], &packed[i], unpack);
}

void launch_box(cudaStream_t stream, struct box box, double *array, double *packed, bool unpack)
{
    dim3 grid((box.columns + THREADS - 1) / THREADS, box.rows);
    move_box<<<grid, THREADS, 0, stream>>>(box, array, packed, unpack);
}

void launch_list(cudaStream_t stream, const int *places, int count, double *array, double *packed,
                 bool unpack)
{
    move_list<<<(count + THREADS - 1) / THREADS, THREADS, 0, stream>>>(places, count, array, packed,
                                                                       unpack);
}

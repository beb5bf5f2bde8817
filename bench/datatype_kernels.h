/* The pack kernels that a program would write for itself. */
#ifndef BENCH_DATATYPE_KERNELS_H
#define BENCH_DATATYPE_KERNELS_H

#include <cuda_runtime_api.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A grid of doubles in an array. Strides count doubles. */
struct box {
    int first;
    int rows, row_stride;
    int columns, column_stride;
};

void launch_box(cudaStream_t stream, struct box box, double *array, double *packed, bool unpack);

/* `places` is on the device. */
void launch_list(cudaStream_t stream, const int *places, int count, double *array, double *packed,
                 bool unpack);

#ifdef __cplusplus
}
#endif

#endif

/* Halos described by datatypes, between ranks 0 and 1, beside the same halos packed by a kernel
 * written for each. A point's size is the halo's, in bytes of doubles. */
#include <stdlib.h>

#include "datatype_kernels.h"
#include "support/bench.h"

enum {
    STRIDE = 8,
    SPARSENESS = 8 /* An irregular halo takes about one in so many of a mesh's values. */
};

struct halo {
    int rank;
    int count;   /* of its doubles */
    size_t span; /* doubles in the array that holds it */
    int *places; /* of each double in the array */
    MPI_Datatype type;
    struct buffer out, in;
    /* For the kernels: a box if `box.rows` is not 0, else the places on the device. */
    struct box box;
    struct buffer device_places, packed;
    cudaStream_t stream;
};

static void set_box(struct halo *halo, struct box box)
{
    halo->box = box;
    halo->count = box.rows * box.columns;
    halo->places = bench_allocate((size_t)halo->count * sizeof(int));
    for (int i = 0; i < halo->count; i++)
        halo->places[i] =
            box.first + i / box.columns * box.row_stride + i % box.columns * box.column_stride;
}

static void make_strided(struct halo *halo, int count)
{
    set_box(halo, (struct box){.rows = 1, .columns = count, .column_stride = STRIDE});
    halo->span = (size_t)count * STRIDE;
    MPI_Type_vector(count, 1, STRIDE, MPI_DOUBLE, &halo->type);
}

/* The first inner plane across `axis`, 1 or 2, of a cube with one layer of halo. */
static void make_face(struct halo *halo, int count, int axis)
{
    int edge = 1;
    while ((edge + 1) * (edge + 1) <= count)
        edge++;
    int size = edge + 2;
    int subsizes[] = {edge, edge, edge};
    subsizes[axis] = 1;
    set_box(halo, (struct box){.first = size * size + size + 1,
                               .rows = edge,
                               .row_stride = size * size,
                               .columns = edge,
                               .column_stride = axis == 2 ? size : 1});
    halo->span = (size_t)size * size * size;
    MPI_Type_create_subarray(3, (int[]){size, size, size}, subsizes, (int[]){1, 1, 1}, MPI_ORDER_C,
                             MPI_DOUBLE, &halo->type);
}

static void make_face_of_points(struct halo *halo, int count)
{
    make_face(halo, count, 2);
}

static void make_face_of_rows(struct halo *halo, int count)
{
    make_face(halo, count, 1);
}

static void make_irregular(struct halo *halo, int count)
{
    unsigned seed = 1;
    int place = 0;
    int *places = bench_allocate((size_t)count * sizeof *places);
    for (int i = 0; i < count; i++) {
        places[i] = place;
        place += 1 + rand_r(&seed) % (2 * SPARSENESS - 1);
    }
    MPI_Type_create_indexed_block(count, 1, places, MPI_DOUBLE, &halo->type);
    halo->count = count;
    halo->places = places;
    halo->span = (size_t)place;
}

static void send_typed(struct halo *halo)
{
    buffer_before_send(halo->out);
    MPI_Send(halo->out.mpi, 1, halo->type, 1 - halo->rank, 0, MPI_COMM_WORLD);
}

static void receive_typed(struct halo *halo)
{
    MPI_Recv(halo->in.mpi, 1, halo->type, 1 - halo->rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    buffer_after_receive(halo->in);
}

static void run_kernel(struct halo *halo, struct buffer array, bool unpack)
{
    if (halo->box.rows)
        launch_box(halo->stream, halo->box, (double *)array.data, (double *)halo->packed.data,
                   unpack);
    else
        launch_list(halo->stream, (int *)halo->device_places.data, halo->count,
                    (double *)array.data, (double *)halo->packed.data, unpack);
    CUDA(cudaStreamSynchronize(halo->stream));
}

static void send_packed(struct halo *halo)
{
    run_kernel(halo, halo->out, false);
    buffer_before_send(halo->packed);
    MPI_Send(halo->packed.mpi, halo->count, MPI_DOUBLE, 1 - halo->rank, 0, MPI_COMM_WORLD);
}

static void receive_packed(struct halo *halo)
{
    MPI_Recv(halo->packed.mpi, halo->count, MPI_DOUBLE, 1 - halo->rank, 0, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
    buffer_after_receive(halo->packed);
    run_kernel(halo, halo->in, true);
}

static void ping_pong(struct halo *halo, void (*send)(struct halo *),
                      void (*receive)(struct halo *))
{
    if (halo->rank == 0)
        send(halo);
    if (halo->rank <= 1)
        receive(halo);
    if (halo->rank == 1)
        send(halo);
}

static void step_typed(void *halo)
{
    ping_pong(halo, send_typed, receive_typed);
}

static void step_packed(void *halo)
{
    ping_pong(halo, send_packed, receive_packed);
}

/* Sends new values, and expects them in the halo and zeroes everywhere else. */
static bool verify(struct halo *halo, void (*step)(void *))
{
    double *values = bench_allocate(halo->out.bytes);
    for (size_t i = 0; i < halo->span; i++)
        values[i] = (double)(2 * i + 1) + halo->rank;
    buffer_write(halo->out, values);
    step(halo);
    buffer_read(halo->in, values);
    for (int i = 0; i < halo->count; i++)
        values[halo->places[i]] -= 2.0 * halo->places[i] + 2 - halo->rank;
    size_t right = 0;
    while (right < halo->span && values[right] == 0)
        right++;
    free(values);
    return halo->rank > 1 || right == halo->span;
}

static bool measure(struct point *point, void (*make)(struct halo *, int), bool by_kernel)
{
    struct halo halo = {.rank = point->rank};
    void (*step)(void *) = by_kernel ? step_packed : step_typed;
    make(&halo, (int)((point->bytes + sizeof(double) - 1) / sizeof(double)));
    MPI_Type_commit(&halo.type);
    halo.out = buffer_get(by_kernel ? KIND_DEVICE : point->kind, halo.span * sizeof(double));
    halo.in = buffer_get(halo.out.kind, halo.out.bytes);
    if (by_kernel) {
        halo.packed = buffer_get(point->kind, (size_t)halo.count * sizeof(double));
        halo.device_places = buffer_get(KIND_DEVICE, (size_t)halo.count * sizeof(int));
        buffer_write(halo.device_places, halo.places);
        CUDA(cudaStreamCreateWithFlags(&halo.stream, cudaStreamNonBlocking));
    }
    bench_time(point, step, &halo, 2);
    bool right = verify(&halo, step);
    if (by_kernel)
        CUDA(cudaStreamDestroy(halo.stream));
    MPI_Type_free(&halo.type);
    free(halo.places);
    return right;
}

#define BOTH_WAYS(shape)                                                                           \
    static bool shape##_typed(struct point *point)                                                 \
    {                                                                                              \
        return measure(point, make_##shape, false);                                                \
    }                                                                                              \
    static bool shape##_packed(struct point *point)                                                \
    {                                                                                              \
        return measure(point, make_##shape, true);                                                 \
    }

BOTH_WAYS(strided)
BOTH_WAYS(face_of_points)
BOTH_WAYS(face_of_rows)
BOTH_WAYS(irregular)

#define SIZES .ranks = 2, .smallest = 8 * KIB, .largest = 512 * KIB
#define ON_DEVICE SIZES, .kinds = 1U << KIND_DEVICE
#define OR_BY_HAND SIZES, .kinds = 1U << KIND_DEVICE | 1U << KIND_BY_HAND

static const struct measure measures[] = {
    {"strided", "Half a round trip of a vector of doubles at stride 8", OR_BY_HAND,
     .run = strided_typed},
    {"strided-kernel", "The same vector, packed by the program's kernel", OR_BY_HAND,
     .run = strided_packed},
    {"face-points", "Half a round trip of a cube's face of single doubles, as a subarray",
     ON_DEVICE, .run = face_of_points_typed},
    {"face-points-kernel", "The same face of single doubles, packed by the program's kernel",
     OR_BY_HAND, .run = face_of_points_packed},
    {"face-rows", "Half a round trip of a cube's face of whole rows, as a subarray", ON_DEVICE,
     .run = face_of_rows_typed},
    {"face-rows-kernel", "The same face of whole rows, packed by the program's kernel", OR_BY_HAND,
     .run = face_of_rows_packed},
    {"irregular", "Half a round trip of doubles at random distances, as an indexed type",
     OR_BY_HAND, .run = irregular_typed},
    {"irregular-kernel", "The same irregular halo, packed by the program's kernel", OR_BY_HAND,
     .run = irregular_packed},
};

int main(int argc, char **argv)
{
    return bench_main(argc, argv, measures, sizeof measures / sizeof *measures);
}

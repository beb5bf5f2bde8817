/* Arrays whose length the call determines, in device memory. */
#include <string.h>

#include "../support/harness.h"

/* Device copies of literal arrays, each exactly as long as the call may read. */
static struct buffer copies[16];
static int copy_count;

static void *on_device(const void *contents, size_t bytes)
{
    copies[copy_count] = buffer_from(MEM_DEVICE, contents, bytes);
    return copies[copy_count++].data;
}

#define ARRAY(type, ...) ((type *)on_device((type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__})))
#define INTS(...) ARRAY(int, __VA_ARGS__)
#define EXPECT_INTS(array, ...)                                                                    \
    EXPECT_CONTENTS((&(struct buffer){array, sizeof((int[]){__VA_ARGS__}), MEM_DEVICE, NULL}),     \
                    ((int[]){__VA_ARGS__}))

static void free_copies(void)
{
    while (copy_count > 0)
        buffer_free(&copies[--copy_count]);
}

/* The type picks these ints out of 0, 1, 2, ... */
static void expect_picks(MPI_Datatype type, const int *expected, int bytes)
{
    int source[32], picked[32] = {0}, position = 0;
    for (int index = 0; index < LENGTH(source); index++)
        source[index] = index;
    MPI_Type_commit(&type);
    MPI_Pack(source, 1, type, picked, sizeof picked, &position, MPI_COMM_SELF);
    EXPECT_EQ(position, bytes);
    EXPECT(memcmp(picked, expected, bytes) == 0);
    MPI_Type_free(&type);
    free_copies();
}

#define EXPECT_PICKS(type, ...)                                                                    \
    expect_picks(type, (int[]){__VA_ARGS__}, sizeof((int[]){__VA_ARGS__}))

static void datatype_constructors_read_device_arrays(void)
{
    MPI_Datatype type;
    MPI_Type_indexed(2, INTS(2, 1), INTS(4, 1), MPI_INT, &type);
    EXPECT_PICKS(type, 4, 5, 1);
    MPI_Type_create_hindexed(2, INTS(1, 2), ARRAY(MPI_Aint, 8, 20), MPI_INT, &type);
    EXPECT_PICKS(type, 2, 5, 6);
    MPI_Type_create_indexed_block(2, 2, INTS(7, 3), MPI_INT, &type);
    EXPECT_PICKS(type, 7, 8, 3, 4);
    MPI_Type_create_hindexed_block(2, 1, ARRAY(MPI_Aint, 12, 4), MPI_INT, &type);
    EXPECT_PICKS(type, 3, 1);
    MPI_Type_create_struct(2, INTS(1, 1), ARRAY(MPI_Aint, 0, 16),
                           ARRAY(MPI_Datatype, MPI_INT, MPI_2INT), &type);
    EXPECT_PICKS(type, 0, 4, 5);
    MPI_Type_create_subarray(2, INTS(4, 4), INTS(2, 1), INTS(1, 2), MPI_ORDER_C, MPI_INT, &type);
    EXPECT_PICKS(type, 6, 10);
    MPI_Type_create_darray(2, 1, 1, INTS(6), INTS(MPI_DISTRIBUTE_CYCLIC), INTS(1), INTS(2),
                           MPI_ORDER_C, MPI_INT, &type);
    EXPECT_PICKS(type, 1, 3, 5);
#if MPI_VERSION >= 4
    MPI_Type_indexed_c(2, ARRAY(MPI_Count, 1, 2), ARRAY(MPI_Count, 9, 2), MPI_INT, &type);
    EXPECT_PICKS(type, 9, 2, 3);
#endif
}

static void output_arrays_change_only_where_mpi_writes(void)
{
    MPI_Datatype type, inner;
    MPI_Aint no_address;
    int *integers = INTS(-1, -1, -1, -1);
    MPI_Type_vector(2, 3, 5, MPI_INT, &type);
    MPI_Type_get_contents(type, 4, 0, 1, integers, &no_address, &inner);
    EXPECT_INTS(integers, 2, 3, 5, -1);
    MPI_Type_free(&type);

    int *dims = INTS(0, 3, 0);
    MPI_Dims_create(24, 3, dims);
    EXPECT_INTS(dims, 4, 3, 2);
    free_copies();
}

static void groups_take_device_ranks(void)
{
    MPI_Group world, groups[4];
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, INTS(1), &groups[0]);
    MPI_Group_excl(world, 1, INTS(0), &groups[1]);
    MPI_Group_range_incl(world, 1, (int(*)[3])INTS(1, 1, 1), &groups[2]);
    MPI_Group_range_excl(world, 1, (int(*)[3])INTS(0, 0, 1), &groups[3]);
    for (int index = 0; index < LENGTH(groups); index++) {
        int *translated = INTS(-7, -7);
        MPI_Group_translate_ranks(world, 2, INTS(0, 1), groups[index], translated);
        EXPECT_INTS(translated, MPI_UNDEFINED, 0);
        MPI_Group_free(&groups[index]);
    }
    MPI_Group_free(&world);
    free_copies();
}

static void cartesian_topologies_take_device_arrays(void)
{
    MPI_Comm grid, row;
    int rank = -1, size = 0;
    MPI_Cart_create(MPI_COMM_WORLD, 2, INTS(1, 2), INTS(1, 0), 0, &grid);
    int *dims = INTS(9, 9), *periods = INTS(9, 9), *coords = INTS(9, 9);
    MPI_Cart_get(grid, 2, dims, periods, coords);
    EXPECT_INTS(dims, 1, 2);
    EXPECT_INTS(periods, 1, 0);
    EXPECT_INTS(coords, 0, test_rank);
    MPI_Cart_coords(grid, 1 - test_rank, 2, coords);
    EXPECT_INTS(coords, 0, 1 - test_rank);
    MPI_Cart_rank(grid, coords, &rank);
    EXPECT_EQ(rank, 1 - test_rank);
    MPI_Cart_map(MPI_COMM_WORLD, 1, INTS(2), INTS(0), &rank);
    EXPECT_EQ(rank, test_rank);
    MPI_Cart_sub(grid, INTS(1, 0), &row);
    MPI_Comm_size(row, &size);
    EXPECT_EQ(size, 1);
    MPI_Comm_free(&row);
    MPI_Comm_free(&grid);
    free_copies();
}

static void graph_topologies_take_device_arrays(void)
{
    MPI_Comm graph;
    MPI_Graph_create(MPI_COMM_WORLD, 2, INTS(1, 3), INTS(1, 0, 1), 0, &graph);
    int *index = INTS(9, 9), *edges = INTS(9, 9, 9), *neighbors = INTS(9, 9);
    MPI_Graph_get(graph, 2, 3, index, edges);
    EXPECT_INTS(index, 1, 3);
    EXPECT_INTS(edges, 1, 0, 1);
    MPI_Graph_neighbors(graph, 1, 2, neighbors);
    EXPECT_INTS(neighbors, 0, 1);
    MPI_Comm_free(&graph);
    free_copies();

    int peer = 1 - test_rank;
    for (int adjacent = 0; adjacent < 2; adjacent++) {
        if (adjacent)
            MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, INTS(peer), INTS(10 + peer), 1,
                                           INTS(peer), INTS(10 + test_rank), MPI_INFO_NULL, 0,
                                           &graph);
        else
            MPI_Dist_graph_create(MPI_COMM_WORLD, 2, INTS(peer, test_rank), INTS(0, 1), INTS(peer),
                                  INTS(10 + test_rank), MPI_INFO_NULL, 0, &graph);
        int *from = INTS(9), *from_weight = INTS(9), *to = INTS(9), *to_weight = INTS(9);
        MPI_Dist_graph_neighbors(graph, 1, from, from_weight, 1, to, to_weight);
        EXPECT_INTS(from, peer);
        EXPECT_INTS(from_weight, 10 + peer);
        EXPECT_INTS(to, peer);
        EXPECT_INTS(to_weight, 10 + test_rank);
        MPI_Comm_free(&graph);
        free_copies();
    }
}

static void request_and_status_arrays_may_be_on_the_device(void)
{
    int sent = 42, received = 0;
    MPI_Request requests[2];
    MPI_Status statuses[2] = {0};
    MPI_Irecv(&received, 1, MPI_INT, 0, 3, MPI_COMM_SELF, &requests[0]);
    MPI_Isend(&sent, 1, MPI_INT, 0, 3, MPI_COMM_SELF, &requests[1]);
    MPI_Request *device_requests = on_device(requests, sizeof requests);
    MPI_Waitall(2, device_requests, on_device(statuses, sizeof statuses));
    buffer_read(&copies[0], 0, requests, sizeof requests);
    buffer_read(&copies[1], 0, statuses, sizeof statuses);
    EXPECT_EQ(received, 42);
    EXPECT(requests[0] == MPI_REQUEST_NULL && requests[1] == MPI_REQUEST_NULL);
    EXPECT_STATUS(&statuses[0], 0, 3, sizeof(int));
    free_copies();
}

static void array_is_read_after_default_stream_work(void)
{
    if (test_skip_if_bare())
        return;
    MPI_Datatype type;
    int *displacement = INTS(9);
    stream_delay(0, 0.05);
    CUDA_OK(cudaMemsetAsync(displacement, 0, sizeof(int), 0));
    MPI_Type_create_indexed_block(1, 2, displacement, MPI_INT, &type);
    EXPECT_PICKS(type, 0, 1);
}

TEST_MAIN(TEST_CASE(datatype_constructors_read_device_arrays),
          TEST_CASE(output_arrays_change_only_where_mpi_writes),
          TEST_CASE(groups_take_device_ranks), TEST_CASE(cartesian_topologies_take_device_arrays),
          TEST_CASE(graph_topologies_take_device_arrays),
          TEST_CASE(request_and_status_arrays_may_be_on_the_device),
          TEST_CASE(array_is_read_after_default_stream_work))

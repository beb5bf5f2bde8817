/* Bad types and buffers that are too small. Only a private communicator returns errors, so one that
 * is raised anywhere else ends the test. */
#include "../support/harness.h"

enum {
    ALLOCATION = 4000, /* not a multiple of the driver's alignment, so that no other adjoins it */
    DOUBLES = ALLOCATION / sizeof(double)
};

static MPI_Comm forgiving(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    return comm;
}

/* Frees the type. The data starts `offset` bytes into a device allocation. */
static int class_of_packing(size_t offset, int count, MPI_Datatype type, MPI_Comm comm)
{
    static char packed[2 * ALLOCATION];
    char *data = NULL;
    int position = 0;
    CUDA_OK(cudaMalloc((void **)&data, ALLOCATION));
    MPI_Type_commit(&type);
    int code = MPI_Pack(data + offset, count, type, packed, sizeof packed, &position, comm);
    MPI_Type_free(&type);
    CUDA_OK(cudaFree(data));
    return test_error_class(code);
}

static MPI_Datatype vector(int count, int stride)
{
    MPI_Datatype type;
    MPI_Type_vector(count, 1, stride, MPI_DOUBLE, &type);
    return type;
}

static MPI_Datatype blocks_at(MPI_Aint second)
{
    MPI_Datatype type;
    MPI_Type_create_hindexed(2, (int[]){1, 2}, (MPI_Aint[]){0, second}, MPI_DOUBLE, &type);
    return type;
}

static void layout_past_its_allocation_is_a_buffer_error(void)
{
    if (test_skip_if_bare())
        return;
    MPI_Comm comm = forgiving();
    EXPECT_EQ(class_of_packing(0, DOUBLES, vector(1, 1), comm), MPI_SUCCESS);
    EXPECT_EQ(class_of_packing(0, DOUBLES + 1, vector(1, 1), comm), MPI_ERR_BUFFER);
    EXPECT_EQ(class_of_packing(8, 1, vector(DOUBLES / 2, 2), comm), MPI_SUCCESS);
    EXPECT_EQ(class_of_packing(16, 1, vector(DOUBLES / 2, 2), comm), MPI_ERR_BUFFER);
    EXPECT_EQ(class_of_packing(32, 1, vector(3, -2), comm), MPI_SUCCESS);
    EXPECT_EQ(class_of_packing(24, 1, vector(3, -2), comm), MPI_ERR_BUFFER);
    EXPECT_EQ(class_of_packing(0, 1, blocks_at(ALLOCATION - 16), comm), MPI_SUCCESS);
    EXPECT_EQ(class_of_packing(0, 1, blocks_at(ALLOCATION - 8), comm), MPI_ERR_BUFFER);
    EXPECT_EQ(class_of_packing(0, 1, blocks_at((MPI_Aint)1 << 50), comm), MPI_ERR_BUFFER);
    EXPECT_EQ(class_of_packing(0, 2, blocks_at(ALLOCATION / 2), comm), MPI_ERR_BUFFER);
    MPI_Comm_free(&comm);
}

static void overrun_ends_the_job_with_a_message(void)
{
    class_of_packing(16, 1, vector(DOUBLES / 2, 2), MPI_COMM_WORLD);
}

static void bad_types_are_the_communicators_type_errors(void)
{
    MPI_Comm comm = forgiving();
    MPI_Datatype uncommitted = vector(2, 2);
    for (enum mem_kind kind = MEM_HOST; kind <= MEM_DEVICE; kind++) {
        struct buffer buffer = buffer_new(kind, 64);
        MPI_Datatype types[] = {uncommitted, MPI_DATATYPE_NULL, (MPI_Datatype)0};
        for (int i = 0; i < LENGTH(types); i++) {
            test_context("%s buffer, type %d", mem_kind_name(kind), i);
            EXPECT_CLASS(MPI_Send(buffer.data, 1, types[i], 0, 0, comm), MPI_ERR_TYPE);
            EXPECT_CLASS(MPI_Recv(buffer.data, 1, types[i], 0, 0, comm, MPI_STATUS_IGNORE),
                         MPI_ERR_TYPE);
            EXPECT_CLASS(MPI_Bcast(buffer.data, 1, types[i], 0, comm), MPI_ERR_TYPE);
        }
        EXPECT_CLASS(MPI_Send(buffer.data, -1, MPI_INT, 0, 0, comm), MPI_ERR_COUNT);
        buffer_free(&buffer);
    }
    /* The refusal is not remembered. */
    if (!test_is_bare())
        EXPECT_EQ(class_of_packing(0, 1, uncommitted, comm), MPI_SUCCESS);
    MPI_Comm_free(&comm);
}

static void short_packed_buffer_is_truncation_and_nothing_is_written(void)
{
    if (test_skip_if_bare())
        return;
    MPI_Comm comm = forgiving();
    for (int sides = 1; sides < 4; sides++) {
        struct buffer from = buffer_new(sides & 1 ? MEM_DEVICE : MEM_HOST, 32);
        struct buffer to = buffer_new(sides & 2 ? MEM_DEVICE : MEM_HOST, 32);
        int position = 4;
        buffer_fill(&from, 3);
        EXPECT_CLASS(MPI_Pack(from.data, 4, MPI_INT, to.data, 19, &position, comm),
                     MPI_ERR_TRUNCATE);
        EXPECT_CLASS(MPI_Unpack(from.data, 19, &position, to.data, 4, MPI_INT, comm),
                     MPI_ERR_TRUNCATE);
        EXPECT_EQ(position, 4);
        EXPECT_BLANK(&to);
        buffer_free(&from);
        buffer_free(&to);
    }
    MPI_Comm_free(&comm);
}

TEST_MAIN(TEST_CASE(layout_past_its_allocation_is_a_buffer_error),
          TEST_CASE_BY_NAME(overrun_ends_the_job_with_a_message),
          TEST_CASE(bad_types_are_the_communicators_type_errors),
          TEST_CASE(short_packed_buffer_is_truncation_and_nothing_is_written))

/* Device pointers outside data buffers and arrays, and calls that block inside the host MPI. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "../support/harness.h"

static int comm_errors, win_errors, file_errors;

/* NOLINTBEGIN(readability-non-const-parameter): MPI fixes the handlers' types. */
static void count_comm_error(MPI_Comm *comm, int *code, ...)
{
    (void)comm, (void)code;
    comm_errors++;
}

static void count_win_error(MPI_Win *win, int *code, ...)
{
    (void)win, (void)code;
    win_errors++;
}

static void count_file_error(MPI_File *file, int *code, ...)
{
    (void)file, (void)code;
    file_errors++;
}
/* NOLINTEND(readability-non-const-parameter) */

static void device_output_goes_to_the_objects_handler(void)
{
    if (test_skip_if_bare())
        return;
    struct buffer output = buffer_new(MEM_DEVICE, 256);
    MPI_Errhandler handler;
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_create_errhandler(count_comm_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    int word = 0;
    EXPECT_CLASS(MPI_Comm_rank(comm, output.data), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Recv(&word, 1, MPI_INT, MPI_PROC_NULL, 0, comm, output.data), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Isend(&word, 1, MPI_INT, MPI_PROC_NULL, 0, comm, output.data), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Comm_set_name(comm, output.data), MPI_ERR_ARG);

    MPI_Win win;
    void *base;
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    MPI_Win_create_errhandler(count_win_error, &handler);
    MPI_Win_set_errhandler(win, handler);
    MPI_Errhandler_free(&handler);
    EXPECT_CLASS(MPI_Win_get_group(win, output.data), MPI_ERR_ARG);

    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, "file.dat", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL,
                  &file);
    MPI_File_create_errhandler(count_file_error, &handler);
    MPI_File_set_errhandler(file, handler);
    MPI_Errhandler_free(&handler);
    EXPECT_CLASS(MPI_File_get_size(file, output.data), MPI_ERR_ARG);
    /* These belong to MPI_FILE_NULL, whose errors are returned. */
    EXPECT_CLASS(MPI_File_delete(output.data, MPI_INFO_NULL), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_File_open(comm, "file.dat", MPI_MODE_RDWR, MPI_INFO_NULL, output.data),
                 MPI_ERR_ARG);

    EXPECT_EQ(comm_errors, 4);
    EXPECT_EQ(win_errors, 1);
    EXPECT_EQ(file_errors, 1);
    EXPECT_BLANK(&output);
    MPI_File_close(&file);
    MPI_Win_free(&win);
    MPI_Comm_free(&comm);
    buffer_free(&output);
}

static void device_output_is_fatal_by_default(void)
{
    struct buffer output = buffer_new(MEM_DEVICE, sizeof(int));
    MPI_Type_size(MPI_INT, output.data);
    buffer_free(&output);
}

static void forbidden_array_is_fatal(void)
{
    struct buffer dims = buffer_from(MEM_DEVICE, &(int){0}, sizeof(int));
    MPI_Dims_create(2, 1, dims.data);
    buffer_free(&dims);
}

static void pinned_and_managed_outputs_are_written(void)
{
    for (enum mem_kind kind = MEM_PINNED; kind <= MEM_MANAGED; kind++) {
        struct buffer size = buffer_new(kind, sizeof(int));
        MPI_Comm_size(MPI_COMM_WORLD, size.data);
        EXPECT_CONTENTS(&size, &test_ranks);
        buffer_free(&size);
    }
}

static void addresses_that_mpi_only_keeps_may_be_on_the_device(void)
{
    struct buffer buffer = buffer_new(MEM_DEVICE, 8);
    MPI_Aint address = 0;
    MPI_Get_address(buffer.data, &address);
    EXPECT_EQ(address, (uintptr_t)buffer.data);

    int key, found = 0;
    void *value = NULL;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, buffer.data);
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, buffer.data);
    MPI_Comm_get_attr(MPI_COMM_WORLD, key, (void *)&value, &found);
    EXPECT(found && value == buffer.data);
    MPI_Comm_delete_attr(MPI_COMM_WORLD, key);
    MPI_Comm_free_keyval(&key);
    buffer_free(&buffer);
}

static void attached_buffer_may_be_on_the_device(void)
{
    enum {
        BYTES = 100000,
        ROOM = BYTES + MPI_BSEND_OVERHEAD
    };
    struct buffer room = buffer_new(MEM_DEVICE, ROOM), message = buffer_new(MEM_DEVICE, BYTES);
    MPI_Buffer_attach(room.data, ROOM);
    buffer_fill(&message, test_rank);
    MPI_Bsend(message.data, BYTES, MPI_BYTE, 1 - test_rank, 0, MPI_COMM_WORLD);
    MPI_Recv(message.data, BYTES, MPI_BYTE, 1 - test_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    EXPECT_PATTERN(&message, 1 - test_rank, BYTES);
    void *detached = NULL;
    int size = 0;
    MPI_Buffer_detach((void *)&detached, &size);
    EXPECT(detached == room.data);
    EXPECT_EQ(size, ROOM);
    buffer_free(&room);
    buffer_free(&message);
}

static void meet_in_split(void)
{
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &comm);
    MPI_Comm_free(&comm);
}

static void meet_in_cart_create(void)
{
    MPI_Comm comm;
    MPI_Cart_create(MPI_COMM_WORLD, 1, &test_ranks, &(int){0}, 0, &comm);
    MPI_Comm_free(&comm);
}

static void meet_in_file_open(void)
{
    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, "file.dat", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL,
                  &file);
    MPI_File_close(&file);
}

/* The receiver comes to the meeting only after the whole message has arrived. */
static void send_finishes_while_the_sender_is_in_a_constructor(void)
{
    static void (*const meetings[])(void) = {meet_in_split, meet_in_cart_create, meet_in_file_open};
    int bytes = (int)(12 * MIB);
    for (int index = 0; index < LENGTH(meetings); index++) {
        struct buffer buffer = buffer_new(test_rank == 0 ? MEM_DEVICE : MEM_HOST, bytes);
        if (test_rank == 0) {
            MPI_Request request;
            buffer_fill(&buffer, index);
            MPI_Isend(buffer.data, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
            meetings[index]();
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else {
            MPI_Recv(buffer.data, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            meetings[index]();
            EXPECT_PATTERN(&buffer, index, bytes);
        }
        buffer_free(&buffer);
    }
}

static bool lists_cuda(MPI_Info info)
{
    char kinds[256] = "";
    int found = 0;
    MPI_Info_get(info, "mpi_memory_alloc_kinds", sizeof kinds - 1, kinds, &found);
    return strstr(kinds, "cuda:device") && strstr(kinds, "system");
}

static void expect_support(int expected)
{
    int (*query)(void) = (int (*)(void))dlsym(RTLD_DEFAULT, "MPIX_Query_cuda_support");
    EXPECT_EQ(query ? query() : -1, expected);
#ifdef MPIX_GPU_SUPPORT_CUDA
    int supported = -1;
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &supported);
    EXPECT_EQ(supported, expected);
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_HIP, &supported);
    EXPECT_EQ(supported, 0);
#endif
    MPI_Info info;
    MPI_Comm_get_info(MPI_COMM_WORLD, &info);
    EXPECT_EQ(lists_cuda(info), expected);
    MPI_Info_free(&info);
}

static void cuda_support_is_announced(void)
{
    if (!test_skip_if_bare())
        expect_support(1);
}

static void cuda_support_is_denied(void)
{
    expect_support(0);
}

TEST_MAIN(TEST_CASE(device_output_goes_to_the_objects_handler),
          TEST_CASE_BY_NAME(device_output_is_fatal_by_default),
          TEST_CASE_BY_NAME(forbidden_array_is_fatal),
          TEST_CASE(pinned_and_managed_outputs_are_written),
          TEST_CASE(addresses_that_mpi_only_keeps_may_be_on_the_device),
          TEST_CASE(attached_buffer_may_be_on_the_device),
          TEST_CASE(send_finishes_while_the_sender_is_in_a_constructor),
          TEST_CASE(cuda_support_is_announced), TEST_CASE_BY_NAME(cuda_support_is_denied))

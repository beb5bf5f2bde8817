/* Every kind of CUDA memory is recognised, and takes the route that suits it. */
#include <stdlib.h>
#include <string.h>

#include "exchange.h"

/* Large enough to stay on the GPU even where ranks share one. */
#define HUGE (32 * MIB)

static struct buffer early;

static void every_kind_sends_and_receives(void)
{
    for (enum mem_kind kind = 0; kind < MEM_KINDS; kind++) {
        expect_traffic(kind, MEM_DEVICE);
        if (kind != MEM_DEVICE)
            expect_traffic(MEM_DEVICE, kind);
    }
}

static void memory_allocated_before_init_is_recognised(void)
{
    expect_whole_arrives(&early, 1);
    buffer_free(&early);
}

/* Returns the bytes that the counters gained, over both ranks. */
static void count_routes(enum mem_kind kind, unsigned long long *on_gpu, unsigned long long *direct)
{
    struct buffer buffer = buffer_new(kind, HUGE);
    /* An allocation is mapped from its third use. */
    for (int use = 0; use < 2 && kind == MEM_DEVICE; use++)
        send_one(&buffer, 2 + use);
    unsigned long long gained[] = {-test_counter("bytes.ipc"), -test_counter("bytes.relay")};
    send_one(&buffer, 1);
    gained[0] += test_counter("bytes.ipc");
    gained[1] += test_counter("bytes.relay");
    MPI_Allreduce(MPI_IN_PLACE, gained, 2, MPI_UNSIGNED_LONG_LONG, MPI_SUM, MPI_COMM_WORLD);
    *direct = gained[0];
    *on_gpu = gained[0] + gained[1];
    buffer_free(&buffer);
}

static void device_pool_and_vmm_memory_stay_on_the_gpu(void)
{
    enum mem_kind kinds[] = {MEM_DEVICE, MEM_POOL, MEM_VMM};
    for (int i = 0; i < LENGTH(kinds); i++) {
        unsigned long long on_gpu = 0;
        unsigned long long direct = 0;
        test_context("%s", mem_kind_name(kinds[i]));
        count_routes(kinds[i], &on_gpu, &direct);
        EXPECT_EQ(on_gpu, 2 * HUGE);
        EXPECT_EQ(direct, kinds[i] == MEM_DEVICE ? 2 * HUGE : 0);
    }
}

static void managed_memory_is_never_exported(void)
{
    unsigned long long on_gpu = 0;
    unsigned long long direct = 0;
    count_routes(MEM_MANAGED, &on_gpu, &direct);
    EXPECT_EQ(direct, 0);
}

static void pitched_rows_arrive_and_padding_stays(void)
{
    const int width = 1000;
    const int rows = 300;
    struct buffer buffer = {.kind = MEM_DEVICE};
    size_t pitch = 0;
    MPI_Datatype type;
    CUDA_OK(cudaMallocPitch(&buffer.data, &pitch, width, rows));
    buffer.size = pitch * rows;
    MPI_Type_create_hvector(rows, width, (MPI_Aint)pitch, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    if (test_rank == 0) {
        buffer_fill(&buffer, 4);
        MPI_Send(buffer.data, 1, type, 1, 0, MPI_COMM_WORLD);
    } else {
        char *expected = test_alloc(buffer.size);
        memset(expected, BUFFER_BLANK, buffer.size);
        for (size_t at = 0; at < buffer.size; at += pitch)
            pattern_write(expected + at, 4, at, width);
        buffer_clear(&buffer);
        MPI_Recv(buffer.data, 1, type, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        EXPECT_CONTENTS(&buffer, expected);
        free(expected);
    }
    MPI_Type_free(&type);
    CUDA_OK(cudaFree(buffer.data));
}

/* Registration fails for memory that is registered already. */
static void program_can_register_a_buffer_that_mpi_has_used(void)
{
    struct buffer buffer = buffer_new(test_rank ? MEM_HOST : MEM_DEVICE, LARGE);
    expect_whole_arrives(&buffer, 1);
    if (test_rank == 1)
        CUDA_OK(cudaHostRegister(buffer.data, buffer.size, cudaHostRegisterDefault));
    expect_whole_arrives(&buffer, 2);
    expect_selection_arrives(&buffer, 3);
    if (test_rank == 1)
        CUDA_OK(cudaHostUnregister(buffer.data));
    buffer_free(&buffer);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        TEST_CASE(memory_allocated_before_init_is_recognised),
        TEST_CASE(every_kind_sends_and_receives),
        TEST_CASE(device_pool_and_vmm_memory_stay_on_the_gpu),
        TEST_CASE(managed_memory_is_never_exported),
        TEST_CASE(pitched_rows_arrive_and_padding_stays),
        TEST_CASE(program_can_register_a_buffer_that_mpi_has_used)};
    early = buffer_new(MEM_DEVICE, LARGE);
    return test_main(argc, argv, MPI_THREAD_SINGLE, cases, LENGTH(cases));
}

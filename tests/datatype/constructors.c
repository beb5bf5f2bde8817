/* Types that the random ones do not reach, and the external forms of packing. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "sample.h"

static void expect_packs(MPI_Datatype type, int count)
{
    struct sample sample = sample_new(type, count);
    sample_expect_packs(&sample, MEM_DEVICE, MEM_DEVICE, 0);
    sample_expect_packs(&sample, MEM_DEVICE, MEM_HOST, 5);
    sample_expect_packs(&sample, MEM_HOST, MEM_DEVICE, 5);
    sample_free(&sample);
}

static MPI_Datatype every_other(MPI_Datatype element)
{
    MPI_Datatype type;
    MPI_Type_vector(5, 2, 3, element, &type);
    return type;
}

static void fortran_and_pair_types_pack(void)
{
    MPI_Datatype types[] = {
        MPI_INTEGER,      MPI_DOUBLE_PRECISION, MPI_COMPLEX,    MPI_2INTEGER,
        MPI_2REAL,        MPI_DOUBLE_COMPLEX,   MPI_SHORT_INT,  MPI_LONG_INT,
        MPI_FLOAT_INT,    MPI_LONG_DOUBLE_INT,  MPI_DOUBLE_INT, MPI_DATATYPE_NULL,
        MPI_DATATYPE_NULL};
    MPI_Type_create_f90_real(6, MPI_UNDEFINED, &types[LENGTH(types) - 2]);
    MPI_Type_create_f90_integer(9, &types[LENGTH(types) - 1]);
    for (int i = 0; i < LENGTH(types); i++) {
        test_context("type %d", i);
        expect_packs(every_other(types[i]), 2);
    }
}

static void padded_pair_type_leaves_its_padding(void)
{
    struct pair {
        short value;
        int index;
    } pairs[2];
    struct buffer packed = buffer_from(MEM_DEVICE, "aaBBBBccDDDD", 12);
    struct buffer data = buffer_new(MEM_DEVICE, sizeof pairs);
    int position = 0;
    MPI_Unpack(packed.data, 12, &position, data.data, 2, MPI_SHORT_INT, MPI_COMM_SELF);
    EXPECT_CONTENTS(&data, "aa\xEE\xEE"
                           "BBBBcc\xEE\xEE"
                           "DDDD");
    buffer_free(&packed);
    buffer_free(&data);
}

static void negative_extent_runs_backwards(void)
{
    MPI_Datatype type;
    MPI_Type_create_resized(MPI_INT, 0, -12, &type);
    expect_packs(type, 7);
}

static void resized_columns_transpose_a_matrix(void)
{
    MPI_Datatype column;
    MPI_Datatype type;
    MPI_Type_vector(30, 1, 20, MPI_FLOAT, &column);
    MPI_Type_create_resized(column, 0, sizeof(float), &type);
    MPI_Type_free(&column);
    expect_packs(type, 20);
}

/* The empty member's address, which is in no allocation, must not be taken for the data's. */
static void empty_members_are_ignored(void)
{
    MPI_Datatype empty;
    MPI_Datatype type;
    struct buffer data = buffer_new(MEM_DEVICE, 16);
    struct buffer packed = buffer_new(MEM_HOST, 16);
    int position = 0;
    MPI_Type_contiguous(0, MPI_INT, &empty);
    MPI_Type_create_struct(3, (int[]){1, 4, 0}, (MPI_Aint[]){-((MPI_Aint)1 << 40), 0, 1 << 30},
                           (MPI_Datatype[]){empty, MPI_INT, MPI_DOUBLE}, &type);
    MPI_Type_commit(&type);
    buffer_fill(&data, 1);
    MPI_Pack(data.data, 1, type, packed.data, 16, &position, MPI_COMM_SELF);
    EXPECT_PATTERN(&packed, 1, 16);
    MPI_Type_free(&type);
    MPI_Type_free(&empty);
    buffer_free(&data);
    buffer_free(&packed);
}

/* More than the kernel takes as parameters. */
static void ten_strided_dimensions_pack(void)
{
    int sizes[10];
    int subsizes[10];
    int starts[10];
    MPI_Datatype type;
    for (int i = 0; i < 10; i++) {
        sizes[i] = 3;
        subsizes[i] = 2;
        starts[i] = i % 2;
    }
    MPI_Type_create_subarray(10, sizes, subsizes, starts, MPI_ORDER_C, MPI_SHORT, &type);
    expect_packs(type, 1);
}

static void deep_nesting_packs(void)
{
    expect_packs(nested_type(300), 2);
}

static void constructor_arrays_may_be_on_the_device(void)
{
    struct buffer lengths = buffer_from(MEM_DEVICE, (int[]){2, 1, 3}, 3 * sizeof(int));
    struct buffer places = buffer_from(MEM_DEVICE, (int[]){7, 0, 2}, 3 * sizeof(int));
    struct buffer data = buffer_from(MEM_DEVICE, "abcdefghi", 9);
    char packed[6];
    int position = 0;
    MPI_Datatype type;
    MPI_Type_indexed(3, lengths.data, places.data, MPI_CHAR, &type);
    MPI_Type_commit(&type);
    MPI_Pack(data.data, 1, type, packed, sizeof packed, &position, MPI_COMM_SELF);
    EXPECT(memcmp(packed, "hiacde", sizeof packed) == 0);
    MPI_Type_free(&type);
    buffer_free(&lengths);
    buffer_free(&places);
    buffer_free(&data);
}

static void external_form_is_big_endian(void)
{
    const char *expected = "\xEE\x01\x02\x03\x04\x05\x06\x07\x08\xEE";
    MPI_Datatype type;
    MPI_Type_vector(2, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    for (int sides = 1; sides < 4; sides++) {
        uint32_t values[] = {0x01020304, 0xEEEEEEEE, 0x05060708};
        struct buffer data = buffer_from(sides & 1 ? MEM_DEVICE : MEM_HOST, values, sizeof values);
        struct buffer packed = buffer_new(sides & 2 ? MEM_DEVICE : MEM_HOST, 10);
        MPI_Aint position = 1;
        test_context("%s data, %s bytes", mem_kind_name(data.kind), mem_kind_name(packed.kind));
        MPI_Pack_external("external32", data.data, 1, type, packed.data, 10, &position);
        EXPECT_EQ(position, 9);
        EXPECT_CONTENTS(&packed, expected);
        buffer_clear(&data);
        position = 1;
        MPI_Unpack_external("external32", packed.data, 10, &position, data.data, 1, type);
        EXPECT_EQ(position, 9);
        EXPECT_CONTENTS(&data, values);
        buffer_free(&data);
        buffer_free(&packed);
    }
    MPI_Type_free(&type);
}

static void large_count_pack_advances_its_position(void)
{
#if MPI_VERSION >= 4
    struct buffer data = buffer_from(MEM_DEVICE, "abcd", 4);
    struct buffer packed = buffer_new(MEM_DEVICE, 6);
    MPI_Count position = 1;
    MPI_Pack_c(data.data, 4, MPI_CHAR, packed.data, 6, &position, MPI_COMM_SELF);
    EXPECT_EQ(position, 5);
    EXPECT_CONTENTS(&packed, "\xEE"
                             "abcd\xEE");
    buffer_free(&data);
    buffer_free(&packed);
#else
    test_skip("the host MPI has no large-count forms");
#endif
}

static long long gpu_operations(void)
{
    const char *names[] = {"cuLaunchKernel", "cuMemcpy2DAsync", "cuMemcpyAsync",
                           "cuMemcpyDtoHAsync", "cuMemcpyHtoDAsync"};
    long long (*calls)(const char *) = NULL;
    long long total = 0;
    *(void **)&calls = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "gpumpi_sim_call_count");
    for (int i = 0; i < LENGTH(names); i++)
        total += calls(names[i]);
    return total;
}

static void irregular_halo_is_one_kernel(void)
{
    int lengths[1000];
    int places[1000];
    MPI_Datatype type;
    for (int i = 0; i < LENGTH(places); i++) {
        lengths[i] = 1 + i % 3;
        places[i] = 5 * i + i * i % 2;
    }
    MPI_Type_indexed(LENGTH(places), lengths, places, MPI_DOUBLE, &type);
    struct sample sample = sample_new(type, 1);
    struct buffer data = buffer_from(MEM_DEVICE, sample.data, sample.span);
    struct buffer packed = buffer_new(MEM_DEVICE, (size_t)sample.bytes);
    long long before = 0;
    for (int round = 0; round < 2; round++) {
        int position = 0;
        before = gpu_operations();
        MPI_Pack(sample_origin(&sample, data.data), 1, type, packed.data, sample.bytes, &position,
                 MPI_COMM_SELF);
    }
    EXPECT_EQ(gpu_operations() - before, 1);
    EXPECT_CONTENTS(&packed, sample.packed);
    buffer_free(&data);
    buffer_free(&packed);
    sample_free(&sample);
}

TEST_MAIN(TEST_CASE(fortran_and_pair_types_pack), TEST_CASE(padded_pair_type_leaves_its_padding),
          TEST_CASE(negative_extent_runs_backwards), TEST_CASE(resized_columns_transpose_a_matrix),
          TEST_CASE(empty_members_are_ignored), TEST_CASE(ten_strided_dimensions_pack),
          TEST_CASE(deep_nesting_packs), TEST_CASE(constructor_arrays_may_be_on_the_device),
          TEST_CASE(external_form_is_big_endian), TEST_CASE(large_count_pack_advances_its_position),
          TEST_CASE_BY_NAME(irregular_halo_is_one_kernel))

/* Every predefined operation on every predefined type that it applies to. Expected values come from
 * C's own arithmetic on inputs small enough for every result to be exact.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "../support/harness.h"

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

enum number {
    SIGNED,
    UNSIGNED,
    FLOATING,
    BRAIN, /* bfloat16 */
    TRUTH
};

enum {
    SUM,
    PROD,
    MAX,
    MIN,
    LAND,
    LOR,
    LXOR,
    BAND,
    BOR,
    BXOR,
    MAXLOC,
    MINLOC,
    OPERATIONS,
    COMPLEX_OPS = 3 << SUM,
    REAL_OPS = 15 << SUM,
    LOGICAL_OPS = 7 << LAND,
    BIT_OPS = 7 << BAND,
    LOCATION_OPS = 3 << MAXLOC,
    INTEGER_OPS = REAL_OPS | LOGICAL_OPS | BIT_OPS
};

/* An element has one or two parts: real and imaginary, or value and index. */
struct part {
    enum number number;
    size_t size, offset;
};

struct type {
    MPI_Datatype handle;
    unsigned operations;
    struct part first, second;
};

/* clang-format off */
#define SCALAR(handle, operations, number, c) {handle, operations, {number, sizeof(c), 0}, {0}}
#define INTEGER(handle, c) SCALAR(handle, INTEGER_OPS, (c)-1 < 1 ? SIGNED : UNSIGNED, c)
#define FORTRAN_INTEGER(handle, c) SCALAR(handle, REAL_OPS | BIT_OPS, SIGNED, c)
#define REAL(handle, c) SCALAR(handle, REAL_OPS, FLOATING, c)
#define COMPLEX(handle, c) {handle, COMPLEX_OPS, {FLOATING, sizeof(c), 0}, {FLOATING, sizeof(c), sizeof(c)}}
#define PAIR(handle, number, c, index_number, index) {handle, LOCATION_OPS, {number, sizeof(c), 0}, \
    {index_number, sizeof(index), offsetof(struct { c value; index place; }, place)}}
/* clang-format on */

static void for_each_type(void (*check)(const struct type *type, int operation))
{
    const struct type types[] = {
        INTEGER(MPI_SIGNED_CHAR, signed char),
        INTEGER(MPI_UNSIGNED_CHAR, unsigned char),
        INTEGER(MPI_SHORT, short),
        INTEGER(MPI_UNSIGNED_SHORT, unsigned short),
        INTEGER(MPI_INT, int),
        INTEGER(MPI_UNSIGNED, unsigned),
        INTEGER(MPI_LONG, long),
        INTEGER(MPI_UNSIGNED_LONG, unsigned long),
        INTEGER(MPI_LONG_LONG, long long),
        INTEGER(MPI_UNSIGNED_LONG_LONG, unsigned long long),
        INTEGER(MPI_INT8_T, int8_t),
        INTEGER(MPI_INT16_T, int16_t),
        INTEGER(MPI_INT32_T, int32_t),
        INTEGER(MPI_INT64_T, int64_t),
        INTEGER(MPI_UINT8_T, uint8_t),
        INTEGER(MPI_UINT16_T, uint16_t),
        INTEGER(MPI_UINT32_T, uint32_t),
        INTEGER(MPI_UINT64_T, uint64_t),
        FORTRAN_INTEGER(MPI_INTEGER, int32_t),
        FORTRAN_INTEGER(MPI_INTEGER1, int8_t),
        FORTRAN_INTEGER(MPI_INTEGER2, int16_t),
        FORTRAN_INTEGER(MPI_INTEGER4, int32_t),
        FORTRAN_INTEGER(MPI_INTEGER8, int64_t),
        FORTRAN_INTEGER(MPI_AINT, MPI_Aint),
        FORTRAN_INTEGER(MPI_OFFSET, MPI_Offset),
        FORTRAN_INTEGER(MPI_COUNT, MPI_Count),
        SCALAR(MPI_BYTE, BIT_OPS, UNSIGNED, char),
        SCALAR(MPI_C_BOOL, LOGICAL_OPS, TRUTH, bool),
        SCALAR(MPI_CXX_BOOL, LOGICAL_OPS, TRUTH, bool),
        SCALAR(MPI_LOGICAL, LOGICAL_OPS, TRUTH, int32_t),
        REAL(MPI_FLOAT, float),
        REAL(MPI_DOUBLE, double),
        REAL(MPI_LONG_DOUBLE, long double),
        REAL(MPI_REAL, float),
        REAL(MPI_DOUBLE_PRECISION, double),
        REAL(MPI_REAL4, float),
        REAL(MPI_REAL8, double),
#ifdef MPIX_C_FLOAT16
        REAL(MPIX_C_FLOAT16, uint16_t),
#endif
#ifdef MPIX_BFLOAT16
        SCALAR(MPIX_BFLOAT16, REAL_OPS, BRAIN, uint16_t),
#endif
        COMPLEX(MPI_C_FLOAT_COMPLEX, float),
        COMPLEX(MPI_C_DOUBLE_COMPLEX, double),
        COMPLEX(MPI_C_LONG_DOUBLE_COMPLEX, long double),
        COMPLEX(MPI_CXX_FLOAT_COMPLEX, float),
        COMPLEX(MPI_CXX_DOUBLE_COMPLEX, double),
        COMPLEX(MPI_COMPLEX, float),
        COMPLEX(MPI_DOUBLE_COMPLEX, double),
        COMPLEX(MPI_COMPLEX8, float),
        COMPLEX(MPI_COMPLEX16, double),
        PAIR(MPI_SHORT_INT, SIGNED, short, SIGNED, int),
        PAIR(MPI_2INT, SIGNED, int, SIGNED, int),
        PAIR(MPI_LONG_INT, SIGNED, long, SIGNED, int),
        PAIR(MPI_FLOAT_INT, FLOATING, float, SIGNED, int),
        PAIR(MPI_DOUBLE_INT, FLOATING, double, SIGNED, int),
        PAIR(MPI_LONG_DOUBLE_INT, FLOATING, long double, SIGNED, int),
        PAIR(MPI_2INTEGER, SIGNED, int32_t, SIGNED, int32_t),
        PAIR(MPI_2REAL, FLOATING, float, FLOATING, float),
        PAIR(MPI_2DOUBLE_PRECISION, FLOATING, double, FLOATING, double),
    };
    for (int i = 0; i < LENGTH(types); i++)
        for (int operation = 0; operation < OPERATIONS; operation++)
            if (types[i].handle != MPI_DATATYPE_NULL && types[i].operations & 1U << operation)
                check(&types[i], operation);
}

static MPI_Op op_of(int operation)
{
    const MPI_Op ops[] = {MPI_SUM,  MPI_PROD, MPI_MAX, MPI_MIN,  MPI_LAND,   MPI_LOR,
                          MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR, MPI_MAXLOC, MPI_MINLOC};
    return ops[operation];
}

static bool is_long_double(const struct type *type)
{
    return type->first.size > sizeof(double);
}

struct element {
    long long first, second;
};

/* Small whole numbers: any four of them sum and multiply to something that every type holds. */
static struct element input(const struct type *type, int rank, size_t index)
{
    unsigned mixed = ((unsigned)index * 4 + (unsigned)rank + 1) * 2654435761U;
    long long first = (mixed >> 12) % 7 - 3LL, second = (mixed >> 20) % 5;
    if (type->first.number == UNSIGNED)
        first = llabs(first);
    return (struct element){type->first.number == TRUTH ? first & 1 : first, second};
}

static struct element apply(const struct type *type, int operation, struct element a,
                            struct element b)
{
    long long x = a.first, y = b.first;
    if (operation == MAXLOC || operation == MINLOC)
        return (x == y ? a.second < b.second : (x > y) == (operation == MAXLOC)) ? a : b;
    if (operation == PROD && type->second.size)
        return (struct element){x * y - a.second * b.second, x * b.second + a.second * y};
    const long long results[] = {x + y,  x * y,    x > y ? x : y, x < y ? x : y, x && y,
                                 x || y, !x != !y, x & y,         x | y,         x ^ y};
    return (struct element){results[operation], a.second + b.second};
}

/* For whole numbers below 2048. */
static uint16_t half_bits(long long whole)
{
    int exponent;
    double fraction = frexp((double)llabs(whole), &exponent);
    unsigned magnitude = whole ? (exponent + 14U) << 10 | ((unsigned)(fraction * 2048) & 1023) : 0;
    return (uint16_t)((whole < 0 ? 0x8000 : 0) | magnitude);
}

static void put(char *element, struct part part, long long whole)
{
    union {
        long long whole;
        uint16_t half;
        float single;
        double twice;
        long double wide;
    } bits = {.whole = whole};
    if (part.number == BRAIN) {
        bits.single = (float)whole;
        bits.whole >>= 16;
    } else if (part.number == FLOATING && part.size == sizeof bits.half) {
        bits.half = half_bits(whole);
    } else if (part.number == FLOATING && part.size == sizeof bits.single) {
        bits.single = (float)whole;
    } else if (part.number == FLOATING && part.size == sizeof bits.twice) {
        bits.twice = (double)whole;
    } else if (part.number == FLOATING) {
        bits.wide = (long double)whole;
    }
    memcpy(element + part.offset, &bits, part.size);
}

/* Gives a part that equals its expected value the same bits: a product's zero may have either sign,
 * and a long double has unused bytes. */
static void canonicalise(char *actual, const char *expected, struct part part)
{
    actual += part.offset;
    expected += part.offset;
    long double wide[2];
    if (part.size == sizeof *wide) {
        memcpy(&wide[0], actual, part.size);
        memcpy(&wide[1], expected, part.size);
        if (wide[0] == wide[1])
            memcpy(actual, expected, part.size);
    } else if (part.size && (part.number == FLOATING || part.number == BRAIN)) {
        static const char zero[sizeof(double)];
        if (memcmp(expected, zero, part.size) == 0)
            actual[part.size - 1] &= 0x7f;
    }
}

static size_t extent_of(const struct type *type)
{
    MPI_Aint lower_bound, extent;
    MPI_Type_get_extent(type->handle, &lower_bound, &extent);
    return extent;
}

enum {
    PERIOD = 211 /* Elements repeat with this period, which keeps large arrays cheap to make. */
};

/* Ranks `first` to `last` folded together, after `shift` blank bytes. Padding holds `padding`. */
static char *make_array(const struct type *type, int operation, int first, int last, size_t count,
                        size_t shift, int padding)
{
    size_t extent = extent_of(type);
    char *array = test_alloc(shift + count * extent), *element = array + shift;
    memset(array, padding, shift + count * extent);
    for (size_t i = 0; i < count; i++, element += extent) {
        if (i >= PERIOD) {
            memcpy(element, element - PERIOD * extent, extent);
            continue;
        }
        struct element result = input(type, first, i);
        for (int rank = first + 1; rank <= last; rank++)
            result = apply(type, operation, result, input(type, rank, i));
        put(element, type->first, result.first);
        put(element, type->second, result.second);
    }
    return array;
}

static struct buffer input_buffer(const struct type *type, int rank, size_t count, size_t shift,
                                  int padding)
{
    char *array = make_array(type, 0, rank, rank, count, shift, padding);
    struct buffer buffer = buffer_from(MEM_DEVICE, array, shift + count * extent_of(type));
    free(array);
    return buffer;
}

static void expect_folded(const struct buffer *buffer, const struct type *type, int operation,
                          int ranks, size_t shift)
{
    size_t extent = extent_of(type), count = (buffer->size - shift) / extent;
    char *expected = make_array(type, operation, 0, ranks - 1, count, shift, BUFFER_BLANK);
    char *actual = test_alloc(buffer->size);
    buffer_read(buffer, 0, actual, buffer->size);
    for (size_t at = shift; at < buffer->size; at += extent) {
        canonicalise(actual + at, expected + at, type->first);
        canonicalise(actual + at, expected + at, type->second);
    }
    struct buffer copy = buffer_from(MEM_HOST, actual, buffer->size);
    EXPECT_CONTENTS(&copy, expected);
    buffer_free(&copy);
    free(actual);
    free(expected);
}

/* A host MPI may name a type and yet be unable to reduce it. */
static bool host_mpi_reduces(const struct type *type, int operation)
{
    /* MPICH 5.0.2 gives wrong results for all but its sum. */
    if (type->first.number == BRAIN && operation != SUM && test_mpi_is("MPICH 5"))
        return false;
    /* MPICH 4.0.2 fails an assertion instead of returning an error. */
    if (type->first.number == FLOATING && type->first.size == 2 && test_mpi_is("MPICH 4.0"))
        return false;
    long double in[2] = {0}, inout[2] = {0};
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    bool works = MPI_Reduce_local(in, inout, 1, type->handle, op_of(operation)) == MPI_SUCCESS;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    return works;
}

static void set_context(const struct type *type, int operation, const char *detail, size_t number)
{
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Type_get_name(type->handle, name, &length);
    test_context("%s, operation %d, %s %zu", name, operation, detail, number);
}

static void allreduce(const struct type *type, int operation, size_t count, bool in_place)
{
    set_context(type, operation, in_place ? "in place, count" : "count", count);
    struct buffer send = input_buffer(type, test_rank, count, 0, in_place ? BUFFER_BLANK : 0);
    struct buffer recv = in_place ? send : buffer_new(MEM_DEVICE, send.size);
    MPI_Allreduce(in_place ? MPI_IN_PLACE : send.data, recv.data, (int)count, type->handle,
                  op_of(operation), MPI_COMM_WORLD);
    expect_folded(&recv, type, operation, test_ranks, 0);
    buffer_free(&send);
    if (!in_place)
        buffer_free(&recv);
}

static void check_small(const struct type *type, int operation)
{
    /* Open MPI 4.1.4 and 5.0.11 compare this type as if it were unsigned. */
    if (type->handle == MPI_OFFSET && (operation == MAX || operation == MIN) &&
        test_mpi_is("Open MPI"))
        return;
    if (host_mpi_reduces(type, operation))
        allreduce(type, operation, operation % 2 ? 1 : 37, operation % 3 == 0);
}

static void small_allreduce_is_right(void)
{
    for_each_type(check_small);
}

static unsigned long long transfers_on_the_gpu(void)
{
    return test_counter("transfers.ipc") + test_counter("transfers.relay");
}

static void check_large(const struct type *type, int operation)
{
    int size;
    MPI_Type_size(type->handle, &size);
    unsigned long long before = transfers_on_the_gpu();
    if (is_long_double(type) && !host_mpi_reduces(type, operation))
        return;
    allreduce(type, operation, 64 * KIB / size + 3, operation % 2);
    EXPECT_EQ(transfers_on_the_gpu() > before, !is_long_double(type));
}

static void large_allreduce_is_right_and_runs_on_the_gpu(void)
{
    if (!test_skip_if_bare())
        for_each_type(check_large);
}

/* Rank 0 gets so many periods of elements, and the last rank three elements. */
static void reduce_scatter_unevenly(const struct type *type, int operation, size_t periods)
{
    int *counts = test_alloc(test_ranks * sizeof *counts);
    counts[0] = (int)periods * PERIOD;
    counts[test_ranks - 1] = 3;
    set_context(type, operation, "scattered, periods", periods);
    struct buffer send = input_buffer(type, test_rank, periods * PERIOD + 3, 0, 0);
    struct buffer recv =
        buffer_new(test_rank ? MEM_HOST : MEM_DEVICE, counts[test_rank] * extent_of(type));
    MPI_Request request;
    MPI_Ireduce_scatter(send.data, recv.data, counts, type->handle, op_of(operation),
                        MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_folded(&recv, type, operation, test_ranks, 0);
    buffer_free(&send);
    buffer_free(&recv);
    free(counts);
}

static void check_pairs(const struct type *type, int operation)
{
    if (operation != MINLOC && operation != MAXLOC)
        return;
    unsigned long long whole = test_counter("transfers.whole");
    allreduce(type, operation, 20011, operation == MINLOC);
    reduce_scatter_unevenly(type, operation, 97);
    EXPECT_EQ(test_counter("transfers.whole"), whole);
}

/* Needs chunks of 16 KiB, and several nodes. */
static void pairs_go_in_chunks_whatever_their_padding(void)
{
    if (!test_skip_if_bare())
        for_each_type(check_pairs);
}

static void check_local(const struct type *type, int operation)
{
    if (is_long_double(type) && !host_mpi_reduces(type, operation))
        return;
    const size_t shifts[] = {0, 1, is_long_double(type) ? 16 : 8};
    for (int i = 0; i < LENGTH(shifts); i++) {
        set_context(type, operation, "shifted by", shifts[i]);
        unsigned long long before = test_counter("transfers.whole");
        struct buffer in = input_buffer(type, 0, 67, shifts[i], 0);
        struct buffer inout = input_buffer(type, 1, 67, shifts[i], BUFFER_BLANK);
        MPI_Reduce_local(buffer_at(&in, shifts[i]), buffer_at(&inout, shifts[i]), 67, type->handle,
                         op_of(operation));
        expect_folded(&inout, type, operation, 2, shifts[i]);
        EXPECT_EQ(test_counter("transfers.whole") > before, is_long_double(type));
        buffer_free(&in);
        buffer_free(&inout);
    }
}

static void reduce_local_is_right_at_any_alignment(void)
{
    if (!test_skip_if_bare())
        for_each_type(check_local);
}

static void expect_local(MPI_Datatype type, MPI_Op op, const void *in, const void *inout,
                         const void *expected, size_t bytes)
{
    int size;
    MPI_Type_size(type, &size);
    struct buffer source = buffer_from(MEM_DEVICE, in, bytes);
    struct buffer target = buffer_from(MEM_DEVICE, inout, bytes);
    MPI_Reduce_local(source.data, target.data, (int)bytes / size, type, op);
    EXPECT_CONTENTS(&target, expected);
    buffer_free(&source);
    buffer_free(&target);
}

static void the_top_bit_is_a_sign_only_in_signed_types(void)
{
    const uint64_t high[] = {UINT64_MAX, UINT64_MAX}, low[] = {0, 0};
    const MPI_Datatype unsigned_types[] = {MPI_UINT8_T, MPI_UNSIGNED_SHORT, MPI_UNSIGNED,
                                           MPI_UNSIGNED_LONG};
    const MPI_Datatype signed_types[] = {MPI_INT8_T, MPI_SHORT, MPI_INT, MPI_LONG};
    for (int i = 0; i < LENGTH(signed_types); i++) {
        expect_local(unsigned_types[i], MPI_MAX, low, high, high, sizeof high);
        expect_local(signed_types[i], MPI_MAX, low, high, low, sizeof high);
    }
}

static void small_integer_sums_wrap_around_on_every_route(void)
{
    const size_t sizes[] = {4, 256, 128 * KIB};
    for (int variant = 0; variant < 4 * LENGTH(sizes) && !test_skip_if_bare(); variant++) {
        size_t bytes = sizes[variant / 4];
        int width = 1 + variant % 2;
        bool mixed = variant & 2;
        test_context("%zu bytes, width %d%s", bytes, width, mixed ? ", mixed memory" : "");
        uint16_t *values = test_alloc(bytes), *sums = test_alloc(bytes);
        for (size_t i = 0; i < bytes / 2; i++) {
            values[i] = 0x7070;
            sums[i] = width == 1 ? 0x70 * test_ranks % 256 * 0x101 : 0x7070 * test_ranks % 65536;
        }
        struct buffer buffer =
            buffer_from(mixed && test_rank ? MEM_HOST : MEM_DEVICE, values, bytes);
        MPI_Allreduce(MPI_IN_PLACE, buffer.data, (int)bytes / width,
                      width == 1 ? MPI_SIGNED_CHAR : MPI_UNSIGNED_SHORT, MPI_SUM, MPI_COMM_WORLD);
        EXPECT_CONTENTS(&buffer, sums);
        buffer_free(&buffer);
        free(values);
        free(sums);
    }
}

static void half_precision_rounds_to_nearest_even(void)
{
#ifdef MPIX_C_FLOAT16
    /* 2048 + 1 and 2050 + 1 are ties; then two subnormals, an overflow, and -infinity + 1. */
    const uint16_t in[] = {0x6800, 0x6801, 0x0001, 0x03ff, 0x7bff, 0xfc00};
    const uint16_t inout[] = {0x3c00, 0x3c00, 0x0002, 0x0001, 0x7bff, 0x3c00};
    const uint16_t sums[] = {0x6800, 0x6802, 0x0003, 0x0400, 0x7c00, 0xfc00};
    if (MPIX_C_FLOAT16 != MPI_DATATYPE_NULL) {
        expect_local(MPIX_C_FLOAT16, MPI_SUM, in, inout, sums, sizeof sums);
        return;
    }
#endif
    test_skip("the host MPI has no half-precision type");
}

TEST_MAIN(TEST_CASE(small_allreduce_is_right),
          TEST_CASE(large_allreduce_is_right_and_runs_on_the_gpu),
          TEST_CASE_BY_NAME(pairs_go_in_chunks_whatever_their_padding),
          TEST_CASE(reduce_local_is_right_at_any_alignment),
          TEST_CASE(the_top_bit_is_a_sign_only_in_signed_types),
          TEST_CASE(small_integer_sums_wrap_around_on_every_route),
          TEST_CASE(half_precision_rounds_to_nearest_even))

#include "sample.h"

#include <stdlib.h>
#include <string.h>

/* MPI_Unpack of MPICH 4.0.2 divides by the size of the type, even if that is zero. */
static bool host_can_unpack(const struct sample *sample)
{
    return sample->bytes > 0 || !test_mpi_is("MPICH");
}

static char *unpack_over(const struct sample *sample, int background, const char *packed)
{
    char *data = test_alloc(sample->span + 1);
    int position = 0;
    memset(data, background, sample->span);
    if (host_can_unpack(sample))
        MPI_Unpack(packed, sample->bytes, &position, sample_origin(sample, data), sample->count,
                   sample->type, MPI_COMM_SELF);
    return data;
}

static bool overlaps(const struct sample *sample)
{
    char *zeroes = test_alloc((size_t)sample->bytes + 1);
    char *data = unpack_over(sample, 1, zeroes);
    int written = 0;
    for (size_t i = 0; i < sample->span; i++)
        written += !data[i];
    free(zeroes);
    free(data);
    return written < sample->bytes;
}

struct sample sample_new(MPI_Datatype type, int count)
{
    struct sample sample = {.type = type, .count = count};
    MPI_Aint lower_bound = 0;
    MPI_Aint extent = 0;
    MPI_Aint first = 0;
    MPI_Aint length = 0;
    int position = 0;
    MPI_Type_commit(&sample.type);
    MPI_Type_size(type, &sample.bytes);
    MPI_Type_get_extent(type, &lower_bound, &extent);
    MPI_Type_get_true_extent(type, &first, &length);
    sample.bytes *= count;
    if (sample.bytes) {
        MPI_Aint last = (count - 1) * extent;
        sample.span = (size_t)(length + labs(last));
        sample.origin = -first - (last < 0 ? last : 0);
    }
    sample.data = test_alloc(sample.span + 1);
    sample.packed = test_alloc((size_t)sample.bytes + 1);
    pattern_write(sample.data, sample.span, 0, sample.span);
    MPI_Pack(sample_origin(&sample, sample.data), count, type, sample.packed, sample.bytes,
             &position, MPI_COMM_SELF);
    EXPECT_EQ(position, sample.bytes);
    sample.overlaps = sample.bytes && overlaps(&sample);
    return sample;
}

void sample_free(struct sample *sample)
{
    MPI_Type_free(&sample->type);
    free(sample->data);
    free(sample->packed);
}

char *sample_unpacked(const struct sample *sample, int bytes)
{
    char *packed = test_alloc((size_t)sample->bytes + 1);
    memset(packed, BUFFER_BLANK, (size_t)sample->bytes);
    memcpy(packed, sample->packed, (size_t)bytes);
    char *data = unpack_over(sample, BUFFER_BLANK, packed);
    free(packed);
    return data;
}

static void expect_unpacked(const struct sample *sample, const struct buffer *data, int bytes)
{
    char *expected = sample_unpacked(sample, bytes);
    EXPECT_CONTENTS(data, expected);
    free(expected);
}

void sample_expect_packs(const struct sample *sample, enum mem_kind data_kind,
                         enum mem_kind packed_kind, int position)
{
    int size = position + sample->bytes + 3;
    struct buffer data = buffer_from(data_kind, sample->data, sample->span);
    struct buffer packed = buffer_new(packed_kind, (size_t)size);
    char *expected = test_alloc((size_t)size);
    memset(expected, BUFFER_BLANK, (size_t)size);
    memcpy(expected + position, sample->packed, (size_t)sample->bytes);

    int end = position;
    MPI_Pack(sample_origin(sample, data.data), sample->count, sample->type, packed.data, size, &end,
             MPI_COMM_SELF);
    EXPECT_EQ(end, position + sample->bytes);
    EXPECT_CONTENTS(&packed, expected);

    if (!sample->overlaps && host_can_unpack(sample)) {
        end = position;
        buffer_clear(&data);
        MPI_Unpack(packed.data, size, &end, sample_origin(sample, data.data), sample->count,
                   sample->type, MPI_COMM_SELF);
        EXPECT_EQ(end, position + sample->bytes);
        expect_unpacked(sample, &data, sample->bytes);
    }
    free(expected);
    buffer_free(&data);
    buffer_free(&packed);
}

void sample_expect_arrives(const struct sample *sample, enum mem_kind from, enum mem_kind to,
                           int bytes)
{
    struct buffer buffer;
    if (test_rank == 1) {
        MPI_Status status;
        buffer = buffer_new(to, sample->span);
        MPI_Recv(sample_origin(sample, buffer.data), sample->count, sample->type, 0, 0,
                 MPI_COMM_WORLD, &status);
        EXPECT_STATUS(&status, 0, 0, (size_t)bytes);
        expect_unpacked(sample, &buffer, bytes);
    } else if (bytes == sample->bytes) {
        buffer = buffer_from(from, sample->data, sample->span);
        MPI_Send(sample_origin(sample, buffer.data), sample->count, sample->type, 1, 0,
                 MPI_COMM_WORLD);
    } else {
        buffer = buffer_from(from, sample->packed, (size_t)bytes);
        MPI_Send(buffer.data, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    }
    buffer_free(&buffer);
}

/* Random nested types, in every kind of memory, against the host MPI's MPI_Pack on host memory.
 * TEST_SEED and TEST_TYPES choose the first seed and the number of types. */
#include <stdlib.h>

#include "sample.h"

enum {
    DEPTH = 4,
    LARGEST_SPAN = 4 << 20,
    LARGE_MESSAGE = 150000 /* several chunks at the chunk size of these runs */
};

static int setting(const char *name, int otherwise)
{
    const char *text = getenv(name);
    return text ? (int)strtol(text, NULL, 10) : otherwise;
}

static void for_each_seed(int share, void (*check)(uint64_t seed))
{
    int first = setting("TEST_SEED", 1);
    for (int i = 0; i < (setting("TEST_TYPES", 400) + share - 1) / share; i++) {
        test_context("seed %d", first + i);
        check((uint64_t)first + (uint64_t)i);
    }
}

static enum mem_kind random_kind(uint64_t *seed)
{
    return random_between(seed, 0, 7) ? MEM_DEVICE : random_between(seed, 0, MEM_KINDS - 1);
}

static void check_pack(uint64_t seed)
{
    MPI_Datatype type = random_type(&seed, DEPTH, MPI_DATATYPE_NULL);
    struct sample sample = sample_new(type, random_between(&seed, 1, 3));
    int position = random_between(&seed, 0, 2) ? 16 : random_between(&seed, 0, 9);
    sample_expect_packs(&sample, random_kind(&seed), MEM_DEVICE, position);
    sample_expect_packs(&sample, MEM_DEVICE, MEM_HOST, position);
    sample_free(&sample);
}

static void pack_and_unpack_match_the_host(void)
{
    for_each_seed(1, check_pack);
}

static void check_small_message(uint64_t seed)
{
    MPI_Datatype type = random_type(&seed, DEPTH, MPI_DATATYPE_NULL);
    struct sample sample = sample_new(type, random_between(&seed, 1, 3));
    if (!sample.overlaps) {
        sample_expect_arrives(&sample, MEM_DEVICE, MEM_HOST, sample.bytes);
        sample_expect_arrives(&sample, MEM_HOST, MEM_DEVICE, sample.bytes);
    }
    sample_free(&sample);
}

static void any_signature_matches_a_host_peer(void)
{
    for_each_seed(4, check_small_message);
}

static void check_degenerate(uint64_t seed)
{
    MPI_Datatype type = random_degenerate_type(&seed, DEPTH);
    struct sample sample = sample_new(type, random_between(&seed, 0, 3));
    sample_expect_packs(&sample, MEM_DEVICE, seed % 2 ? MEM_DEVICE : MEM_HOST, 4);
    if (!sample.overlaps)
        sample_expect_arrives(&sample, MEM_DEVICE, MEM_DEVICE, sample.bytes);
    sample_free(&sample);
}

static void empty_and_degenerate_types_match_the_host(void)
{
    for_each_seed(2, check_degenerate);
}

static struct sample large_sample(uint64_t *seed, MPI_Datatype element)
{
    for (;;) {
        MPI_Datatype type = random_type(seed, DEPTH, element);
        MPI_Aint bound = 0;
        MPI_Aint extent = 0;
        int size = 0;
        MPI_Type_size(type, &size);
        MPI_Type_get_extent(type, &bound, &extent);
        int count = size ? LARGE_MESSAGE / size + 1 : 0;
        struct sample sample = sample_new(type, count * extent < LARGEST_SPAN ? count : 0);
        if (sample.bytes && !sample.overlaps)
            return sample;
        sample_free(&sample);
    }
}

static void check_large_message(uint64_t seed)
{
    struct sample sample = large_sample(&seed, seed % 2 ? MPI_DOUBLE : MPI_SHORT);
    enum mem_kind from = random_kind(&seed);
    sample_expect_arrives(&sample, from, random_kind(&seed), sample.bytes);
    sample_expect_arrives(&sample, MEM_DEVICE, MEM_HOST, sample.bytes);
    sample_free(&sample);
}

static void chunks_may_end_inside_blocks(void)
{
    for_each_seed(20, check_large_message);
}

static void check_short_message(uint64_t seed)
{
    struct sample sample = large_sample(&seed, MPI_BYTE);
    sample_expect_arrives(&sample, MEM_HOST, MEM_DEVICE, random_between(&seed, 0, 999));
    sample_expect_arrives(&sample, MEM_DEVICE, seed % 2 ? MEM_DEVICE : MEM_HOST,
                          sample.bytes - random_between(&seed, 1, 9999));
    sample_free(&sample);
}

static void short_message_fills_exactly_its_part(void)
{
    for_each_seed(20, check_short_message);
}

TEST_MAIN(TEST_CASE(pack_and_unpack_match_the_host), TEST_CASE(any_signature_matches_a_host_peer),
          TEST_CASE(empty_and_degenerate_types_match_the_host),
          TEST_CASE(chunks_may_end_inside_blocks), TEST_CASE(short_message_fills_exactly_its_part))

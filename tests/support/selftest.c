/* The harness must be able to fail, and the launcher must place ranks as asked. */
#include "harness.h"

static void every_kind_holds_a_pattern(void)
{
    for (enum mem_kind kind = 0; kind < MEM_KINDS; kind++) {
        struct buffer buffer = buffer_new(kind, 1001);
        char expected[13];
        pattern_write(expected, 5, 498, sizeof expected);
        EXPECT_BLANK(&buffer);
        buffer_fill(&buffer, 5);
        EXPECT_PATTERN(&buffer, 5, 1001);
        EXPECT_BYTES(&buffer, 498, expected, sizeof expected);
        buffer_free(&buffer);
    }
}

static void held_stream_is_busy_until_released(void)
{
    if (test_skip_if_bare())
        return;
    struct hold *hold = stream_hold(cudaStreamLegacy, 20);
    EXPECT_EQ(cudaStreamQuery(cudaStreamLegacy), cudaErrorNotReady);
    EXPECT(stream_release(hold));
}

static void overrun_is_noticed(void)
{
    struct buffer buffer = buffer_new(MEM_HOST, 10);
    buffer_write(&buffer, 10, "x", test_rank == test_ranks - 1);
    buffer_free(&buffer);
}

static void written_tail_is_noticed(void)
{
    struct buffer buffer = buffer_new(MEM_HOST, 10);
    buffer_fill(&buffer, 1);
    EXPECT_PATTERN(&buffer, 1, 9);
    buffer_free(&buffer);
}

TEST_MAIN(TEST_CASE(every_kind_holds_a_pattern), TEST_CASE(held_stream_is_busy_until_released),
          TEST_CASE_BY_NAME(overrun_is_noticed), TEST_CASE_BY_NAME(written_tail_is_noticed))

#include "device/kernel.h"
#include "rma/digest_args.h"

static __device__ inline uint64_t scramble(uint64_t value)
{
    value = (value ^ value >> 32) * 0x9e3779b97f4a7c15ULL;
    return value ^ value >> 29;
}

/* Every step can be undone, so a change to a single word always changes the digest. */
static __device__ inline void absorb(digest &state, ulonglong2 word)
{
    state.low ^= word.x;
    state.high ^= word.y;
    state.high += scramble(state.low);
    state.low += scramble(state.high);
    state.high += scramble(state.low);
}

/* For a word that may lie partly outside the memory. Those bytes count as zeroes. */
static __device__ inline ulonglong2 load_edge(const digest_args &args, size_t at)
{
    ulonglong2 word = {0, 0};
    for (size_t byte = 0; byte < DIGEST_WORD_BYTES; byte++) {
        if (at + byte < args.first || at + byte >= args.end)
            continue;
        unsigned long long value = (unsigned char)args.base[at + byte];
        word.x |= byte < 8 ? value << 8 * byte : 0;
        word.y |= byte < 8 ? 0 : value << 8 * (byte - 8);
    }
    return word;
}

/* Four loads are in flight at once. */
static __device__ inline void digest_whole_page(digest &state, const ulonglong2 *from,
                                                ulonglong2 *to, size_t words)
{
    for (size_t at = 0; at < words; at += 4 * DIGESTS_PER_PAGE) {
        ulonglong2 loaded[4];
        for (size_t row = 0; row < 4; row++)
            loaded[row] = from[at + row * DIGESTS_PER_PAGE];
        for (size_t row = 0; row < 4; row++) {
            absorb(state, loaded[row]);
            if (to)
                to[at + row * DIGESTS_PER_PAGE] = loaded[row];
        }
    }
}

static __device__ inline void digest_edge_page(digest &state, const digest_args &args, size_t at,
                                               size_t end, ulonglong2 *to)
{
    for (size_t row = 0; at < end && at < args.end; at += DIGEST_ROW_BYTES, row++) {
        bool inside = at >= args.first && at + DIGEST_WORD_BYTES <= args.end;
        ulonglong2 word = inside ? *(const ulonglong2 *)(args.base + at) : load_edge(args, at);
        absorb(state, word);
        if (to)
            to[row * DIGESTS_PER_PAGE] = word;
    }
}

GPUMPI_KERNEL(gpumpi_digest, digest_args)
{
    FOR_EACH_ITEM(item, args.pages * DIGESTS_PER_PAGE)
    {
        size_t slot = item / DIGESTS_PER_PAGE, column = item % DIGESTS_PER_PAGE;
        size_t page = args.snapshot ? args.list[slot] : slot;
        size_t start = page * args.page_bytes, end = start + args.page_bytes;
        ulonglong2 *to =
            args.snapshot ? (ulonglong2 *)(args.snapshot + slot * args.page_bytes) + column : NULL;
        digest state = {args.seed, ~args.seed};
        if (start >= args.first && end <= args.end)
            digest_whole_page(state, (const ulonglong2 *)(args.base + start) + column, to,
                              args.page_bytes / DIGEST_WORD_BYTES);
        else
            digest_edge_page(state, args, start + column * DIGEST_WORD_BYTES, end, to);

        digest *stored = &args.digests[page * DIGESTS_PER_PAGE + column];
        if (args.snapshot)
            *stored = state;
        else if (stored->low != state.low || stored->high != state.high)
            args.changed[page] = 1;
    }
}

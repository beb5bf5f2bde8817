/* The parameter of the digest kernel, shared by its C caller and its CUDA source. */
#ifndef GPUMPI_RMA_DIGEST_ARGS_H
#define GPUMPI_RMA_DIGEST_ARGS_H

#include <stddef.h>
#include <stdint.h>

/* A page's 16-byte words are dealt out to this many threads, and each has a digest of its own. */
enum {
    DIGEST_WORD_BYTES = 16,
    DIGESTS_PER_PAGE = 32,
    DIGEST_ROW_BYTES = DIGEST_WORD_BYTES * DIGESTS_PER_PAGE
};

struct digest {
    uint64_t low, high;
};

/* Digests `pages` pages, which count from `base`. Only bytes [first, end) from there are read.
 *
 * Without `snapshot`, it takes every page, and sets `changed` for those whose digests differ from
 * the stored ones. With it, it takes the pages in `list`, copies each there, and stores the digests
 * of just what it copied.
 */
struct digest_args {
    const char *base; /* aligned to a word */
    size_t first, end;
    size_t page_bytes; /* a multiple of four rows */
    size_t pages;
    uint64_t seed;
    struct digest *digests;
    unsigned char *changed;
    const uint32_t *list;
    char *snapshot;
};

#endif

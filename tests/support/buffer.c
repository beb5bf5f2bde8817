#include <stdlib.h>
#include <string.h>

#include "memory.h"

/* Buffers are filled and compared in pieces, so that a huge one needs no host copy. */
#define PIECE (4 * MIB)

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static enum mem_kind real_kind(const struct buffer *buffer)
{
    return test_is_bare() ? MEM_HOST : buffer->kind;
}

static size_t guarded_size(const struct buffer *buffer)
{
    return buffer->size + 2 * (size_t)BUFFER_GUARD;
}

static uint64_t pattern_word(uint64_t seed, size_t index)
{
    uint64_t word = (index + 1) * 0x9E3779B97F4A7C15U + (seed + 1) * 0xD1B54A32D192ED03U;
    return word ^ (word >> 29);
}

void pattern_write(void *to, uint64_t seed, size_t offset, size_t length)
{
    unsigned char *next = to;
    for (size_t end = offset + length; offset < end;) {
        uint64_t word = pattern_word(seed, offset / sizeof word);
        size_t skipped = offset % sizeof word;
        size_t taken = smaller(sizeof word - skipped, end - offset);
        if (taken == sizeof word)
            memcpy(next, &word, sizeof word);
        else
            memcpy(next, (char *)&word + skipped, taken);
        next += taken;
        offset += taken;
    }
}

/* Makes the bytes from `offset` on of: `length` bytes of pattern, then blanks. */
static void make_piece(char *piece, size_t size, size_t offset, uint64_t seed, size_t length)
{
    size_t patterned = offset < length ? smaller(size, length - offset) : 0;
    pattern_write(piece, seed, offset, patterned);
    memset(piece + patterned, BUFFER_BLANK, size - patterned);
}

static void fill(enum mem_kind kind, char *memory, size_t size, uint64_t seed, size_t length)
{
    char *piece = test_alloc(smaller(size, PIECE));
    for (size_t offset = 0; offset < size; offset += PIECE) {
        size_t now = smaller(size - offset, PIECE);
        make_piece(piece, now, offset, seed, length);
        mem_copy(kind, memory + offset, piece, now);
    }
    free(piece);
}

struct buffer buffer_new(enum mem_kind kind, size_t size)
{
    struct buffer buffer = {.size = size, .kind = kind};
    buffer.allocation = mem_allocate(real_kind(&buffer), guarded_size(&buffer));
    buffer.data = (char *)buffer.allocation + BUFFER_GUARD;
    fill(real_kind(&buffer), buffer.allocation, guarded_size(&buffer), 0, 0);
    return buffer;
}

struct buffer buffer_from(enum mem_kind kind, const void *contents, size_t size)
{
    struct buffer buffer = buffer_new(kind, size);
    buffer_write(&buffer, 0, contents, size);
    return buffer;
}

void buffer_free_at(const char *file, int line, struct buffer *buffer)
{
    char blank[BUFFER_GUARD];
    char guard[BUFFER_GUARD];
    memset(blank, BUFFER_BLANK, sizeof blank);
    for (int after = 0; after < 2; after++) {
        const void *start = after ? buffer_at(buffer, buffer->size) : buffer->allocation;
        mem_copy(real_kind(buffer), guard, start, sizeof guard);
        if (memcmp(guard, blank, sizeof guard) != 0)
            test_fail(file, line, "the bytes %s a %s buffer of %zu bytes were overwritten",
                      after ? "after" : "before", mem_kind_name(buffer->kind), buffer->size);
    }
    mem_free(real_kind(buffer), buffer->allocation, guarded_size(buffer));
    *buffer = (struct buffer){0};
}

void buffer_write(const struct buffer *buffer, size_t offset, const void *from, size_t length)
{
    mem_copy(real_kind(buffer), buffer_at(buffer, offset), from, length);
}

void buffer_read(const struct buffer *buffer, size_t offset, void *to, size_t length)
{
    mem_copy(real_kind(buffer), to, buffer_at(buffer, offset), length);
}

void buffer_fill(const struct buffer *buffer, uint64_t seed)
{
    fill(real_kind(buffer), buffer->data, buffer->size, seed, buffer->size);
}

void buffer_clear(const struct buffer *buffer)
{
    fill(real_kind(buffer), buffer->data, buffer->size, 0, 0);
}

bool buffer_expect_bytes(const char *file, int line, const struct buffer *buffer, size_t offset,
                         const void *expected, size_t length)
{
    const unsigned char *wanted = expected;
    unsigned char *actual = test_alloc(length);
    buffer_read(buffer, offset, actual, length);
    bool same = length == 0 || memcmp(actual, wanted, length) == 0;
    if (!same) {
        size_t first = 0;
        size_t last = length - 1;
        while (actual[first] == wanted[first])
            first++;
        while (actual[last] == wanted[last])
            last--;
        test_fail(
            file, line,
            "byte %zu of a %s buffer of %zu is 0x%02x, not 0x%02x; differences reach byte %zu",
            offset + first, mem_kind_name(buffer->kind), buffer->size, actual[first], wanted[first],
            offset + last);
    }
    free(actual);
    return same;
}

bool buffer_expect_pattern(const char *file, int line, const struct buffer *buffer, uint64_t seed,
                           size_t length)
{
    bool same = test_expect(file, line, "the pattern fits the buffer", length <= buffer->size);
    char *piece = test_alloc(smaller(buffer->size, PIECE));
    for (size_t offset = 0; same && offset < buffer->size; offset += PIECE) {
        size_t now = smaller(buffer->size - offset, PIECE);
        make_piece(piece, now, offset, seed, length);
        same = buffer_expect_bytes(file, line, buffer, offset, piece, now);
    }
    free(piece);
    return same;
}

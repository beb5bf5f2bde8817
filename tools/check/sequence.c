#include "sequence.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    PERIOD = 1009
};

static int element(int base, int slope, size_t i)
{
    return base + slope * (int)(i % PERIOD);
}

int *host_ints(size_t count)
{
    int *values = calloc(count, sizeof *values);
    if (!values) {
        perror("calloc");
        exit(EXIT_FAILURE);
    }
    return values;
}

void write_sequence(struct buffer buffer, int base)
{
    size_t count = buffer.bytes / sizeof(int);
    int *values = host_ints(count);
    for (size_t i = 0; i < count; i++)
        values[i] = element(base, 1, i);
    buffer_write(buffer, values);
    free(values);
}

bool holds_strided(struct buffer buffer, int base, int slope, size_t stride)
{
    size_t count = buffer.bytes / sizeof(int);
    int *values = host_ints(count);
    buffer_read(buffer, values);
    bool right = true;
    for (size_t i = 0; i < count; i++)
        right &= values[i] == (i % stride ? 0 : element(base, slope, i));
    free(values);
    return right;
}

bool holds_sequence(struct buffer buffer, int base)
{
    return holds_strided(buffer, base, 1, 1);
}

bool holds_sum(struct buffer buffer, int ranks)
{
    return holds_strided(buffer, ranks * (ranks + 1) / 2, ranks, 1);
}

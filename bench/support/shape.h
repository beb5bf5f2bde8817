/* The datatypes in which a measure can move a given number of bytes. */
#ifndef BENCH_SUPPORT_SHAPE_H
#define BENCH_SUPPORT_SHAPE_H

#include <mpi.h>
#include <stddef.h>

enum shape_kind {
    SHAPE_BYTES,
    SHAPE_ROWS,   /* 32 rows of floats, each followed by a gap of its own length */
    SHAPE_STRUCT, /* structs of two ints and a double, which leave no gaps */
    SHAPE_PAIR,   /* MPI_FLOAT_INT */
    SHAPE_PACKED,
    SHAPE_FLOATS,
    SHAPE_COUNT
};

/* What a shape adds to a measure's name and summary, and the fewest bytes that it can take. */
extern const struct shape_words {
    const char *suffix, *phrase;
    size_t smallest;
} shape_words[SHAPE_COUNT];

struct shape {
    MPI_Datatype type;
    int count;
    size_t span; /* bytes of memory, gaps included */
    size_t row;  /* bytes before the first gap, or all */
    enum shape_kind kind;
};

/* Rounds `bytes` up to whole elements. */
struct shape shape_make(enum shape_kind kind, size_t bytes);
void shape_free(struct shape *shape);

#endif

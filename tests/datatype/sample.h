/* Datatypes to test with, and what the host MPI makes of them in host memory. */
#ifndef GPUMPI_TESTS_DATATYPE_SAMPLE_H
#define GPUMPI_TESTS_DATATYPE_SAMPLE_H

#include "../support/harness.h"

/* A number in [low, high] from the generator whose state is `*seed`. */
int random_between(uint64_t *seed, int low, int high);

/* A committed type of up to `depth` nested constructors, made of `element` alone, or of any
 * predefined types if that is MPI_DATATYPE_NULL. It is derived, so the caller frees it. */
MPI_Datatype random_type(uint64_t *seed, int depth, MPI_Datatype element);

/* The same of integers, with parts that hold no data, and extents and strides of zero or less. */
MPI_Datatype random_degenerate_type(uint64_t *seed, int depth);

/* Structs nested `depth` deep. Each adds a field, so the nesting survives in the layout. */
MPI_Datatype nested_type(int depth);

/* `count` of a type in a buffer that just holds them. */
struct sample {
    MPI_Datatype type;
    int count;
    int bytes;        /* packed */
    bool overlaps;    /* so it may not be received into */
    size_t span;      /* of the buffer */
    ptrdiff_t origin; /* MPI's buffer argument, as an offset in the buffer */
    char *data;       /* a pattern, gaps included */
    char *packed;     /* the host MPI's MPI_Pack of it */
};

/* Takes over the type, which it commits. */
struct sample sample_new(MPI_Datatype type, int count);
void sample_free(struct sample *sample);

static inline void *sample_origin(const struct sample *sample, const void *buffer)
{
    return (void *)((uintptr_t)buffer + (uintptr_t)sample->origin);
}

/* A blank buffer after the first `bytes` packed bytes have been unpacked into it. Free it. */
char *sample_unpacked(const struct sample *sample, int bytes);

/* Expects MPI_Pack and MPI_Unpack between these kinds of memory to match the host MPI. */
void sample_expect_packs(const struct sample *sample, enum mem_kind data_kind,
                         enum mem_kind packed_kind, int position);

/* Rank 0 sends the first `bytes` packed bytes to rank 1, which expects just those. Fewer than all
 * go as MPI_BYTE, which must then be the type's element. */
void sample_expect_arrives(const struct sample *sample, enum mem_kind from, enum mem_kind to,
                           int bytes);

#endif

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "program.h"

static FILE *trace;
static long traced;

void trace_open(void)
{
    char name[32];
    snprintf(name, sizeof name, "trace.%d", test_rank);
    trace = fopen(name, "w");
    if (!EXPECT(trace != NULL))
        abort();
    setvbuf(trace, NULL, _IOLBF, BUFSIZ);
}

long trace_close(void)
{
    EXPECT_EQ(fclose(trace), 0);
    return traced;
}

static MPI_Datatype element_type(struct shape shape)
{
    static MPI_Datatype record;
    static bool has_record;
    if (!has_record) {
        /* MPICH 4.0.2 and 5.0.2 report truncation where its own fragments split a double of such a
         * record.
         */
        if (test_mpi_is("MPICH"))
            MPI_Type_create_struct(2, (int[]){1, 2}, (MPI_Aint[]){0, 8},
                                   (MPI_Datatype[]){MPI_INT, MPI_FLOAT}, &record);
        else
            MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8},
                                   (MPI_Datatype[]){MPI_DOUBLE, MPI_INT}, &record);
        MPI_Type_commit(&record);
        has_record = true;
    }
    return (MPI_Datatype[]){MPI_BYTE, MPI_INT, MPI_DOUBLE, record}[shape.element];
}

static size_t extent_of(MPI_Datatype type)
{
    MPI_Aint lower = 0;
    MPI_Aint extent = 0;
    MPI_Type_get_extent(type, &lower, &extent);
    return extent;
}

/* Returns the bytes of memory that the shape spans. */
static size_t make_type(struct operation *operation, struct shape shape)
{
    MPI_Datatype element = element_type(shape);
    size_t extent = extent_of(element);
    if (shape.layout == LAYOUT_PLAIN || shape.elements < shape.block) {
        operation->type = element;
        operation->count = shape.elements;
        return shape.elements * extent;
    }
    int blocks = shape.elements / shape.block;
    int leftover = shape.elements % shape.block;
    MPI_Aint blocks_span = (MPI_Aint)(blocks * extent * (shape.block + shape.gap));
    MPI_Aint leftover_span = (MPI_Aint)(leftover * extent);
    bool reversed = shape.layout == LAYOUT_LEFTOVER_FIRST;
    MPI_Datatype vector;
    MPI_Type_vector(blocks, shape.block, shape.block + shape.gap, element, &vector);
    MPI_Type_create_struct(leftover ? 2 : 1, (int[]){1, leftover},
                           (MPI_Aint[]){reversed ? leftover_span : 0, reversed ? 0 : blocks_span},
                           (MPI_Datatype[]){vector, element}, &operation->type);
    MPI_Type_free(&vector);
    MPI_Type_commit(&operation->type);
    operation->count = 1;
    return blocks_span + leftover_span;
}

void operation_describe(struct operation *operation, const char *format, ...)
{
    size_t used = strlen(operation->label);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(operation->label + used, sizeof operation->label - used, format, arguments);
    va_end(arguments);
}

void operation_begin(struct operation *operation, struct shape shape, enum mem_kind kind)
{
    static const char *const elements[ELEMENTS] = {"bytes", "ints", "doubles", "records"};
    static const char *const layouts[] = {"plain", "in blocks", "leftover first"};
    *operation = (struct operation){.request = MPI_REQUEST_NULL};
    operation->buffers[0] = buffer_new(kind, make_type(operation, shape));
    buffer_fill(&operation->buffers[0], (current_seed * 1000 + current_step) * 100 + test_rank);
    operation_describe(operation, "seed %llu step %d: %d %s, %s, %s memory: ", current_seed,
                       current_step, shape.elements, elements[shape.element], layouts[shape.layout],
                       mem_kind_name(kind));
}

static uint64_t digest_of(const struct buffer *buffer, uint64_t digest)
{
    size_t count = buffer->size / sizeof(uint64_t) + 1;
    uint64_t *words = test_alloc(count * sizeof *words);
    buffer_read(buffer, 0, words, buffer->size);
    for (size_t i = 0; i < count; i++)
        digest = ((digest ^ digest >> 32) + words[i]) * 0x9E3779B97F4A7C15U;
    free(words);
    return digest;
}

void operation_completed(struct operation *operation)
{
    for (int i = 0; i < 2 && operation->buffers[i].data; i++) {
        operation->digest = digest_of(&operation->buffers[i], operation->digest);
        buffer_clear(&operation->buffers[i]);
    }
}

void operation_end(struct operation *operation)
{
    fprintf(trace, "%s -> data %016llx", operation->label, (unsigned long long)operation->digest);
    if (operation->has_status) {
        MPI_Count bytes = 0;
        MPI_Get_elements_x(&operation->status, MPI_BYTE, &bytes);
        fprintf(trace, ", source %d, tag %d, %lld bytes", operation->status.MPI_SOURCE,
                operation->status.MPI_TAG, (long long)bytes);
    }
    fputc('\n', trace);
    traced++;

    test_context("%s", operation->label);
    for (int i = 0; i < 2 && operation->buffers[i].data; i++)
        buffer_free(&operation->buffers[i]);
    if (operation->persistent)
        MPI_Request_free(&operation->request);
    int integers = 0;
    int addresses = 0;
    int types = 0;
    int combiner = 0;
    MPI_Type_get_envelope(operation->type, &integers, &addresses, &types, &combiner);
    if (combiner != MPI_COMBINER_NAMED &&
        operation->type != element_type((struct shape){.element = ELEMENT_RECORD}))
        MPI_Type_free(&operation->type);
}

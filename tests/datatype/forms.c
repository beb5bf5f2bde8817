/* The layout builder and the host walker, linked in directly: which form a type takes cannot be
 * seen through MPI. */
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sample.h"

#include "core/error.h"
#include "datatype/layout.h"
#include "datatype/signature.h"

void error_describe(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
}

static struct layout *analyse(MPI_Datatype type)
{
    struct recipe recipe;
    struct layout *layout = NULL;
    if (recipe_read(type, &recipe) != 0 || layout_build(&recipe, &layout) != 0)
        abort();
    recipe_free(&recipe);
    return layout;
}

/* Frees the type. A form reads "COUNTxSTRIDE ... RUN" or, with a list inside, "... [ENTRIES]". */
static void expect_form(MPI_Datatype type, const char *expected)
{
    struct layout *layout = analyse(type);
    struct piece piece = layout->one;
    char form[200];
    int length = 0;
    for (; piece.node != NO_NODE;
         piece = layout->entries[layout->nodes[piece.node].first_entry].piece) {
        const struct layout_node *node = &layout->nodes[piece.node];
        if (piece.bytes > node->size)
            length += sprintf(form + length, "%zux%td ", piece.bytes / node->size, node->stride);
        if (node->entry_count > 1)
            break;
    }
    if (piece.node == NO_NODE)
        sprintf(form + length, "%zu", piece.bytes);
    else
        sprintf(form + length, "[%zu]", layout->nodes[piece.node].entry_count);
    if (strcmp(form, expected) != 0)
        FAIL("the form is %s, not %s", form, expected);
    layout_free(layout);
    MPI_Type_free(&type);
}

static void descriptions_of_adjacent_bytes_are_one_run(void)
{
    MPI_Datatype type;
    MPI_Type_vector(3, 4, 4, MPI_INT, &type);
    expect_form(type, "48");
    MPI_Type_indexed(3, (int[]){2, 0, 10}, (int[]){5, 99, 7}, MPI_INT, &type);
    expect_form(type, "48");
    MPI_Type_create_struct(2, (int[]){5, 2}, (MPI_Aint[]){0, 40},
                           (MPI_Datatype[]){MPI_DOUBLE, MPI_INT}, &type);
    expect_form(type, "48");
    MPI_Type_create_subarray(2, (int[]){9, 4}, (int[]){3, 4}, (int[]){2, 0}, MPI_ORDER_C, MPI_INT,
                             &type);
    expect_form(type, "48");
}

static void descriptions_of_a_box_are_the_same_strides(void)
{
    const char *box = "4x1920 5x192 16";
    MPI_Datatype type;
    MPI_Datatype plane;
    int places[40];
    MPI_Type_create_subarray(3, (int[]){8, 10, 24}, (int[]){4, 5, 2}, (int[]){1, 1, 1}, MPI_ORDER_C,
                             MPI_DOUBLE, &type);
    expect_form(type, box);
    MPI_Type_create_subarray(3, (int[]){24, 10, 8}, (int[]){2, 5, 4}, (int[]){0, 0, 0},
                             MPI_ORDER_FORTRAN, MPI_DOUBLE, &type);
    expect_form(type, box);
    MPI_Type_create_darray(
        48, 0, 3, (int[]){8, 10, 24},
        (int[]){MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_BLOCK}, (int[]){4, 5, 2},
        (int[]){2, 2, 12}, MPI_ORDER_C, MPI_DOUBLE, &type);
    expect_form(type, box);
    MPI_Type_vector(5, 4, 48, MPI_FLOAT, &plane);
    MPI_Type_create_hvector(4, 1, 1920, plane, &type);
    MPI_Type_free(&plane);
    expect_form(type, box);
    for (int i = 0; i < LENGTH(places); i++)
        places[i] = i / 10 * 240 + i / 2 % 5 * 24 + i % 2;
    MPI_Type_create_indexed_block(LENGTH(places), 1, places, MPI_DOUBLE, &type);
    expect_form(type, box);
}

static void whole_face_is_one_stride(void)
{
    MPI_Datatype type;
    MPI_Type_create_subarray(3, (int[]){8, 10, 24}, (int[]){8, 10, 1}, (int[]){0, 0, 3},
                             MPI_ORDER_C, MPI_DOUBLE, &type);
    expect_form(type, "80x192 8");
}

static void irregular_blocks_are_one_flat_list(void)
{
    MPI_Datatype type;
    MPI_Datatype pair;
    MPI_Type_vector(2, 1, 2, MPI_INT, &pair);
    MPI_Type_create_hindexed_block(3, 1, (MPI_Aint[]){0, 100, 333}, pair, &type);
    MPI_Type_free(&pair);
    expect_form(type, "[6]");
}

static void billion_element_subarray_is_a_few_words(void)
{
    MPI_Datatype type;
    MPI_Type_create_subarray(3, (int[]){1002, 1002, 1002}, (int[]){1000, 1000, 1000},
                             (int[]){1, 1, 1}, MPI_ORDER_C, MPI_DOUBLE, &type);
    struct layout *layout = analyse(type);
    EXPECT(layout->node_count <= 3 && layout->entry_count <= 3 && layout->probe_count == 1);
    layout_free(layout);
    expect_form(type, "1000x8032032 1000x8016 8000");
}

static void gapless_form_holds_more_elements_than_an_int_counts(void)
{
    struct recipe recipe;
    MPI_Datatype type;
    MPI_Datatype gapless = MPI_DATATYPE_NULL;
    MPI_Count bound = 0;
    MPI_Count extent = 0;
    MPI_Type_vector(50000, 100000, 100001, MPI_SHORT, &type);
    if (recipe_read(type, &recipe) != 0 || signature_gapless(&recipe, &gapless) != 0)
        abort();
    EXPECT(signature_element(&recipe) == MPI_SHORT);
    recipe_free(&recipe);
    MPI_Type_get_extent_x(gapless, &bound, &extent);
    EXPECT_EQ(extent, 10000000000);
    expect_form(gapless, "10000000000");
    MPI_Type_free(&type);
}

/* Walks the sample in ranges of random lengths. */
static void walk(const struct sample *sample, enum direction direction, char *data, char *packed,
                 uint64_t *seed)
{
    struct layout *layout = analyse(sample->type);
    struct piece piece = layout_piece(layout, (size_t)sample->bytes);
    int longest = random_between(seed, 1, sample->bytes);
    for (int offset = 0, bytes = 0; offset < sample->bytes; offset += bytes) {
        int left = sample->bytes - offset;
        bytes = random_between(seed, 1, left < longest ? left : longest);
        struct cursor cursor = cursor_at(layout, piece, (size_t)offset, (size_t)bytes);
        cursor_copy(&cursor, direction, sample_origin(sample, data), packed + offset);
    }
    layout_free(layout);
}

static void check_walks(const struct sample *sample, uint64_t *seed)
{
    char *packed = test_alloc((size_t)sample->bytes);
    walk(sample, PACK, sample->data, packed, seed);
    EXPECT(memcmp(packed, sample->packed, (size_t)sample->bytes) == 0);
    if (!sample->overlaps) {
        char *data = sample_unpacked(sample, 0);
        char *expected = sample_unpacked(sample, sample->bytes);
        walk(sample, UNPACK, data, sample->packed, seed);
        EXPECT(memcmp(data, expected, sample->span) == 0);
        free(data);
        free(expected);
    }
    free(packed);
}

static void walker_matches_the_host_on_any_range(void)
{
    for (int i = 1; i <= 3000; i++) {
        uint64_t seed = (uint64_t)i;
        test_context("seed %d", i);
        MPI_Datatype type = random_type(&seed, 5, MPI_DATATYPE_NULL);
        struct sample sample = sample_new(type, random_between(&seed, 1, 3));
        if (sample.bytes)
            check_walks(&sample, &seed);
        sample_free(&sample);
    }
}

static void *walk_whole(void *argument)
{
    const struct sample *sample = argument;
    char *packed = test_alloc((size_t)sample->bytes);
    uint64_t seed = 1;
    walk(sample, PACK, sample->data, packed, &seed);
    EXPECT(memcmp(packed, sample->packed, (size_t)sample->bytes) == 0);
    free(packed);
    return NULL;
}

/* The stack has 32 bytes for each level. */
static void deep_nesting_needs_no_deep_stack(void)
{
    struct sample sample = sample_new(nested_type(1000), 1);
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 32 * KIB);
    if (EXPECT_EQ(pthread_create(&thread, &attributes, walk_whole, &sample), 0))
        pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    sample_free(&sample);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        TEST_CASE(descriptions_of_adjacent_bytes_are_one_run),
        TEST_CASE(descriptions_of_a_box_are_the_same_strides),
        TEST_CASE(whole_face_is_one_stride),
        TEST_CASE(irregular_blocks_are_one_flat_list),
        TEST_CASE(billion_element_subarray_is_a_few_words),
        TEST_CASE(gapless_form_holds_more_elements_than_an_int_counts),
        TEST_CASE(walker_matches_the_host_on_any_range),
        TEST_CASE(deep_nesting_needs_no_deep_stack)};
    return test_main(argc, argv, MPI_THREAD_SERIALIZED, cases, LENGTH(cases));
}

#include "datatype/reduce.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "core/error.h"
#include "core/job.h"
#include "core/map.h"
#include "datatype/datatype.h"

DEFINE_KERNEL(reduce_kernel, "src/datatype/reduce_kernel.fatbin", "gpumpi_reduce");

/* Sets of operations, as the MPI standard grants them to its groups of types. */
enum {
    ARITHMETIC = 1 << REDUCE_SUM | 1 << REDUCE_PROD,
    ORDERED = ARITHMETIC | 1 << REDUCE_MAX | 1 << REDUCE_MIN,
    LOGICAL = 1 << REDUCE_LAND | 1 << REDUCE_LOR | 1 << REDUCE_LXOR,
    BITWISE = 1 << REDUCE_BAND | 1 << REDUCE_BOR | 1 << REDUCE_BXOR,
    LOCATED = 1 << REDUCE_MAXLOC | 1 << REDUCE_MINLOC
};

/* Types go by name, which covers the optional ones and those of extensions without naming handles
 * that a host may lack. `first` to `last` are the elements that a name can mean; its size decides.
 */
static const struct group {
    unsigned operations;
    enum reduce_element first, last;
    const char *names;
} groups[] = {
    {ORDERED | LOGICAL | BITWISE, ELEMENT_I8, ELEMENT_I64,
     " SIGNED_CHAR SHORT INT LONG LONG_LONG LONG_LONG_INT INT8_T INT16_T INT32_T INT64_T "},
    {ORDERED | LOGICAL | BITWISE, ELEMENT_U8, ELEMENT_U64,
     " UNSIGNED_CHAR UNSIGNED_SHORT UNSIGNED UNSIGNED_LONG UNSIGNED_LONG_LONG UINT8_T UINT16_T"
     " UINT32_T UINT64_T "},
    /* Not in the standard, but both MPICH and Open MPI allow it. */
    {ORDERED | LOGICAL | BITWISE, CHAR_MIN < 0 ? ELEMENT_I8 : ELEMENT_U8, ELEMENT_U8, " CHAR "},
    {ORDERED | BITWISE, ELEMENT_I8, ELEMENT_I64,
     " INTEGER INTEGER1 INTEGER2 INTEGER4 INTEGER8 AINT OFFSET COUNT "},
    {LOGICAL, ELEMENT_U8, ELEMENT_U64,
     " C_BOOL CXX_BOOL LOGICAL LOGICAL1 LOGICAL2 LOGICAL4 LOGICAL8 "},
    {BITWISE, ELEMENT_U8, ELEMENT_U8, " BYTE "},
    {ORDERED, ELEMENT_F16, ELEMENT_F64,
     " FLOAT DOUBLE REAL DOUBLE_PRECISION REAL2 REAL4 REAL8 C_FLOAT16 SHORT_FLOAT "},
    {ORDERED, ELEMENT_BF16, ELEMENT_BF16, " BFLOAT16 "},
    {ARITHMETIC, ELEMENT_COMPLEX_F16, ELEMENT_COMPLEX_F64,
     " C_COMPLEX C_FLOAT_COMPLEX C_DOUBLE_COMPLEX CXX_FLOAT_COMPLEX CXX_DOUBLE_COMPLEX COMPLEX"
     " DOUBLE_COMPLEX COMPLEX4 COMPLEX8 COMPLEX16 C_SHORT_FLOAT_COMPLEX CXX_SHORT_FLOAT_COMPLEX "},
    {LOCATED, ELEMENT_I16_I32, ELEMENT_I64_I32, " SHORT_INT 2INT LONG_INT 2INTEGER "},
    {LOCATED, ELEMENT_F32_I32, ELEMENT_F64_I32, " FLOAT_INT DOUBLE_INT "},
    {LOCATED, ELEMENT_F32_F32, ELEMENT_F64_F64, " 2REAL 2DOUBLE_PRECISION "},
};

static const unsigned char element_sizes[] = {
    [ELEMENT_I8] = 1,          [ELEMENT_I16] = 2,         [ELEMENT_I32] = 4,
    [ELEMENT_I64] = 8,         [ELEMENT_U8] = 1,          [ELEMENT_U16] = 2,
    [ELEMENT_U32] = 4,         [ELEMENT_U64] = 8,         [ELEMENT_F16] = 2,
    [ELEMENT_BF16] = 2,        [ELEMENT_F32] = 4,         [ELEMENT_F64] = 8,
    [ELEMENT_COMPLEX_F16] = 4, [ELEMENT_COMPLEX_F32] = 8, [ELEMENT_COMPLEX_F64] = 16,
    [ELEMENT_I16_I32] = 6,     [ELEMENT_I32_I32] = 8,     [ELEMENT_I64_I32] = 12,
    [ELEMENT_F32_I32] = 8,     [ELEMENT_F64_I32] = 12,    [ELEMENT_F32_F32] = 8,
    [ELEMENT_F64_F64] = 16};

/* The group of each predefined type met so far. Guarded by the job lock. */
static struct map known_groups;

static const struct group *group_by_name(MPI_Datatype type)
{
    struct datatype *record;
    if (datatype_get(type, &record) || !record)
        return NULL;
    bool predefined = record->predefined;
    datatype_release(record);

    char name[MPI_MAX_OBJECT_NAME + 1];
    int length;
    if (!predefined || host.Type_get_name(type, name, &length))
        return NULL;

#if defined MPIX_C_FLOAT16 && !defined OPEN_MPI
    /* MPICH 4 leaves this one without a name. */
    if (type == MPIX_C_FLOAT16)
        length = snprintf(name, sizeof name, "MPIX_C_FLOAT16");
#endif

    /* "MPI_INT" becomes " INT ". */
    char *word = strchr(name, '_');
    if (!word)
        return NULL;
    *word = name[length] = ' ';
    name[length + 1] = '\0';
    for (size_t i = 0; i < sizeof groups / sizeof *groups; i++)
        if (strstr(groups[i].names, word))
            return &groups[i];
    return NULL;
}

static void forget_groups(void)
{
    map_clear(&known_groups, NULL);
}

static const struct group *group_of(MPI_Datatype type)
{
    job_lock();
    const struct group *group = map_get(&known_groups, MAP_KEY(type));
    if (!group && (group = group_by_name(type))) {
        if (!known_groups.capacity)
            job_on_finalize(forget_groups);
        (void)map_put(&known_groups, MAP_KEY(type), (void *)group);
    }
    job_unlock();
    return group;
}

bool reduction_find(MPI_Op op, MPI_Datatype type, struct reduction *reduction)
{
    const MPI_Op ops[REDUCE_OPERATIONS] = {MPI_SUM,  MPI_PROD, MPI_MAX,    MPI_MIN,
                                           MPI_LAND, MPI_LOR,  MPI_LXOR,   MPI_BAND,
                                           MPI_BOR,  MPI_BXOR, MPI_MAXLOC, MPI_MINLOC};
    enum reduce_operation operation = 0;
    while (operation < REDUCE_OPERATIONS && ops[operation] != op)
        operation++;
    if (operation == REDUCE_OPERATIONS || type == MPI_DATATYPE_NULL)
        return false;

    const struct group *group = group_of(type);
    int size;
    if (!group || !(group->operations & 1U << operation) || host.Type_size(type, &size))
        return false;
    for (enum reduce_element element = group->first; element <= group->last; element++) {
        if (element_sizes[element] == size) {
            size_t extent = size % 3 ? size : size / 3 * 4; /* 6 and 12 bytes are padded */
            *reduction = (struct reduction){operation, element, size, extent};
            return true;
        }
    }
    return false;
}

bool reduction_is_usable(struct context *context)
{
    return kernel_is_usable(context, &reduce_kernel);
}

int reduction_launch(struct stream *stream, const struct reduction *reduction,
                     const struct reduce_operands *operands, size_t offset, size_t count)
{
    if (count == 0)
        return 0;
    struct reduce_args args = {.gate = stream->gate,
                               .count = count,
                               .prefixes = operands->prefixes,
                               .operation = reduction->operation,
                               .element = reduction->element,
                               .source_count = operands->source_count,
                               .destination_count = operands->destination_count};
    uintptr_t address_bits = 0;
    for (int i = 0; i < args.source_count; i++) {
        args.sources[i] = operands->sources[i] + offset;
        address_bits |= (uintptr_t)args.sources[i];
    }
    for (int i = 0; i < args.destination_count; i++) {
        args.destinations[i] = operands->destinations[i] + offset;
        address_bits |= (uintptr_t)args.destinations[i];
    }
    args.aligned = address_bits % (reduction->extent < 8 ? reduction->extent : 8) == 0;
    if (address_bits % REDUCE_VECTOR_BYTES == 0 && reduction->size == reduction->extent)
        args.vectors = count * reduction->extent / REDUCE_VECTOR_BYTES;
    return stream_launch(stream, &reduce_kernel, args.vectors ? args.vectors : count, &args);
}

/* The parameter of the reduction kernel, shared by its C caller and its CUDA source. */
#ifndef GPUMPI_DATATYPE_REDUCE_ARGS_H
#define GPUMPI_DATATYPE_REDUCE_ARGS_H

#include <stddef.h>
#include <stdint.h>

enum {
    REDUCE_MAX_OPERANDS = 64, /* sources, and likewise destinations, in one launch */
    REDUCE_VECTOR_BYTES = 16
};

enum reduce_operation {
    REDUCE_SUM,
    REDUCE_PROD,
    REDUCE_MAX,
    REDUCE_MIN,
    REDUCE_LAND,
    REDUCE_LOR,
    REDUCE_LXOR,
    REDUCE_BAND,
    REDUCE_BOR,
    REDUCE_BXOR,
    REDUCE_MAXLOC,
    REDUCE_MINLOC,
    REDUCE_OPERATIONS
};

enum reduce_element {
    ELEMENT_I8,
    ELEMENT_I16,
    ELEMENT_I32,
    ELEMENT_I64,
    ELEMENT_U8,
    ELEMENT_U16,
    ELEMENT_U32,
    ELEMENT_U64,
    ELEMENT_F16,
    ELEMENT_BF16,
    ELEMENT_F32,
    ELEMENT_F64,
    ELEMENT_COMPLEX_F16,
    ELEMENT_COMPLEX_F32,
    ELEMENT_COMPLEX_F64,
    ELEMENT_I16_I32,
    ELEMENT_I32_I32,
    ELEMENT_I64_I32,
    ELEMENT_F32_I32,
    ELEMENT_F64_I32,
    ELEMENT_F32_F32,
    ELEMENT_F64_F64
};

struct reduce_args {
    const uint32_t *gate;
    size_t count;
    size_t vectors; /* how many leading runs of REDUCE_VECTOR_BYTES may be accessed whole */
    int aligned;    /* Every operand is aligned for its element. */
    int prefixes;   /* see struct reduce_operands */
    enum reduce_operation operation;
    enum reduce_element element;
    int source_count, destination_count;
    const char *sources[REDUCE_MAX_OPERANDS];
    char *destinations[REDUCE_MAX_OPERANDS];
};

#endif

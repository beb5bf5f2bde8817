/* MPI's predefined operations. The operation is chosen inside the loop, where the branch is uniform
 * and hidden by memory traffic, so that there is one loop per element and not one per pairing.
 */
#include <stdint.h>
#include <string.h>

#include "datatype/reduce_args.h"
#include "device/kernel.h"

/* Unrolling the loops over operands would multiply the code and the registers for no gain. */
#ifdef __CUDACC__
#define KEEP_LOOP _Pragma("unroll 1")
#else
#define KEEP_LOOP
#endif

namespace
{

template <typename To, typename From> __device__ inline To same_bits(From from)
{
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

/* IEEE binary16. Arithmetic is done in float and rounded to nearest even after each step. */
struct half_float {
    uint16_t bits;

    half_float() = default;

    __device__ half_float(float value)
    {
        uint32_t whole = same_bits<uint32_t>(value), magnitude = whole & 0x7fffffff, rounded;
        if (magnitude > 0x7f800000)
            rounded = 0x7e00;
        else if (magnitude >= 0x47800000)
            rounded = 0x7c00;
        else if (magnitude < 0x38800000) /* Floats near 0.5 are spaced like subnormal halves. */
            rounded = same_bits<uint32_t>(same_bits<float>(magnitude) + 0.5F) - 0x3f000000;
        else
            rounded = (magnitude - 0x38000000 + 0xfff + ((magnitude >> 13) & 1)) >> 13;
        bits = (uint16_t)(((whole >> 16) & 0x8000) | rounded);
    }

    __device__ operator float() const
    {
        uint32_t shifted = (uint32_t)(bits & 0x7fff) << 13;
        float magnitude = shifted >= 0x0f800000 ? same_bits<float>(shifted | 0x7f800000)
                                                : same_bits<float>(shifted) * 0x1p112F;
        return bits & 0x8000 ? -magnitude : magnitude;
    }
};

/* The upper half of a float. */
struct brain_float {
    uint16_t bits;

    brain_float() = default;

    __device__ brain_float(float value)
    {
        uint32_t whole = same_bits<uint32_t>(value);
        bool is_nan = (whole & 0x7fffffff) > 0x7f800000;
        bits = (uint16_t)(is_nan ? 0x7fc0 : (whole + 0x7fff + ((whole >> 16) & 1)) >> 16);
    }

    __device__ operator float() const
    {
        return same_bits<float>((uint32_t)bits << 16);
    }
};

template <typename T> struct integer {
    T value;
};

template <typename T> struct real {
    T value;
};

template <typename T> struct complex {
    T re, im;
};

template <typename V, typename I> struct located {
    V value;
    I index;
};

template <typename T, int count> struct alignas(count * sizeof(T)) run {
    T at[count];
};

/* Each `combine` folds `n` elements of one operand into those of the result so far. */
#define EACH(expression)                                                                           \
    for (int i = 0; i < n; i++) {                                                                  \
        T x = into[i].value, y = with[i].value;                                                    \
        into[i].value = (T)(expression);                                                           \
    }                                                                                              \
    break

template <int n, typename T>
__device__ inline void combine(reduce_operation operation, integer<T> *into, const integer<T> *with)
{
    switch (operation) {
    case REDUCE_SUM: /* unsigned, so that overflow wraps */
        EACH((uint64_t)x + (uint64_t)y);
    case REDUCE_PROD:
        EACH((uint64_t)x * (uint64_t)y);
    case REDUCE_MAX:
        EACH(y > x ? y : x);
    case REDUCE_MIN:
        EACH(y < x ? y : x);
    case REDUCE_LAND:
        EACH(x && y);
    case REDUCE_LOR:
        EACH(x || y);
    case REDUCE_LXOR:
        EACH(!x != !y);
    case REDUCE_BAND:
        EACH(x & y);
    case REDUCE_BOR:
        EACH(x | y);
    default:
        EACH(x ^ y);
    }
}

template <int n, typename T>
__device__ inline void combine(reduce_operation operation, real<T> *into, const real<T> *with)
{
    switch (operation) {
    case REDUCE_SUM:
        EACH(x + y);
    case REDUCE_PROD:
        EACH(x * y);
    case REDUCE_MAX:
        EACH(y > x ? y : x);
    default:
        EACH(y < x ? y : x);
    }
}

template <int n, typename T>
__device__ inline void combine(reduce_operation operation, complex<T> *into, const complex<T> *with)
{
    for (int i = 0; i < n; i++) {
        complex<T> x = into[i], y = with[i];
        if (operation == REDUCE_SUM)
            into[i] = {x.re + y.re, x.im + y.im};
        else
            into[i] = {x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re};
    }
}

template <int n, typename V, typename I>
__device__ inline void combine(reduce_operation operation, located<V, I> *into,
                               const located<V, I> *with)
{
    for (int i = 0; i < n; i++) {
        located<V, I> x = into[i], y = with[i];
        bool better = operation == REDUCE_MAXLOC ? y.value > x.value : y.value < x.value;
        if (better || (y.value == x.value && y.index < x.index))
            into[i] = y;
    }
}

/* A misaligned access, which MPI allows, would fault on the GPU; memcpy goes byte by byte. */
template <typename T> __device__ inline void load(T *to, const char *from, bool aligned)
{
    if (aligned)
        *to = *(const T *)from;
    else
        memcpy(to, from, sizeof *to);
}

template <typename T> __device__ inline void store(char *to, const T *from, bool aligned)
{
    if (aligned)
        *(T *)to = *from;
    else
        memcpy(to, from, sizeof *from);
}

/* A pair's padding is a gap in its datatype, so the members go one by one. */
template <typename V, typename I>
__device__ inline void load(located<V, I> *to, const char *from, bool aligned)
{
    load(&to->value, from, aligned);
    load(&to->index, from + sizeof *to / 2, aligned);
}

template <typename V, typename I>
__device__ inline void store(char *to, const located<V, I> *from, bool aligned)
{
    store(to, &from->value, aligned);
    store(to + sizeof *from / 2, &from->index, aligned);
}

template <typename T> __device__ inline void reduce_all(const reduce_args &args)
{
    constexpr int width = REDUCE_VECTOR_BYTES / sizeof(T);
    using vector = run<T, width>;
    int first_total = args.prefixes ? args.source_count - 1 : 0;

    FOR_EACH_ITEM(item, args.vectors)
    {
        vector result = ((const vector *)args.sources[0])[item];
        KEEP_LOOP
        for (int source = 1; source < args.source_count; source++) {
            vector next = ((const vector *)args.sources[source])[item];
            if (args.prefixes)
                ((vector *)args.destinations[source - 1])[item] = result;
            combine<width>(args.operation, result.at, next.at);
        }
        KEEP_LOOP
        for (int destination = first_total; destination < args.destination_count; destination++)
            ((vector *)args.destinations[destination])[item] = result;
    }

    size_t done = args.vectors * width;
    FOR_EACH_ITEM(item, args.count - done)
    {
        size_t offset = (done + item) * sizeof(T);
        T result, next;
        load(&result, args.sources[0] + offset, args.aligned);
        KEEP_LOOP
        for (int source = 1; source < args.source_count; source++) {
            load(&next, args.sources[source] + offset, args.aligned);
            if (args.prefixes)
                store(args.destinations[source - 1] + offset, &result, args.aligned);
            combine<1>(args.operation, &result, &next);
        }
        KEEP_LOOP
        for (int destination = first_total; destination < args.destination_count; destination++)
            store(args.destinations[destination] + offset, &result, args.aligned);
    }
}

} // namespace

GPUMPI_KERNEL(gpumpi_reduce, reduce_args)
{
    RETURN_IF_SHUT(args.gate);
    switch (args.element) {
    case ELEMENT_I8:
        return reduce_all<integer<int8_t>>(args);
    case ELEMENT_I16:
        return reduce_all<integer<int16_t>>(args);
    case ELEMENT_I32:
        return reduce_all<integer<int32_t>>(args);
    case ELEMENT_I64:
        return reduce_all<integer<int64_t>>(args);
    case ELEMENT_U8:
        return reduce_all<integer<uint8_t>>(args);
    case ELEMENT_U16:
        return reduce_all<integer<uint16_t>>(args);
    case ELEMENT_U32:
        return reduce_all<integer<uint32_t>>(args);
    case ELEMENT_U64:
        return reduce_all<integer<uint64_t>>(args);
    case ELEMENT_F16:
        return reduce_all<real<half_float>>(args);
    case ELEMENT_BF16:
        return reduce_all<real<brain_float>>(args);
    case ELEMENT_F32:
        return reduce_all<real<float>>(args);
    case ELEMENT_F64:
        return reduce_all<real<double>>(args);
    case ELEMENT_COMPLEX_F16:
        return reduce_all<complex<half_float>>(args);
    case ELEMENT_COMPLEX_F32:
        return reduce_all<complex<float>>(args);
    case ELEMENT_COMPLEX_F64:
        return reduce_all<complex<double>>(args);
    case ELEMENT_I16_I32:
        return reduce_all<located<int16_t, int32_t>>(args);
    case ELEMENT_I32_I32:
        return reduce_all<located<int32_t, int32_t>>(args);
    case ELEMENT_I64_I32:
        return reduce_all<located<int64_t, int32_t>>(args);
    case ELEMENT_F32_I32:
        return reduce_all<located<float, int32_t>>(args);
    case ELEMENT_F64_I32:
        return reduce_all<located<double, int32_t>>(args);
    case ELEMENT_F32_F32:
        return reduce_all<located<float, float>>(args);
    case ELEMENT_F64_F64:
        return reduce_all<located<double, double>>(args);
    }
}

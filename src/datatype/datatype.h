/* What gpumpi knows of an MPI datatype. A record is cached by handle and counted, so it outlives
 * MPI_Type_free. The costly part, the layout, is worked out only when first needed. Thread-safe.
 */
#ifndef GPUMPI_DATATYPE_DATATYPE_H
#define GPUMPI_DATATYPE_DATATYPE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "core/host.h"

struct datatype {
    size_t size;
    MPI_Count lower_bound, extent;
    MPI_Count true_lower_bound, true_extent;
    MPI_Datatype handle; /* stays usable while the record is held, even if the program frees it */
    bool predefined;
    /* Private to src/datatype. */
    bool owns_handle; /* The program has freed the type, and the host MPI has not been told. */
    atomic_size_t references;
    _Atomic(struct layout *) layout;
    struct table *tables;
    MPI_Datatype gapless;
    _Atomic(MPI_Datatype) bytewise;
    struct datatype *next_ended;
};

/* Records of predefined types, in an open-addressed table that only grows. Readers take no lock. */
enum {
    PREDEFINED_SLOTS = 512
};
extern _Atomic(struct datatype *) predefined_slots[PREDEFINED_SLOTS];

static inline size_t predefined_home(MPI_Datatype handle)
{
    return (size_t)(((uintptr_t)handle * UINT64_C(0x9e3779b97f4a7c15)) >> 40) % PREDEFINED_SLOTS;
}

/* NULL if the type is derived, or has not been met yet. */
static inline struct datatype *predefined_find(MPI_Datatype handle)
{
    for (size_t at = predefined_home(handle);; at = (at + 1) % PREDEFINED_SLOTS) {
        struct datatype *type = atomic_load_explicit(&predefined_slots[at], memory_order_acquire);
        if (!type || type->handle == handle)
            return type;
    }
}

/* Call once, after job_start. */
void datatype_start(void);

/* Takes a reference, without a lock or an allocation for a predefined type met before. Sets `*type`
 * to NULL for a null, invalid or uncommitted type, so that the caller can leave the complaint to
 * the host MPI. */
int datatype_get(MPI_Datatype handle, struct datatype **type);
void datatype_hold(struct datatype *type);
void datatype_release(struct datatype *type); /* NULL is allowed */

/* MPI_Type_free. Like the hosts, it deletes the attributes of a type that a request uses when that
 * request ends. Use it too for a type of gpumpi's own that has served in a call: the host may have
 * passed that back to a wrapper, whose record would be found by the next type to get the handle. */
int datatype_free(MPI_Datatype *handle);

/* Call when the program gets a type that it can communicate with. A delete callback that used an
 * earlier type with this handle has left a record, and nothing says when such a callback ends. */
void datatype_forget(MPI_Datatype handle);

/* Frees the types whose last reference was released under the job lock. That runs the program's
 * delete callbacks, so call it without the lock, before a call that ends a request returns. */
extern _Atomic(struct datatype *) datatypes_ended;
void datatype_reap_ended(void);

static inline void datatype_reap(void)
{
    if (atomic_load_explicit(&datatypes_ended, memory_order_relaxed))
        datatype_reap_ended();
}

/* The one predefined type that the signature repeats (a pair type such as MPI_DOUBLE_INT counts as
 * one), or MPI_DATATYPE_NULL if it has several or none. */
int datatype_element(struct datatype *type, MPI_Datatype *element);

/* A committed type with the same signature whose data fills [0, size) in order and whose extent is
 * its size. It describes a packed image under the caller's own count. The record owns it. */
int datatype_gapless(struct datatype *type, MPI_Datatype *gapless);

/* Turns `*count` of the type into a count and a type for its packed image, which the host may have
 * to pack again, as in a buffered send. The type is predefined if it can be: MPICH 4.0 drops bytes
 * of a contiguous derived type with one element type, once some hundreds of types exist. */
int datatype_describe_image(struct datatype *type, MPI_Count *count, MPI_Datatype *handle);

/* A committed type with the same layout through which any bytes pass unchanged, however many. Most
 * types are their own; for the rest it is made of MPI_BYTE, and the record owns it. */
MPI_Datatype datatype_learn_bytewise(struct datatype *type);

static inline MPI_Datatype datatype_bytewise(struct datatype *type)
{
    MPI_Datatype known = type->bytewise;
    return known != MPI_DATATYPE_NULL ? known : datatype_learn_bytewise(type);
}

#endif

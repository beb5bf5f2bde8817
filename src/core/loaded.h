/* The objects that the process has loaded, and their dynamic symbols.
 *
 * These are read from memory rather than through dlopen and dlsym, which must not be called while
 * the loader is relocating, and which cannot tell what an object imports. Thread-safe, and free of
 * MPI's headers.
 */
#ifndef GPUMPI_CORE_LOADED_H
#define GPUMPI_CORE_LOADED_H

#include <link.h>
#include <stdbool.h>

typedef ElfW(Sym) elf_symbol;
typedef ElfW(Rela) elf_relocation;

struct loaded_object {
    const char *path; /* empty for the executable */
    ElfW(Addr) base;
    const ElfW(Phdr) * segments;
    size_t segment_count;
    elf_symbol *symbols;
    const char *names;
    const uint32_t *gnu_hash, *sysv_hash;
    struct {
        const elf_relocation *entries;
        size_t count;
    } relocations[2]; /* those of data, and those of calls */
};

/* Visits the objects in the order of loading until `visit` returns true, and returns whether it
 * did. The loader's lock is held meanwhile, so `visit` must not call dlopen. */
bool loaded_visit(bool (*visit)(const struct loaded_object *, void *), void *argument);

size_t loaded_symbol_count(const struct loaded_object *object);

/* The object's own definition of the name, or NULL. */
elf_symbol *loaded_definition(const struct loaded_object *object, const char *name);

/* The first name that the object takes from others and `matches` accepts, or NULL. */
const char *loaded_import(const struct loaded_object *object,
                          bool (*matches)(const char *name, const void *argument),
                          const void *argument);

/* The segment of that type which holds the address, or NULL. */
const ElfW(Phdr) *
    loaded_segment(const struct loaded_object *object, ElfW(Word) type, const void *address);

bool loaded_is_gpumpi(const struct loaded_object *object);

/* gpumpi does not export this, so only an MPI library has it. */
#define MPI_LIBRARY_SYMBOL "PMPI_Get_version"

/* The path of the first object but gpumpi that defines the name, in any scope, or NULL. */
const char *loaded_definer(const char *name);

/* dlsym(RTLD_NEXT) on behalf of the library that the program calls. It is exported so that a core
 * reaches its dispatcher's. */
__attribute__((visibility("default"))) void *gpumpi_next_symbol(const char *name);

#endif

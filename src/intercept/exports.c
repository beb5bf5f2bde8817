/* Fits the exported MPI names to the process. A name that its MPI lacks is withdrawn, since
 * programs such as mpi4py test for functions by weak references or dlsym. A name that a profiler
 * defines further down the search order is left to that profiler, whose PMPI calls then come here.
 *
 * The loader has no interface for either, so this edits the library's own dynamic symbols in
 * memory, and corrects the references that were bound before its constructor ran. If no MPI is
 * loaded by then, each name becomes an indirect function, whose resolver does the fitting once one
 * is. They cannot be indirect in the file: the loader warns of those in a preloaded library.
 */
#include <pthread.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "core/profiler.h"
#include "intercept/own_functions.h"

#define MAX_SYMBOLS 4096
#define RESOLVER_BYTES 16
#define TEXT(macro) QUOTED(macro)
#define QUOTED(words) #words

static struct loaded_object self;
static size_t symbol_count;

/* By the index of the symbol. */
static struct exported_name {
    ElfW(Addr) wrapper; /* 0 for a symbol that is no MPI function */
    ElfW(Addr) target;  /* what the name stands for: the wrapper, a profiler's function or 0 */
    bool is_settled;
} exports[MAX_SYMBOLS];

static const char *name_at(size_t index)
{
    return self.names + self.symbols[index].st_name;
}

static bool is_profiling_name(const char *name)
{
    return strncmp(name, "PMPI", strlen("PMPI")) == 0;
}

/* Whether gpumpi implements the function itself, whatever the host has. */
static bool is_own_function(const char *name)
{
    static const char *const own[] = {OWN_FUNCTIONS};
    for (size_t index = 0; index < sizeof own / sizeof *own; index++)
        if (strcmp(name + is_profiling_name(name), own[index]) == 0)
            return true;
    return false;
}

static bool read_self(const struct loaded_object *object, void *unused)
{
    (void)unused;
    if (!loaded_segment(object, PT_LOAD, &self))
        return false;
    self = *object;
    symbol_count = loaded_symbol_count(object);
    symbol_count = symbol_count < MAX_SYMBOLS ? symbol_count : MAX_SYMBOLS;
    for (size_t index = 0; index < symbol_count; index++) {
        const char *name = name_at(index) + is_profiling_name(name_at(index));
        if (self.symbols[index].st_shndx != SHN_UNDEF && strncmp(name, "MPI", strlen("MPI")) == 0)
            exports[index].wrapper = self.base + self.symbols[index].st_value;
    }
    return true;
}

/* The first definition after gpumpi's is the one that the program would get without it. */
static bool find_targets(const struct loaded_object *object, void *argument)
{
    bool *is_after_self = argument;
    *is_after_self |= object->symbols == self.symbols;
    if (loaded_is_gpumpi(object))
        return false;
    for (size_t index = 0; index < symbol_count; index++) {
        struct exported_name *export = &exports[index];
        if (!export->wrapper || export->is_settled)
            continue;
        const elf_symbol *theirs = loaded_definition(object, name_at(index));
        if (!theirs)
            continue;
        export->is_settled = *is_after_self;
        bool above = *is_after_self && profiler_place(object, name_at(index)) == PROFILER_ABOVE;
        export->target = above ? object->base + theirs->st_value : export->wrapper;
    }
    return false;
}

static bool protect(const void *start, size_t bytes, int protection)
{
    size_t before = (size_t)start % getauxval(AT_PAGESZ);
    return mprotect((char *)start - before, before + bytes, protection) == 0;
}

/* Where the system forbids the edit, every name stays the wrapper's. */
static void edit_symbols(void (*edit)(elf_symbol *, size_t))
{
    ElfW(Word) flags = loaded_segment(&self, PT_LOAD, self.symbols)->p_flags;
    int protection = PROT_READ | (flags & PF_W ? PROT_WRITE : 0) | (flags & PF_X ? PROT_EXEC : 0);
    if (!protect(self.symbols, symbol_count * sizeof *self.symbols, protection | PROT_WRITE))
        return;
    for (size_t index = 0; index < symbol_count; index++)
        if (exports[index].wrapper)
            edit(&self.symbols[index], index);
    protect(self.symbols, symbol_count * sizeof *self.symbols, protection);
}

/* The loader passes over a symbol whose value is 0. */
static void point_at_target(elf_symbol *symbol, size_t index)
{
    if (!exports[index].target)
        symbol->st_value = 0;
    else if (ELF64_ST_TYPE(symbol->st_info) != STT_GNU_IFUNC)
        symbol->st_value = exports[index].target - self.base;
}

static void fit_symbols(void)
{
    for (size_t index = 0; index < symbol_count; index++)
        if (is_own_function(name_at(index)))
            exports[index].target = exports[index].wrapper;
    loaded_visit(find_targets, &(bool){false});
    edit_symbols(point_at_target);
}

static void overwrite(const struct loaded_object *object, ElfW(Addr) * slot, ElfW(Addr) value)
{
    /* The loader leaves the page writable in which this segment ends. */
    size_t page = getauxval(AT_PAGESZ);
    const char *page_end = (char *)slot - (size_t)slot % page + page - 1;
    bool read_only = loaded_segment(object, PT_GNU_RELRO, page_end);
    if (read_only && !protect(slot, sizeof *slot, PROT_READ | PROT_WRITE))
        return;
    *slot = value;
    if (read_only)
        protect(slot, sizeof *slot, PROT_READ);
}

static void rebind(const struct loaded_object *object, const elf_relocation *relocation)
{
    const elf_symbol *theirs = &object->symbols[ELF64_R_SYM(relocation->r_info)];
    const char *name = object->names + theirs->st_name;
    const elf_symbol *ours = name[0] == 'M' || name[0] == 'P' ? loaded_definition(&self, name) : 0;
    if (!ours || (size_t)(ours - self.symbols) >= symbol_count)
        return;
    const struct exported_name *export = &exports[ours - self.symbols];
    ElfW(Addr) *slot = (ElfW(Addr) *)(object->base + relocation->r_offset);
    /* A strong reference is never tested, and is better left to the wrapper's message. */
    bool follows = export->target || ELF64_ST_BIND(theirs->st_info) == STB_WEAK;
    if (export->target != export->wrapper && follows &&
        loaded_segment(object, PT_LOAD, slot)->p_flags & PF_W && *slot == export->wrapper)
        overwrite(object, slot, export->target);
}

static bool rebind_all(const struct loaded_object *object, void *unused)
{
    (void)unused;
    for (size_t table = 0; table < 2; table++)
        for (size_t index = 0; index < object->relocations[table].count; index++)
            rebind(object, &object->relocations[table].entries[index]);
    return false;
}

/* A resolver is told nothing, so each symbol has a few instructions that pass on its index. */
#if defined __x86_64__
#define RESOLVER "endbr64; mov $resolver_index, %edi; jmp exports_resolve"
#elif defined __aarch64__
#define RESOLVER "hint 34; mov w0, #resolver_index; b exports_resolve"
#endif

#ifdef RESOLVER
__attribute__((used)) static ElfW(Addr) exports_resolve(unsigned index)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!loaded_definer(MPI_LIBRARY_SYMBOL))
        return exports[index].wrapper;
    pthread_once(&once, fit_symbols);
    return exports[index].target;
}

/* clang-format off */
__asm__(".pushsection .text\n"
        ".balign " TEXT(RESOLVER_BYTES) "\n"
        "exports_resolvers:\n"
        ".set resolver_index, 0\n"
        ".rept " TEXT(MAX_SYMBOLS) "\n"
        RESOLVER "\n"
        ".balign " TEXT(RESOLVER_BYTES) "\n"
        ".set resolver_index, resolver_index + 1\n"
        ".endr\n"
        ".popsection");
/* clang-format on */
extern const char exports_resolvers[][RESOLVER_BYTES] __attribute__((visibility("hidden")));

static void make_indirect(elf_symbol *symbol, size_t index)
{
    symbol->st_info = ELF64_ST_INFO(STB_GLOBAL, STT_GNU_IFUNC);
    symbol->st_value = (ElfW(Addr))exports_resolvers[index] - self.base;
}
#endif

__attribute__((constructor)) static void fit_exports(void)
{
    loaded_visit(read_self, NULL);
    if (loaded_definer(MPI_LIBRARY_SYMBOL)) {
        fit_symbols();
        loaded_visit(rebind_all, NULL);
        return;
    }
#ifdef RESOLVER
    edit_symbols(make_indirect);
#endif
}

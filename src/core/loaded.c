#include "core/loaded.h"

#include <string.h>

struct visitor {
    bool (*visit)(const struct loaded_object *, void *);
    void *argument;
};

static void read_dynamic_entry(struct loaded_object *object, const ElfW(Dyn) * entry)
{
    /* The loader adds the base only where the section is writable. */
    ElfW(Addr) value = entry->d_un.d_ptr;
    void *pointer = (void *)(value < object->base ? object->base + value : value);
    if (entry->d_tag == DT_SYMTAB)
        object->symbols = pointer;
    else if (entry->d_tag == DT_STRTAB)
        object->names = pointer;
    else if (entry->d_tag == DT_GNU_HASH)
        object->gnu_hash = pointer;
    else if (entry->d_tag == DT_HASH)
        object->sysv_hash = pointer;
    else if (entry->d_tag == DT_RELA || entry->d_tag == DT_JMPREL)
        object->relocations[entry->d_tag == DT_JMPREL].entries = pointer;
    else if (entry->d_tag == DT_RELASZ || entry->d_tag == DT_PLTRELSZ)
        object->relocations[entry->d_tag == DT_PLTRELSZ].count = value / sizeof(elf_relocation);
}

static int visit_one(struct dl_phdr_info *info, size_t size, void *argument)
{
    (void)size;
    const struct visitor *visitor = argument;
    struct loaded_object object = {.path = info->dlpi_name,
                                   .base = info->dlpi_addr,
                                   .segments = info->dlpi_phdr,
                                   .segment_count = info->dlpi_phnum};
    for (size_t index = 0; index < object.segment_count; index++) {
        if (object.segments[index].p_type != PT_DYNAMIC)
            continue;
        const ElfW(Dyn) *entry = (void *)(object.base + object.segments[index].p_vaddr);
        for (; entry->d_tag != DT_NULL; entry++)
            read_dynamic_entry(&object, entry);
    }
    return object.symbols && visitor->visit(&object, visitor->argument);
}

bool loaded_visit(bool (*visit)(const struct loaded_object *, void *), void *argument)
{
    return dl_iterate_phdr(visit_one, &(struct visitor){visit, argument}) != 0;
}

/* DT_GNU_HASH. A bucket names the first of a run of symbols, whose last has an odd hash word. */
struct gnu_hash {
    uint32_t bucket_count, first_symbol;
    const uint32_t *buckets, *words;
};

static struct gnu_hash gnu_hash_of(const struct loaded_object *object)
{
    const uint32_t *header = object->gnu_hash;
    const uint32_t *buckets = header + 4 + header[2] * (sizeof(ElfW(Addr)) / sizeof *header);
    return (struct gnu_hash){header[0], header[1], buckets, buckets + header[0]};
}

size_t loaded_symbol_count(const struct loaded_object *object)
{
    if (!object->gnu_hash)
        return object->sysv_hash ? object->sysv_hash[1] : 0;
    struct gnu_hash table = gnu_hash_of(object);
    uint32_t last = 0;
    for (uint32_t bucket = 0; bucket < table.bucket_count; bucket++)
        last = table.buckets[bucket] > last ? table.buckets[bucket] : last;
    if (!last)
        return table.first_symbol;
    while (!(table.words[last - table.first_symbol] & 1))
        last++;
    return last + 1;
}

static bool defines(const struct loaded_object *object, size_t index, const char *name)
{
    const elf_symbol *symbol = &object->symbols[index];
    return symbol->st_shndx != SHN_UNDEF && strcmp(object->names + symbol->st_name, name) == 0;
}

static elf_symbol *hashed_definition(const struct loaded_object *object, const char *name)
{
    struct gnu_hash table = gnu_hash_of(object);
    uint32_t hash = 5381;
    for (const char *at = name; *at; at++)
        hash = hash * 33 + (unsigned char)*at;
    for (uint32_t index = table.buckets[hash % table.bucket_count]; index; index++) {
        uint32_t word = table.words[index - table.first_symbol];
        if ((word | 1) == (hash | 1) && defines(object, index, name))
            return &object->symbols[index];
        if (word & 1)
            break;
    }
    return NULL;
}

elf_symbol *loaded_definition(const struct loaded_object *object, const char *name)
{
    if (object->gnu_hash)
        return hashed_definition(object, name);
    for (size_t index = 0, count = loaded_symbol_count(object); index < count; index++)
        if (defines(object, index, name))
            return &object->symbols[index];
    return NULL;
}

const char *loaded_import(const struct loaded_object *object,
                          bool (*matches)(const char *name, const void *argument),
                          const void *argument)
{
    for (size_t table = 0; table < 2; table++) {
        for (size_t index = 0; index < object->relocations[table].count; index++) {
            size_t number = ELF64_R_SYM(object->relocations[table].entries[index].r_info);
            const elf_symbol *symbol = &object->symbols[number];
            const char *name = object->names + symbol->st_name;
            if (number && symbol->st_shndx == SHN_UNDEF && matches(name, argument))
                return name;
        }
    }
    return NULL;
}

const ElfW(Phdr) *
    loaded_segment(const struct loaded_object *object, ElfW(Word) type, const void *address)
{
    for (size_t index = 0; index < object->segment_count; index++) {
        const ElfW(Phdr) *segment = &object->segments[index];
        if (segment->p_type == type &&
            (ElfW(Addr))address - object->base - segment->p_vaddr < segment->p_memsz)
            return segment;
    }
    return NULL;
}

bool loaded_is_gpumpi(const struct loaded_object *object)
{
    return loaded_definition(object, "gpumpi_next_symbol") != NULL;
}

struct definer_search {
    const char *name, *path;
};

static bool is_definer(const struct loaded_object *object, void *argument)
{
    struct definer_search *search = argument;
    search->path = object->path;
    return loaded_definition(object, search->name) && !loaded_is_gpumpi(object);
}

const char *loaded_definer(const char *name)
{
    struct definer_search search = {.name = name};
    return loaded_visit(is_definer, &search) ? search.path : NULL;
}

/* A row of the settings table, and the kinds of value that it can hold. For settings*.c only. */
#ifndef GPUMPI_CORE_SETTINGS_VALUE_H
#define GPUMPI_CORE_SETTINGS_VALUE_H

#include <stdbool.h>
#include <stddef.h>

#define KIB ((size_t)1 << 10)

struct setting;

struct value_type {
    /* `text` is trimmed and may be cut up. Returns whether it was acceptable. */
    bool (*parse)(const struct setting *setting, char *text);
    /* In one canonical spelling. */
    void (*print)(const struct setting *setting, char *text, size_t capacity);
};

struct setting {
    const char *name;
    const char *initial;
    const char *help;
    const char *accepted;
    const struct value_type *type;
    void *field;
    /* For a choice, in the order of its enum. For seconds, the words that mean 0. */
    const char *const *words;
    size_t least, most; /* for a size */
    bool shared;        /* All ranks must have the same value. */
};

extern const struct value_type choice_type, size_type, seconds_type, staging_type, report_type;
extern const char *const settings_off_words[];

/* Cuts white space off both ends, in place. */
char *settings_trim(char *text);

#endif

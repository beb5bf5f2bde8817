#include "core/settings.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/error.h"

struct settings settings;

enum {
    MAX_VALUE = 200
};

#define KIB ((size_t)1 << 10)
#define GIB ((size_t)1 << 30)
#define TIB ((size_t)1 << 40)

struct setting;

struct value_type {
    /* `text` is trimmed and may be cut up. Returns whether it was acceptable. */
    bool (*parse)(const struct setting *setting, char *text);
    void (*print)(const struct setting *setting, char *text, size_t capacity);
};

struct setting {
    const char *name;
    const char *initial;
    const char *accepted;
    const struct value_type *type;
    void *field;
    const char *const *words; /* for a choice, in the order of its enum */
    size_t least, most;       /* for a size */
    bool shared;              /* All ranks must have the same value. */
};

static const char *const policy_words[] = {"auto",   "pipeline", "whole", "passthrough",
                                           "forbid", "off",      NULL};
static const char *const family_words[] = {"p2p", "coll", "reduce", "rma", "io", NULL};
static const char *const sync_words[] = {"default", "none", "device", NULL};
static const char *const ipc_words[] = {"user", "own", "off", NULL};

static char *trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    size_t length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text;
}

static int word_index(const char *const *words, char *text)
{
    text = trim(text);
    for (int index = 0; words[index]; index++)
        if (strcasecmp(words[index], text) == 0)
            return index;
    return -1;
}

static bool parse_choice(const struct setting *setting, char *text)
{
    int index = word_index(setting->words, text);
    *(unsigned *)setting->field = (unsigned)index;
    return index >= 0;
}

static void print_choice(const struct setting *setting, char *text, size_t capacity)
{
    snprintf(text, capacity, "%s", setting->words[*(unsigned *)setting->field]);
}

/* Reads digits with an optional fraction. strtod would follow the program's locale. */
static bool parse_decimal(char **text, double *value)
{
    char *at = *text;
    double scale = 1;
    bool digits = false;
    for (*value = 0; isdigit((unsigned char)*at); at++, digits = true)
        *value = *value * 10 + (*at - '0');
    if (*at == '.')
        for (at++; isdigit((unsigned char)*at); at++, digits = true)
            *value += (*at - '0') * (scale /= 10);
    *text = trim(at);
    return digits;
}

static bool parse_size(const struct setting *setting, char *text)
{
    static const char prefixes[] = "kmgt";
    double bytes;
    if (!parse_decimal(&text, &bytes))
        return false;
    const char *prefix = *text ? strchr(prefixes, tolower((unsigned char)*text)) : NULL;
    if (prefix) {
        bytes *= (double)(KIB << (10 * (prefix - prefixes)));
        text += tolower((unsigned char)text[1]) == 'i' ? 2 : 1;
    }
    if ((*text && strcasecmp(text, "b") != 0) || bytes < (double)setting->least ||
        bytes > (double)setting->most)
        return false;
    *(size_t *)setting->field = (size_t)bytes;
    return true;
}

static void print_size(const struct setting *setting, char *text, size_t capacity)
{
    snprintf(text, capacity, "%zu", *(size_t *)setting->field);
}

static bool parse_seconds(const struct setting *setting, char *text)
{
    double *seconds = setting->field;
    return parse_decimal(&text, seconds) && *seconds > 0 && (!*text || strcasecmp(text, "s") == 0);
}

static void print_seconds(const struct setting *setting, char *text, size_t capacity)
{
    snprintf(text, capacity, "%g", *(double *)setting->field);
}

/* "policy", "policy,family=policy,..." or just the overrides, which then modify `auto`. */
static bool parse_staging(const struct setting *setting, char *text)
{
    enum policy *policies = setting->field;
    for (int family = 0; family < FAMILY_COUNT; family++)
        policies[family] = POLICY_AUTO;
    for (bool first = true; text; first = false) {
        char *value = strsep(&text, ",");
        char *name = strchr(value, '=') ? strsep(&value, "=") : NULL;
        int policy = word_index(policy_words, value);
        int named = name ? word_index(family_words, name) : -1;
        if (policy < 0 || (name ? named < 0 : !first))
            return false;
        for (int family = 0; family < FAMILY_COUNT; family++)
            if (!name || family == named)
                policies[family] = (enum policy)policy;
    }
    return true;
}

static void print_staging(const struct setting *setting, char *text, size_t capacity)
{
    const enum policy *policies = setting->field;
    size_t used = (size_t)snprintf(text, capacity, "%s", policy_words[policies[FAMILY_OTHER]]);
    for (int family = 0; family < FAMILY_OTHER && used < capacity; family++)
        if (policies[family] != policies[FAMILY_OTHER])
            used += (size_t)snprintf(text + used, capacity - used, ",%s=%s", family_words[family],
                                     policy_words[policies[family]]);
}

static const struct value_type choice = {parse_choice, print_choice};
static const struct value_type size = {parse_size, print_size};
static const struct value_type seconds = {parse_seconds, print_seconds};
static const struct value_type staging = {parse_staging, print_staging};

static const struct setting table[] = {
    {"GPUMPI_STAGING", "auto",
     "auto, pipeline, whole, passthrough, forbid or off, optionally followed by overrides such as "
     "\",rma=whole\" for the families p2p, coll, reduce, rma and io",
     &staging, settings.staging, .shared = true},
    {"GPUMPI_SYNC", "default", "default, none or device", &choice, &settings.sync,
     .words = sync_words},
    {"GPUMPI_IPC", "user", "user, own or off", &choice, &settings.ipc, .words = ipc_words,
     .shared = true},
    {"GPUMPI_CHUNK_SIZE", "4M", "a size from 4K to 1G, such as 512K or 4MiB", &size,
     &settings.chunk_size, .least = 4 * KIB, .most = GIB, .shared = true},
    {"GPUMPI_PINNED_LIMIT", "256M", "a size from 0 to 1T, such as 64M or 1GiB", &size,
     &settings.pinned_limit, .most = TIB},
    {"GPUMPI_DEVICE_LIMIT", "512M", "a size from 0 to 1T, such as 64M or 1GiB", &size,
     &settings.device_limit, .most = TIB},
    {"GPUMPI_IPC_LIMIT", "4G", "a size from 0 to 1T, such as 64M or 1GiB", &size,
     &settings.ipc_limit, .most = TIB},
    {"GPUMPI_STARTUP_TIMEOUT", "60", "a number of seconds above 0", &seconds,
     &settings.startup_timeout, .shared = false},
};

#define FOR_EACH_SETTING(setting)                                                                  \
    for (const struct setting *setting = table; setting < table + sizeof table / sizeof *table;    \
         setting++)

/* A blank value leaves the setting as it is, as job scripts expect of VARIABLE=. */
static void apply(const struct setting *setting, const char *value)
{
    char copy[MAX_VALUE + 1];
    if (snprintf(copy, sizeof copy, "%s", value) > MAX_VALUE)
        error_stop("%s is longer than %d characters; it accepts %s", setting->name, MAX_VALUE,
                   setting->accepted);
    char *text = trim(copy);
    if (*text && !setting->type->parse(setting, text))
        error_stop("%s=\"%s\" is not valid; it accepts %s", setting->name, value,
                   setting->accepted);
}

void settings_load(void)
{
    FOR_EACH_SETTING(setting)
    {
        const char *value = getenv(setting->name);
        apply(setting, setting->initial);
        if (value)
            apply(setting, value);
    }
}

void settings_describe_shared(char *text, size_t capacity)
{
    size_t used = 0;
    FOR_EACH_SETTING(setting)
    {
        char value[MAX_VALUE];
        if (!setting->shared || used >= capacity)
            continue;
        setting->type->print(setting, value, sizeof value);
        used += (size_t)snprintf(text + used, capacity - used, "%s=%s\n", setting->name, value);
    }
}

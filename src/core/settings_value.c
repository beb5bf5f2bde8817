#include "core/settings_value.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "core/settings.h"

static const char *const policy_words[] = {"auto",   "pipeline", "whole", "passthrough",
                                           "forbid", "off",      NULL};
static const char *const family_words[] = {"p2p", "coll", "reduce", "rma", "io", NULL};
static const char *const on_words[] = {"1", "on", "yes", "true", NULL};
const char *const settings_off_words[] = {"0", "off", "no", "false", NULL};

char *settings_trim(char *text)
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
    text = settings_trim(text);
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
    *text = settings_trim(at);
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
    static const char *const units[] = {"", "K", "M", "G", "T"};
    size_t number = *(size_t *)setting->field;
    size_t unit = 0;
    for (; number && number % KIB == 0 && unit < 4; unit++)
        number /= KIB;
    snprintf(text, capacity, "%zu%s", number, units[unit]);
}

static bool parse_seconds(const struct setting *setting, char *text)
{
    double *seconds = setting->field;
    if (setting->words && word_index(setting->words, text) >= 0) {
        *seconds = 0;
        return true;
    }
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

/* Asking for ".json" keeps a mistyped switch from becoming a file. */
static bool parse_report(const struct setting *setting, char *text)
{
    struct report_setting *report = setting->field;
    const char *extension = strrchr(text, '.');
    if (word_index(settings_off_words, text) >= 0)
        report->form = REPORT_NONE;
    else if (word_index(on_words, text) >= 0)
        report->form = REPORT_TABLE;
    else if (extension && strcasecmp(extension, ".json") == 0)
        report->form = strstr(text, "%r") ? REPORT_RANK_FILES : REPORT_JOB_FILE;
    else
        return false;
    snprintf(report->file, sizeof report->file, "%s", text);
    return true;
}

static void print_report(const struct setting *setting, char *text, size_t capacity)
{
    const struct report_setting *report = setting->field;
    const char *const spellings[] = {"0", "1", report->file, report->file};
    snprintf(text, capacity, "%s", spellings[report->form]);
}

const struct value_type choice_type = {parse_choice, print_choice};
const struct value_type size_type = {parse_size, print_size};
const struct value_type seconds_type = {parse_seconds, print_seconds};
const struct value_type staging_type = {parse_staging, print_staging};
const struct value_type report_type = {parse_report, print_report};

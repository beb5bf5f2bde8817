#include "core/settings.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "core/error.h"
#include "core/settings_file.h"
#include "core/settings_value.h"

struct settings settings;

#define PREFIX "GPUMPI_"
#define GIB (KIB << 20)
#define TIB (KIB << 30)
#define LIMIT "a size from 0 to 1T, such as 64M or 1GiB", &size_type

enum {
    MAX_NAME = 64
};

static const char *const sync_words[] = {"default", "none", "device", "narrow", NULL};
static const char *const ipc_words[] = {"user", "own", "off", NULL};
static const char *const kernel_words[] = {"on", "off", NULL};
static const char *const nccl_words[] = {"off", "on", NULL};
static const char *const host_cuda_words[] = {"detect", "yes", "no", NULL};

static const struct setting table[] = {
    {"GPUMPI_STAGING", "auto", "How device data travels",
     "auto, pipeline, whole, passthrough, forbid or off, optionally followed by overrides such as "
     "\",rma=whole\" for the families p2p, coll, reduce, rma and io",
     &staging_type, settings.staging, .shared = true},
    {"GPUMPI_SYNC", "default", "Which streams' earlier work a call waits for",
     "default, narrow, none or device", &choice_type, &settings.sync, .words = sync_words},
    {"GPUMPI_IPC", "user", "Whose device allocations other ranks may map", "user, own or off",
     &choice_type, &settings.ipc, .words = ipc_words, .shared = true},
    {"GPUMPI_KERNELS", "on", "Whether gpumpi packs and reduces with kernels of its own",
     "on or off", &choice_type, &settings.kernels, .words = kernel_words},
    {"GPUMPI_HOST_CUDA", "detect", "Whether the host MPI takes device pointers",
     "detect, yes or no", &choice_type, &settings.host_cuda, .words = host_cuda_words},
    {"GPUMPI_NCCL", "off", "Whether large blocking collectives go through NCCL", "on or off",
     &choice_type, &settings.nccl, .words = nccl_words, .shared = true},
    {"GPUMPI_CHUNK_SIZE", "4M", "The largest piece of a pipelined message",
     "a size from 4K to 1G, such as 512K or 4MiB", &size_type, &settings.chunk_size,
     .least = 4 * KIB, .most = GIB, .shared = true},
    {"GPUMPI_PINNED_LIMIT", "256M", "The most host memory that a rank pins", LIMIT,
     &settings.pinned_limit, .most = TIB},
    {"GPUMPI_DEVICE_LIMIT", "512M", "The most device memory that a rank allocates", LIMIT,
     &settings.device_limit, .most = TIB},
    {"GPUMPI_IPC_LIMIT", "1T", "The most memory of other ranks that a rank keeps mapped", LIMIT,
     &settings.ipc_limit, .most = TIB},
    {"GPUMPI_STARTUP_TIMEOUT", "60", "How long MPI_Init waits for gpumpi on the other ranks",
     "a number of seconds above 0", &seconds_type, &settings.startup_timeout, .shared = false},
    {"GPUMPI_FINALIZE_TIMEOUT", "10", "How long MPI_Finalize waits for a sender that may have gone",
     "a number of seconds above 0", &seconds_type, &settings.finalize_timeout, .shared = false},
    {"GPUMPI_REPORT", "0", "What MPI_Finalize reports",
     "0, 1 for a table, or a file name ending in .json, where %r stands for the rank", &report_type,
     &settings.report, .shared = true},
    {"GPUMPI_WATCHDOG", "0", "How long a call may last before the rank says what it waits for",
     "a number of seconds, or 0 for never", &seconds_type, &settings.watchdog,
     .words = settings_off_words},
};

static const struct setting *const table_end = table + sizeof table / sizeof *table;

/* The simulated driver's variables, and those by which package managers name the prefix. */
static const char *const foreign_names[] = {PREFIX "SIM_",
                                            PREFIX "ROOT=", PREFIX "DIR=", PREFIX "HOME="};

static const struct setting *find(const char *name, int (*compare)(const char *, const char *))
{
    for (const struct setting *setting = table; setting < table_end; setting++)
        if (compare(setting->name, name) == 0)
            return setting;
    return NULL;
}

/* A blank value leaves the setting as it is, as job scripts expect of VARIABLE=. */
static void apply(const char *place, const struct setting *setting, const char *value)
{
    char copy[SETTINGS_MAX_VALUE + 1];
    if (snprintf(copy, sizeof copy, "%s", value) > SETTINGS_MAX_VALUE)
        error_stop("%s%s is longer than %d characters; it accepts %s", place, setting->name,
                   SETTINGS_MAX_VALUE, setting->accepted);
    char *text = settings_trim(copy);
    if (*text && !setting->type->parse(setting, text))
        error_stop("%s%s=\"%s\" is not valid; it accepts %s", place, setting->name, value,
                   setting->accepted);
}

static void apply_from_file(const char *place, const char *name, const char *value)
{
    const struct setting *setting = find(name, strcasecmp);
    if (setting)
        apply(place, setting, value);
}

void settings_load(void)
{
    for (const struct setting *setting = table; setting < table_end; setting++)
        apply("", setting, setting->initial);
    settings_file_read(apply_from_file);
    for (const struct setting *setting = table; setting < table_end; setting++) {
        const char *value = getenv(setting->name);
        if (value)
            apply("", setting, value);
    }
}

bool settings_parse_sync(char *text, enum sync_mode *mode)
{
    return choice_type.parse(&(struct setting){.field = mode, .words = sync_words}, text);
}

const char *settings_sync_word(enum sync_mode mode)
{
    return sync_words[mode];
}

/* The fewest insertions, deletions and replacements between the two, ignoring case. */
static size_t edit_distance(const char *known, const char *typed)
{
    size_t length = strlen(known);
    size_t row[MAX_NAME + 1];
    for (size_t column = 0; column <= length; column++)
        row[column] = column;
    for (; *typed; typed++) {
        size_t diagonal = row[0]++;
        for (size_t column = 1; column <= length; column++) {
            size_t replaced = diagonal + (known[column - 1] != toupper((unsigned char)*typed));
            diagonal = row[column];
            size_t gapped = 1 + (diagonal < row[column - 1] ? diagonal : row[column - 1]);
            row[column] = replaced < gapped ? replaced : gapped;
        }
    }
    return row[length];
}

static void warn_with_nearest(const char *place, const char *name)
{
    const struct setting *nearest = table;
    for (const struct setting *setting = table; setting < table_end; setting++)
        if (edit_distance(setting->name, name) < edit_distance(nearest->name, name))
            nearest = setting;
    error_warn("%s%s is not a setting and is ignored; the nearest is %s", place, name,
               nearest->name);
}

static void warn_from_file(const char *place, const char *name, const char *value)
{
    (void)value;
    if (!find(name, strcasecmp))
        warn_with_nearest(place, name);
}

static bool is_foreign(const char *entry)
{
    for (size_t index = 0; index < sizeof foreign_names / sizeof *foreign_names; index++)
        if (strncmp(entry, foreign_names[index], strlen(foreign_names[index])) == 0)
            return true;
    return strncasecmp(entry, PREFIX, strlen(PREFIX)) != 0;
}

void settings_warn_of_unknown(void)
{
    settings_file_read(warn_from_file);
    for (char **entry = environ; entry && *entry; entry++) {
        if (is_foreign(*entry))
            continue;
        char name[MAX_NAME];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(*entry, "="), *entry);
        if (!find(name, strcmp))
            warn_with_nearest("", name);
    }
}

void settings_describe_shared(char *text, size_t capacity)
{
    size_t used = 0;
    for (const struct setting *setting = table; setting < table_end; setting++) {
        char value[SETTINGS_MAX_VALUE + 1];
        if (!setting->shared || used >= capacity)
            continue;
        setting->type->print(setting, value, sizeof value);
        used += (size_t)snprintf(text + used, capacity - used, "%s=%s\n", setting->name, value);
    }
}

void settings_print(FILE *out)
{
    const char *path = settings_file_path();
    fprintf(out, "Site file    %s%s\n\n", path, access(path, F_OK) == 0 ? "" : " (absent)");
    for (const struct setting *setting = table; setting < table_end; setting++) {
        char value[SETTINGS_MAX_VALUE + 1];
        setting->type->print(setting, value, sizeof value);
        fprintf(out, "%s=%s (default %s%s)\n    %s: %s.\n", setting->name, value, setting->initial,
                setting->shared ? "; the same on every rank" : "", setting->help,
                setting->accepted);
    }
}

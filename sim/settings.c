#include "settings.h"

#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "call.h"

struct sim_settings settings;

enum {
    MAX_VALUE = 2048
};

static _Noreturn void refuse(const char *name, const char *accepted)
{
    say("%s='%.200s' is not valid; use %s", name, getenv(name), accepted);
    _exit(2);
}

/* The value in lower case without white space. False if that leaves nothing. */
static bool read_text(const char *name, char text[MAX_VALUE])
{
    size_t length = 0;
    for (const char *c = getenv(name); c && *c; c++) {
        if (length == MAX_VALUE - 1)
            refuse(name, "a shorter value");
        if (!isspace((unsigned char)*c))
            text[length++] = (char)tolower((unsigned char)*c);
    }
    text[length] = '\0';
    return length > 0;
}

/* Returns what follows the digits, or NULL if there is no number. */
static const char *parse_number(const char *text, uint64_t *number)
{
    char *rest;
    errno = 0;
    *number = strtoull(text, &rest, 10);
    return isdigit((unsigned char)*text) && !errno ? rest : NULL;
}

static uint64_t read_number(const char *name, uint64_t fallback, uint64_t most)
{
    char text[MAX_VALUE];
    uint64_t number;
    if (!read_text(name, text))
        return fallback;
    const char *rest = parse_number(text, &number);
    if (!rest || *rest || number > most) {
        (void)snprintf(text, sizeof text, "a whole number from 0 to %ju", (uintmax_t)most);
        refuse(name, text);
    }
    return number;
}

static size_t read_bytes(const char *name, size_t fallback)
{
    static const char units[] = "kmg";
    char text[MAX_VALUE];
    uint64_t number;
    if (!read_text(name, text))
        return fallback;
    const char *rest = parse_number(text, &number);
    const char *unit = rest && *rest ? strchr(units, *rest) : NULL;
    int shift = unit ? 10 * (int)(unit - units + 1) : 0;
    if (unit)
        rest += rest[1] == 'i' ? 2 : 1;
    if (!rest || (*rest && strcmp(rest, "b") != 0) || number > (128ULL << 30) >> shift)
        refuse(name, "a size such as 512M or 4GiB, up to 128G");
    return number << shift;
}

/* The first of the three words is the default. */
static int read_word(const char *name, const char *a, const char *b, const char *c)
{
    const char *words[] = {a, b, c};
    char text[MAX_VALUE];
    if (!read_text(name, text))
        return 0;
    for (int i = 0; i < 3; i++)
        if (strcmp(text, words[i]) == 0)
            return i;
    (void)snprintf(text, sizeof text, "%s, %s or %s", a, b, c);
    refuse(name, text);
}

static bool parse_failure(char *text, struct failure *failure)
{
    char *when = strchr(text, ':');
    if (!when)
        return false;
    *when++ = '\0';
    if (strcmp(text, "any") != 0 && !call_find(text))
        return false;
    (void)snprintf(failure->call, sizeof failure->call, "%.*s", (int)strcspn(text, "_"), text);
    const char *rest = parse_number(strcmp(when, "all") == 0 ? "1+" : when, &failure->first);
    failure->last = rest && *rest ? UINT64_MAX : failure->first;
    return rest && failure->first > 0 && (!*rest || strcmp(rest, "+") == 0);
}

static void read_failures(const char *name)
{
    char text[MAX_VALUE];
    char *position;
    if (!read_text(name, text))
        return;
    for (char *item = strtok_r(text, ",", &position); item; item = strtok_r(NULL, ",", &position))
        if (settings.failure_count == MAX_FAILURES ||
            !parse_failure(item, &settings.failures[settings.failure_count++]))
            refuse(name, "up to 32 of CALL:N, CALL:N+ or CALL:all, separated by commas, where "
                         "CALL is a simulated driver function or 'any' and N counts from 1");
}

enum ordinary_memory settings_read_ordinary(void)
{
    return read_word("GPUMPI_SIM_ORDINARY", "host", "device", "managed");
}

void settings_read(void)
{
    settings.devices = (int)read_number("GPUMPI_SIM_DEVICES", 2, MAX_DEVICES);
    settings.memory = read_bytes("GPUMPI_SIM_MEMORY", (size_t)32 << 30);
    settings.version = (int)read_number("GPUMPI_SIM_VERSION", CUDA_VERSION, CUDA_VERSION);
    settings.seed = read_number("GPUMPI_SIM_SEED", 1, UINT64_MAX);
    settings.delay = read_number("GPUMPI_SIM_DELAY", 100, 3600000000U);
    settings.gpu = read_word("GPUMPI_SIM_GPU", "shared", "peer", "isolated");
    settings.ordinary = settings_read_ordinary();
    settings.fail_from = getenv("GPUMPI_SIM_FAIL_FROM");
    read_failures("GPUMPI_SIM_FAIL");
}

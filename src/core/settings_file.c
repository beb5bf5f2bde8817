#include "core/settings_file.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "core/paths.h"
#include "core/settings_value.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

enum {
    MAX_LINE = 2048
};

const char *settings_file_path(void)
{
    static char path[2 * PATH_MAX];
    char library[PATH_MAX], folder[PATH_MAX];
    Dl_info self;
    if (*path || !dladdr(path, &self) || !realpath(self.dli_fname, library))
        return path;
    *strrchr(library, '/') = '\0';
    snprintf(path, sizeof path, "%s/" LIB_TO_SYSCONF, library);
    if (realpath(path, folder))
        snprintf(path, sizeof path, "%s", folder);
    size_t length = strlen(path);
    snprintf(path + length, sizeof path - length, "/gpumpi.conf");
    return path;
}

static char *skip_prefix(char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : text;
}

/* Takes off quotes and a trailing comment, as a shell would. Returns NULL for unmatched quotes. */
static char *bare_value(char *text)
{
    char *start = text + strspn(text, " \t");
    if (*start == '"' || *start == '\'') {
        char *end = strchr(start + 1, *start);
        if (!end)
            return NULL;
        *end = '\0';
        const char *rest = settings_trim(end + 1);
        return !*rest || *rest == '#' ? start + 1 : NULL;
    }
    for (char *hash = strchr(text, '#'); hash; hash = strchr(hash + 1, '#')) {
        if (hash > text && (hash[-1] == ' ' || hash[-1] == '\t')) {
            *hash = '\0';
            break;
        }
    }
    return settings_trim(start);
}

/* Takes any of the three kinds of line end. Returns false at the end of the file. */
static bool read_line(FILE *file, const char *place, char line[MAX_LINE])
{
    size_t length = 0;
    int byte;
    while ((byte = getc(file)) != EOF && byte != '\n' && byte != '\r') {
        if (byte == '\0')
            error_stop("%sthis is not plain text; save the file as UTF-8", place);
        if (length == MAX_LINE - 1)
            error_stop("%sthe line is longer than %d characters", place, MAX_LINE - 1);
        line[length++] = (char)byte;
    }
    if (byte == '\r' && (byte = getc(file)) != '\n')
        ungetc(byte, file);
    if (ferror(file))
        error_stop("%scannot read the file: %m", place);
    line[length] = '\0';
    return length > 0 || byte != EOF;
}

void settings_file_read(void (*take)(const char *place, const char *name, const char *value))
{
    const char *path = settings_file_path();
    FILE *file = fopen(path, "re");
    if (!file && errno != ENOENT && errno != ENOTDIR)
        error_stop("cannot read %s: %m", path);
    if (!file)
        return;

    char place[3 * PATH_MAX], line[MAX_LINE];
    for (int number = 1;; number++) {
        snprintf(place, sizeof place, "%s:%d: ", path, number);
        if (!read_line(file, place, line))
            break;
        char *rest = settings_trim(skip_prefix(line, BYTE_ORDER_MARK));
        if (!*rest || *rest == '#')
            continue;
        char *name = settings_trim(skip_prefix(strsep(&rest, "="), "export "));
        if (!rest)
            error_stop("%s\"%s\" is not of the form NAME=value", place, name);
        const char *value = bare_value(rest);
        if (!value)
            error_stop("%sthe quotes in the value of %s do not match", place, name);
        take(place, name, value);
    }
    fclose(file);
}

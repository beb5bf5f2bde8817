#include "enqueue/info.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "enqueue/enqueue.h"

#define SPACES " \t\r\n"

/* Two digits for each byte, in the order of memory. Some versions of MPICH write runs of zeroes in
 * a form of their own, so their function is never used. */
static int set_hex(MPI_Info info, const char *key, const unsigned char *value, int size)
{
    char text[MPI_MAX_INFO_VAL];
    const int most = (MPI_MAX_INFO_VAL - 1) / 2;
    if (!value || size < 1 || size > most)
        return fail(MPI_ERR_ARG, "value: must point to between 1 and %d bytes", most);
    for (size_t index = 0; index < (size_t)size; index++)
        (void)snprintf(text + 2 * index, 3, "%02X", value[index]);
    return host.Info_set(info, key, text);
}

int enqueue_info_set_hex(MPI_Info info, const char *key, const void *value, int size)
{
    return error_raise(&(struct origin){.call = "MPIX_Info_set_hex"},
                       set_hex(info, key, value, size));
}

int info_get_trimmed(MPI_Info info, const char *key, char *text, size_t capacity)
{
    char whole[MPI_MAX_INFO_VAL + 1];
    int found = 0;
    if (info != MPI_INFO_NULL)
        TRY(host.Info_get(info, key, MPI_MAX_INFO_VAL, whole, &found));
    const char *first = found ? whole + strspn(whole, SPACES) : "";
    size_t length = strlen(first);
    while (length && strchr(SPACES, first[length - 1]))
        length--;
    (void)snprintf(text, capacity, "%.*s", (int)length, first);
    return 0;
}

int info_get_hex(MPI_Info info, const char *key, void *value, size_t size)
{
    char text[64];
    TRY(info_get_trimmed(info, key, text, sizeof text));
    if (strlen(text) != 2 * size || strspn(text, "0123456789abcdefABCDEF") != 2 * size)
        return fail(MPI_ERR_INFO_VALUE,
                    "info: \"%s\" is \"%s\", not %zu bytes in hexadecimal; set it with "
                    "MPIX_Info_set_hex(info, \"%s\", &stream, sizeof stream)",
                    key, text, size, key);
    for (size_t index = 0; index < size; index++) {
        const char digits[] = {text[2 * index], text[2 * index + 1], '\0'};
        ((unsigned char *)value)[index] = (unsigned char)strtoul(digits, NULL, 16);
    }
    return 0;
}

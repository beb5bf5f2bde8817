#include "core/report_write.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "config.h"
#include "core/job.h"
#include "core/settings.h"
#include "core/tally.h"

enum {
    JSON_FORMAT = 1,
    SITES_IN_TABLE = 8
};

static const struct {
    const char *reason, *remedy;
} advice[FALLBACK_COUNT] = {
    [FALLBACK_SPILL] = {"a large send was copied to host memory, because its receiver was slow or "
                        "the sender entered a blocking call",
                        "post receives early, and complete sends before collectives"},
    [FALLBACK_PINNED_LIMIT] = {"pageable memory was used, because the pinned limit was reached",
                               "raise GPUMPI_PINNED_LIMIT"},
    [FALLBACK_PIN_REFUSED] = {"pageable memory was used, because the driver would not pin more",
                              "free host memory, or raise the limit on locked memory"},
    [FALLBACK_DEVICE_MEMORY] = {"no device buffer could be had",
                                "raise GPUMPI_DEVICE_LIMIT, or leave more of the GPU free"},
    [FALLBACK_SHARED_MEMORY] = {"no shared memory could be had",
                                "enlarge /dev/shm, and let the ranks of a node share it"},
    [FALLBACK_IPC_REFUSED] = {"another rank's device memory could not be mapped",
                              "let each rank see all GPUs of its node, raise GPUMPI_IPC_LIMIT, "
                              "or set GPUMPI_IPC=off"},
    [FALLBACK_NO_KERNELS] = {"the kernels did not load, so the CPU packed and reduced",
                             "add this GPU to configure's --with-cuda-arch"},
};

/* Whether rank 0 writes for all. Without the roll call, other ranks may lack gpumpi. */
static bool merged;
static FILE *json;

static const char *route_name(enum route route)
{
    return route == ROUTE_COUNT ? "none" : route_names[route];
}

static double milliseconds(unsigned long long nanoseconds)
{
    return (double)nanoseconds / 1e6;
}

static void print_calls(FILE *out, const struct tally_list *calls)
{
    unsigned long long total = 0;
    for (int index = 0; index < calls->count; index++)
        total += calls->lines[index].nanoseconds;
    fprintf(out, "  %-28s %-11s %10s %12s %10s %15s\n", "call", "route", "calls", "ms", "transfers",
            "bytes");
    for (const struct tally_line *line = calls->lines; line < calls->lines + calls->count; line++)
        if (line->route != ROUTE_COUNT || line->nanoseconds >= total / 100)
            fprintf(out, "  %-28s %-11s %10llu %12.3f %10llu %15llu\n", line->name,
                    route_name(line->route), line->calls, milliseconds(line->nanoseconds),
                    line->transfers, line->bytes);
}

static void print_table(FILE *out, const struct tally *tally)
{
    if (merged)
        fprintf(out, "gpumpi report: sums over %d ranks\n", job.size);
    else
        fprintf(out, "gpumpi report: rank %d\n", job.rank);
    print_calls(out, &tally->calls);

    const struct totals *totals = &tally->totals;
    fprintf(out, "  waited for the program's GPU work: %.3f ms\n  peak MiB on one rank:",
            milliseconds(totals->user_wait));
    for (int gauge = 0; gauge < GAUGE_COUNT; gauge++)
        fprintf(out, "%s %s %.1f", gauge ? "," : "", gauge_names[gauge],
                (double)totals->peaks[gauge] / (1 << 20));
    fputc('\n', out);

    for (int index = 0; index < tally->sites.count && index < SITES_IN_TABLE; index++) {
        const struct tally_line *site = &tally->sites.lines[index];
        fprintf(out, "%s  %10.3f ms %10llu calls  %s\n", index ? "" : "  busiest call sites:\n",
                milliseconds(site->nanoseconds), site->calls, site->name);
    }
    for (int fallback = 0; fallback < FALLBACK_COUNT; fallback++)
        if (totals->fallbacks[fallback])
            fprintf(out, "  fallback %s, %llu times: %s\n    remedy: %s\n",
                    fallback_names[fallback], totals->fallbacks[fallback], advice[fallback].reason,
                    advice[fallback].remedy);
}

/* One write, so that the tables of different ranks do not interleave. */
static void write_table(const struct tally *tally)
{
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    if (!out)
        return;
    print_table(out, tally);
    fclose(out);
    fputs(text, stderr);
    free(text);
}

/* Bytes outside ASCII are escaped one by one, since a file's name need not be UTF-8. */
static void write_string(const char *text)
{
    fputc('"', json);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        fprintf(json, *at < ' ' || *at > '~' || *at == '"' || *at == '\\' ? "\\u%04x" : "%c", *at);
    fputc('"', json);
}

static void write_lines(const char *key, const struct tally_list *list, bool with_routes)
{
    fprintf(json, "  \"%s\": [", key);
    for (const struct tally_line *line = list->lines; line < list->lines + list->count; line++) {
        fprintf(json, "%s\n    {\"name\": ", line == list->lines ? "" : ",");
        write_string(line->name);
        if (with_routes)
            fprintf(json, ", \"route\": \"%s\", \"transfers\": %llu, \"bytes\": %llu",
                    route_name(line->route), line->transfers, line->bytes);
        fprintf(json, ", \"calls\": %llu, \"nanoseconds\": %llu}", line->calls, line->nanoseconds);
    }
    fputs("],\n", json);
}

/* Every number is whole, because printf's decimal point follows the program's locale. */
static void write_json(const struct tally *tally)
{
    const struct totals *totals = &tally->totals;
    fprintf(json, "{\n  \"format\": %d,\n  \"version\": \"%s\",\n  \"ranks\": %d,\n", JSON_FORMAT,
            PACKAGE_VERSION, job.size);
    if (!merged)
        fprintf(json, "  \"rank\": %d,\n", job.rank);
    write_lines("calls", &tally->calls, true);
    write_lines("sites", &tally->sites, false);
    fprintf(json, "  \"gpu_wait_nanoseconds\": %llu,\n  \"peak_bytes\": {", totals->user_wait);
    for (int gauge = 0; gauge < GAUGE_COUNT; gauge++)
        fprintf(json, "%s\"%s\": %llu", gauge ? ", " : "", gauge_names[gauge],
                totals->peaks[gauge]);
    fputs("},\n  \"fallbacks\": [", json);
    for (int fallback = 0, written = 0; fallback < FALLBACK_COUNT; fallback++)
        if (totals->fallbacks[fallback])
            fprintf(json,
                    "%s\n    {\"name\": \"%s\", \"count\": %llu, \"reason\": \"%s\", "
                    "\"remedy\": \"%s\"}",
                    written++ ? "," : "", fallback_names[fallback], totals->fallbacks[fallback],
                    advice[fallback].reason, advice[fallback].remedy);
    fputs("]\n}\n", json);
    if (ferror(json) | fclose(json))
        error_warn("GPUMPI_REPORT: cannot write %s: %m", settings.report.file);
}

// NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature.
static void merge_operation(void *from, void *into, int *count, MPI_Datatype *type)
{
    (void)count, (void)type;
    tally_merge(into, from);
}

static void merge_on_rank_0(struct tally *tally)
{
    MPI_Datatype type;
    MPI_Op operation;
    host.Type_contiguous(sizeof *tally, MPI_BYTE, &type);
    host.Type_commit(&type);
    host.Op_create(merge_operation, true, &operation);
    host.Reduce(job.rank == 0 ? MPI_IN_PLACE : tally, job.rank == 0 ? tally : NULL, 1, type,
                operation, 0, job.world);
    host.Op_free(&operation);
    host.Type_free(&type);
}

static void write_report(void)
{
    struct tally *tally = tally_finish();
    if (merged)
        merge_on_rank_0(tally);
    tally_sort(tally);
    if (json)
        write_json(tally);
    else if (!merged || job.rank == 0)
        write_table(tally);
    free(tally);
}

static void open_json(void)
{
    char path[PATH_MAX];
    size_t used = 0;
    for (const char *at = settings.report.file; *at && used < sizeof path; at++) {
        if (at[0] == '%' && at[1] == 'r') {
            used += (size_t)snprintf(path + used, sizeof path - used, "%d", job.rank);
            at++;
        } else {
            used += (size_t)snprintf(path + used, sizeof path - used, "%c", *at);
        }
    }
    if (used >= sizeof path)
        error_stop("GPUMPI_REPORT: the file's name is longer than %d characters", PATH_MAX - 1);
    json = fopen(path, "we");
    if (!json)
        error_stop("GPUMPI_REPORT: cannot write %s: %m", path);
}

void report_write_at_finalize(void)
{
    merged = job.agreed && settings.report.form != REPORT_RANK_FILES;
    if (settings.report.form == REPORT_JOB_FILE && !job.agreed && job.size > 1)
        error_stop("GPUMPI_REPORT: under this GPUMPI_STAGING each rank writes its own report; put "
                   "%%r in the file's name");
    if (settings.report.form != REPORT_TABLE && (!merged || job.rank == 0))
        open_json();
    job_on_finalize(write_report);
}

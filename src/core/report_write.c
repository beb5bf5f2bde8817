#include "core/report_write.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "config.h"
#include "core/advice.h"
#include "core/job.h"
#include "core/settings.h"
#include "core/tally.h"

enum {
    JSON_FORMAT = 1,
    SITES_IN_TABLE = 8,
    SHORTEST_ADVISED_WAIT = 1000 * 1000 /* nanoseconds */
};

static FILE *json;

/* Whether rank 0 writes for all. Without the roll call, other ranks may lack gpumpi. */
static bool is_merged(void)
{
    return job.agreed && settings.report.form != REPORT_RANK_FILES;
}

static const char *route_name(enum route route)
{
    return route == ROUTE_COUNT ? "none" : route_names[route];
}

static double milliseconds(unsigned long long nanoseconds)
{
    return (double)nanoseconds / 1e6;
}

static double mebibytes(unsigned long long bytes)
{
    return (double)bytes / (1 << 20);
}

static unsigned long long time_in_mpi(const struct tally *tally)
{
    unsigned long long total = 0;
    for (int index = 0; index < tally->calls.count; index++)
        total += tally->calls.lines[index].nanoseconds;
    return total;
}

static void print_calls(FILE *out, const struct tally *tally)
{
    const struct tally_list *calls = &tally->calls;
    unsigned long long least = time_in_mpi(tally) / 100;
    fprintf(out, "  %-28s %-11s %10s %12s %10s %15s %12s\n", "call", "route", "calls", "ms",
            "transfers", "bytes", "ms in waits");
    for (const struct tally_line *line = calls->lines; line < calls->lines + calls->count; line++) {
        if (line->route == ROUTE_COUNT && line->nanoseconds + line->wait_nanoseconds < least)
            continue;
        fprintf(out, "  %-28s %-11s %10llu %12.3f %10llu %15llu", line->name,
                route_name(line->route), line->calls, milliseconds(line->nanoseconds),
                line->transfers, line->bytes);
        if (line->wait_nanoseconds)
            fprintf(out, " %12.3f", milliseconds(line->wait_nanoseconds));
        fputc('\n', out);
    }
}

static void print_sites(FILE *out, const struct tally_list *sites)
{
    for (int index = 0; index < sites->count && index < SITES_IN_TABLE; index++) {
        const struct tally_line *site = &sites->lines[index];
        fprintf(out, "%s  %10.3f ms %10llu calls  %s\n", index ? "" : "  busiest call sites:\n",
                milliseconds(site->nanoseconds + site->wait_nanoseconds), site->calls, site->name);
    }
}

/* Ends a line whose beginning says how much was lost. */
static void print_advice(FILE *out, const struct advice *advice)
{
    fprintf(out, ": %s\n    remedy: %s\n", advice->reason, advice->remedy);
}

static void print_losses(FILE *out, const struct tally *tally)
{
    const struct totals *totals = &tally->totals;
    for (int index = 0; index < tally->detours.count; index++) {
        const struct tally_line *line = &tally->detours.lines[index];
        fprintf(out, "  detour %s in %s, %llu times, %.1f MiB", detour_advice[line->detour].name,
                line->name, line->transfers, mebibytes(line->bytes));
        print_advice(out, &detour_advice[line->detour]);
    }
    for (int fallback = 0; fallback < FALLBACK_COUNT; fallback++) {
        if (!totals->fallbacks[fallback])
            continue;
        fprintf(out, "  fallback %s, %llu times", fallback_advice[fallback].name,
                totals->fallbacks[fallback]);
        print_advice(out, &fallback_advice[fallback]);
    }
    if (totals->evictions) {
        fprintf(out, "  evicted mappings, %llu times, %.1f MiB", totals->evictions,
                mebibytes(totals->evicted_bytes));
        print_advice(out, &eviction_advice);
    }
    for (int wait = 0; wait < GPU_WAIT_COUNT; wait++) {
        unsigned long long waited = totals->gpu_waits[wait];
        if (waited < SHORTEST_ADVISED_WAIT || waited < time_in_mpi(tally) / 100)
            continue;
        fprintf(out, "  wait %s, %.3f ms", gpu_wait_advice[wait].name, milliseconds(waited));
        print_advice(out, &gpu_wait_advice[wait]);
    }
}

static void print_table(FILE *out, const struct tally *tally)
{
    if (is_merged())
        fprintf(out, "gpumpi report: sums over %d ranks\n", job.size);
    else
        fprintf(out, "gpumpi report: rank %d\n", job.rank);
    print_calls(out, tally);

    const struct totals *totals = &tally->totals;
    fprintf(out, "  waited for the program's GPU work: %.3f ms\n  peak MiB on one rank:",
            milliseconds(totals->gpu_waits[GPU_WAIT_DEFAULT_STREAM]));
    for (int gauge = 0; gauge < GAUGE_COUNT; gauge++)
        fprintf(out, "%s %s %.1f", gauge ? "," : "", gauge_names[gauge],
                mebibytes(totals->peaks[gauge]));
    fputc('\n', out);
    print_sites(out, &tally->sites);
    print_losses(out, tally);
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
        fprintf(json, ", \"calls\": %llu, \"nanoseconds\": %llu, \"wait_nanoseconds\": %llu}",
                line->calls, line->nanoseconds, line->wait_nanoseconds);
    }
    fputs("],\n", json);
}

/* Begins the object that comes after `written` others in a list. The caller adds its figures. */
static void write_advice(const struct advice *advice, int written)
{
    fprintf(json, "%s\n    {\"name\": \"%s\", \"reason\": ", written ? "," : "", advice->name);
    write_string(advice->reason);
    fputs(", \"remedy\": ", json);
    write_string(advice->remedy);
}

static void write_losses(const struct tally *tally)
{
    const struct totals *totals = &tally->totals;
    fputs("  \"detours\": [", json);
    for (int index = 0; index < tally->detours.count; index++) {
        const struct tally_line *line = &tally->detours.lines[index];
        write_advice(&detour_advice[line->detour], index);
        fprintf(json, ", \"call\": \"%s\", \"transfers\": %llu, \"bytes\": %llu}", line->name,
                line->transfers, line->bytes);
    }
    fputs("],\n  \"fallbacks\": [", json);
    for (int fallback = 0, written = 0; fallback < FALLBACK_COUNT; fallback++) {
        if (!totals->fallbacks[fallback])
            continue;
        write_advice(&fallback_advice[fallback], written++);
        fprintf(json, ", \"count\": %llu}", totals->fallbacks[fallback]);
    }
    fputs("],\n  \"gpu_waits\": [", json);
    for (int wait = 0, written = 0; wait < GPU_WAIT_COUNT; wait++) {
        if (!totals->gpu_waits[wait])
            continue;
        write_advice(&gpu_wait_advice[wait], written++);
        fprintf(json, ", \"nanoseconds\": %llu}", totals->gpu_waits[wait]);
    }
    fputs("],\n  \"evictions\": [", json);
    if (totals->evictions) {
        write_advice(&eviction_advice, 0);
        fprintf(json, ", \"count\": %llu, \"bytes\": %llu}", totals->evictions,
                totals->evicted_bytes);
    }
    fputs("]\n", json);
}

/* Every number is whole, because printf's decimal point follows the program's locale. */
static void write_json(const struct tally *tally)
{
    const struct totals *totals = &tally->totals;
    fprintf(json, "{\n  \"format\": %d,\n  \"version\": \"%s\",\n  \"ranks\": %d,\n", JSON_FORMAT,
            PACKAGE_VERSION, job.size);
    if (!is_merged())
        fprintf(json, "  \"rank\": %d,\n", job.rank);
    write_lines("calls", &tally->calls, true);
    write_lines("sites", &tally->sites, false);
    fprintf(json, "  \"gpu_wait_nanoseconds\": %llu,\n  \"peak_bytes\": {",
            totals->gpu_waits[GPU_WAIT_DEFAULT_STREAM]);
    for (int gauge = 0; gauge < GAUGE_COUNT; gauge++)
        fprintf(json, "%s\"%s\": %llu", gauge ? ", " : "", gauge_names[gauge],
                totals->peaks[gauge]);
    fputs("},\n", json);
    write_losses(tally);
    fputs("}\n", json);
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
    if (is_merged())
        merge_on_rank_0(tally);
    tally_arrange(tally);
    if (json)
        write_json(tally);
    else if (!is_merged() || job.rank == 0)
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
    if (settings.report.form == REPORT_JOB_FILE && !job.agreed && job.size > 1)
        error_stop("GPUMPI_REPORT: under this GPUMPI_STAGING each rank writes its own report; put "
                   "%%r in the file's name");
    if (settings.report.form != REPORT_TABLE && (!is_merged() || job.rank == 0))
        open_json();
    job_on_finalize(write_report);
}

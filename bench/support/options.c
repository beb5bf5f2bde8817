#include "options.h"

#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    BAD_USAGE = 2
};

static bool can_use(const struct measure *measure, enum kind kind)
{
    return measure->kinds == 0 || (measure->kinds & 1U << kind);
}

/* The sizes in `asked` that the measure can take or, if none is asked for, its own. */
static struct sizes sizes_for(const struct measure *measure, const struct sizes *asked)
{
    struct sizes sizes = {0};
    for (size_t i = 0; i < asked->count; i++)
        if (asked->bytes[i] >= measure->smallest && asked->bytes[i] <= measure->largest)
            sizes.bytes[sizes.count++] = asked->bytes[i];
    if (asked->count > 0)
        return sizes;

    size_t growth = measure->growth ? measure->growth : 4;
    for (size_t size = measure->smallest; size < measure->largest && sizes.count < MOST_SIZES - 1;
         size *= growth)
        sizes.bytes[sizes.count++] = size;
    sizes.bytes[sizes.count++] = measure->largest;
    return sizes;
}

static void print_help(const char *program, const struct measure *measures, size_t count)
{
    printf("Usage: mpiexec -n RANKS %s [OPTION]... [MEASURE[:KIND][@LIST]]...\n"
           "Prints one line of JSON for each size of each measure; by default, of all measures.\n\n"
           "  --sizes LIST   such as 8,64K,1M:64M, where a range doubles; sizes outside a\n"
           "                 measure's own range are left out, and @LIST is for one measure\n"
           "  --seconds S    time to spend on each size (0.03)\n"
           "  --list         describe the measures in JSON\n\n"
           "KIND is device (the default), by-hand, host, pool, vmm, managed, large (cut from an\n"
           "allocation of 8 GiB) or mixed (host memory on odd ranks). MEASURE is:\n",
           program);
    for (size_t i = 0; i < count; i++)
        printf("  %-26s %s (%d ranks)\n", measures[i].name, measures[i].summary, measures[i].ranks);
}

static void print_description(const struct options *options, const struct measure *measure)
{
    printf("{\"measure\": \"%s\", \"summary\": \"%s\", \"ranks\": %d, \"floor_of\": \"%s\", "
           "\"kinds\": [",
           measure->name, measure->summary, measure->ranks,
           measure->floor_of ? measure->floor_of : "");
    int printed = 0;
    for (enum kind kind = 0; kind < KIND_COUNT; kind++)
        if (can_use(measure, kind))
            printf("%s\"%s\"", printed++ ? ", " : "", kind_names[kind]);
    printf("], \"sizes\": [");
    struct sizes sizes = sizes_for(measure, &options->sizes);
    for (size_t i = 0; i < sizes.count; i++)
        printf("%s%zu", i ? ", " : "", sizes.bytes[i]);
    printf("]}\n");
}

static size_t parse_size(const char *text)
{
    static const char *const units[][3] = {
        {"", "B", "B"}, {"K", "KB", "KiB"}, {"M", "MB", "MiB"}, {"G", "GB", "GiB"}};
    char *end;
    unsigned long long number = strtoull(text, &end, 10);
    char unit[8] = "";
    char extra;
    if (number > 0 && number < 1ULL << 32 && sscanf(end, "%7s %c", unit, &extra) < 2)
        for (size_t power = 0; power < 4; power++)
            for (size_t spelling = 0; spelling < 3; spelling++)
                if (strcasecmp(unit, units[power][spelling]) == 0)
                    return number << 10 * power;
    errx(BAD_USAGE, "--sizes: '%s' is not a size such as 8, 64K or 4MiB", text);
}

static void parse_sizes(struct sizes *sizes, char *list)
{
    for (char *last; (last = strsep(&list, ","));) {
        size_t smallest = parse_size(strsep(&last, ":"));
        size_t largest = last ? parse_size(last) : smallest;
        if (largest < smallest)
            errx(BAD_USAGE, "--sizes: a range must start with its smaller size");
        for (size_t size = smallest; size <= largest; size *= 2) {
            if (sizes->count == MOST_SIZES)
                errx(BAD_USAGE, "--sizes: more than %d sizes", MOST_SIZES);
            sizes->bytes[sizes->count++] = size;
        }
    }
}

static double parse_seconds(const char *text)
{
    char *end;
    double seconds = strtod(text, &end);
    if (end == text || *end || !(seconds >= 0 && seconds <= 3600))
        errx(BAD_USAGE, "--seconds: '%s' is not a number from 0 to 3600", text);
    return seconds;
}

/* Without `kind_name`, takes the first kind that the measure can use. */
static void add_series(struct options *options, const struct measure *measure,
                       const char *kind_name, const struct sizes *asked)
{
    if (options->series_count == MOST_SERIES)
        errx(BAD_USAGE, "more than %d series", MOST_SERIES);
    for (enum kind kind = 0; kind < KIND_COUNT; kind++)
        if (can_use(measure, kind) && (!kind_name || !strcasecmp(kind_name, kind_names[kind]))) {
            options->series[options->series_count++] =
                (struct series){measure, kind, sizes_for(measure, asked)};
            return;
        }
    errx(BAD_USAGE, "%s cannot use the kind '%s'; see --list", measure->name, kind_name);
}

static const struct measure *find_measure(const char *name, const struct measure *measures,
                                          size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcasecmp(name, measures[i].name) == 0)
            return &measures[i];
    errx(BAD_USAGE, "no measure is named '%s'; see --help", name);
}

void options_parse(struct options *options, int argc, char **argv, const struct measure *measures,
                   size_t count)
{
    static const struct option known[] = {{"sizes", required_argument, NULL, 'z'},
                                          {"seconds", required_argument, NULL, 's'},
                                          {"list", no_argument, NULL, 'l'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    *options = (struct options){.seconds = 0.03};
    bool list = false;
    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        if (option == 'z') {
            parse_sizes(&options->sizes, optarg);
        } else if (option == 's') {
            options->seconds = parse_seconds(optarg);
        } else if (option == 'l') {
            list = true;
        } else if (option == 'h') {
            print_help(argv[0], measures, count);
            exit(0);
        } else {
            exit(BAD_USAGE);
        }
    }
    if (list) {
        for (size_t i = 0; i < count; i++)
            print_description(options, &measures[i]);
        exit(0);
    }

    for (int i = optind; i < argc; i++) {
        char *size_list = argv[i];
        char *kind_name = strsep(&size_list, "@");
        const struct measure *measure = find_measure(strsep(&kind_name, ":"), measures, count);
        struct sizes own = {0};
        if (size_list)
            parse_sizes(&own, size_list);
        add_series(options, measure, kind_name, size_list ? &own : &options->sizes);
    }
    for (size_t i = 0; optind == argc && i < count; i++)
        add_series(options, &measures[i], NULL, &options->sizes);
}

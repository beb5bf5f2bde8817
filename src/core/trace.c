#include "core/trace.h"

#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/job.h"
#include "core/report_write.h"
#include "core/settings.h"

bool tracing;

static bool tallying;
static bool annotating;
static nvtxDomainHandle_t domain;
static _Thread_local struct trace *current;

void trace_start(void)
{
    tallying = settings.report.form != REPORT_NONE;
    if (tallying) {
        tally_start();
        report_write_at_finalize();
    }
    /* Profilers name their NVTX receiver in this variable. */
    annotating = getenv("NVTX_INJECTION64_PATH") != NULL;
    if (annotating)
        domain = nvtxDomainCreateA("gpumpi");
    if (settings.watchdog > 0)
        watchdog_start();
    tracing = tallying || annotating || settings.watchdog > 0;
}

static nvtxEventAttributes_t annotation(const char *text)
{
    return (nvtxEventAttributes_t){.version = NVTX_VERSION,
                                   .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                   .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                   .message.ascii = text};
}

static void open_range(struct trace *trace)
{
    if (!annotating || trace->in_range)
        return;
    nvtxEventAttributes_t range = annotation(trace->watch.subject.call);
    nvtxDomainRangePushEx(domain, &range);
    trace->in_range = true;
}

void trace_open(struct trace *trace, const struct subject *subject)
{
    if (current)
        return;
    current = trace;
    *trace = (struct trace){.open = true,
                            .tallied = {.name = subject->call, .started = subject->started},
                            .watch.subject = *subject};
    if (tallying)
        tally_enter(&trace->tallied, subject->awaited, subject->awaited_count);
    /* Nonblocking transfers do most of their work in a wait. */
    if (subject->awaited && !subject->only_tests)
        open_range(trace);
    if (settings.watchdog > 0)
        watchdog_enter(&trace->watch);
}

void trace_close(struct trace *trace)
{
    current = NULL;
    if (settings.watchdog > 0)
        watchdog_leave(&trace->watch);
    if (trace->in_range)
        nvtxDomainRangePop(domain);
    if (tallying)
        tally_leave(&trace->tallied);
}

void trace_device_buffer(void)
{
    if (!current)
        return;
    current->tallied.on_device = true;
    open_range(current);
}

void trace_transfer(const struct origin *origin, enum route route, size_t bytes)
{
    trace_device_buffer();
    if (tallying)
        tally_transfer(origin, route, bytes, current ? &current->tallied : NULL);
    if (annotating) {
        char text[128];
        snprintf(text, sizeof text, "%s: %zu bytes by %s", origin->call, bytes, route_names[route]);
        nvtxEventAttributes_t mark = annotation(text);
        nvtxDomainMarkEx(domain, &mark);
    }
}

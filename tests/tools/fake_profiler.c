/* Receives NVTX calls as a profiler does, and prints them. */
#include <stdio.h>

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

static int print(const char *what, const nvtxEventAttributes_t *event)
{
    printf("nvtx %s %s\n", what, event ? event->message.ascii : "");
    return fflush(stdout);
}

static int push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
    (void)domain;
    return print("push", event);
}

static int pop(nvtxDomainHandle_t domain)
{
    (void)domain;
    return print("pop", NULL);
}

static void mark(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
    (void)domain;
    print("mark", event);
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table)
{
    const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable table;
    unsigned size;
    if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size))
        return 0;
    *table[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)push;
    *table[NVTX_CBID_CORE2_DomainRangePop] = (NvtxFunctionPointer)pop;
    *table[NVTX_CBID_CORE2_DomainMarkEx] = (NvtxFunctionPointer)mark;
    return 1;
}

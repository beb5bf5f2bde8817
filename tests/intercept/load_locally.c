/* Runs the main of a module that brings MPI with it, outside the global scope, as Python does. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int main(void)
{
    void *module = dlopen(getenv("MODULE"), RTLD_NOW | RTLD_LOCAL);
    if (!module) {
        (void)fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
    int (*run)(void) = (int (*)(void))dlsym(module, "main");
    return run();
}

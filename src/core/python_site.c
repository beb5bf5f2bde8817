#include "core/python_site.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#define PYTHON_FUNCTIONS(X)                                                                        \
    X(int, Py_IsInitialized, void)                                                                 \
    X(void, Py_DecRef, void *)                                                                     \
    X(void, Py_IncRef, void *)                                                                     \
    X(int, PyGILState_Check, void)                                                                 \
    X(int, PyGILState_Ensure, void)                                                                \
    X(void, PyGILState_Release, int)                                                               \
    X(void *, PyErr_Occurred, void)                                                                \
    X(void, PyErr_Clear, void)                                                                     \
    X(void *, PyEval_GetFrame, void)                                                               \
    X(void *, PyFrame_GetBack, void *)                                                             \
    X(void *, PyFrame_GetCode, void *)                                                             \
    X(int, PyFrame_GetLineNumber, void *)                                                          \
    X(void *, PyObject_GetAttrString, void *, const char *)                                        \
    X(void *, PyUnicode_EncodeFSDefault, void *)                                                   \
    X(char *, PyBytes_AsString, void *)

static struct {
#define DECLARE(result, name, ...) result (*(name))(__VA_ARGS__);
    PYTHON_FUNCTIONS(DECLARE)
} python;

static bool has_python;

void python_site_start(void)
{
    has_python = true;
#define FIND(result, name, ...)                                                                    \
    python.name = dlsym(RTLD_DEFAULT, #name);                                                      \
    has_python &= python.name != NULL;
    PYTHON_FUNCTIONS(FIND)
}

/* Returns a bytes object, or NULL. */
static void *encoded_attribute(void *object, const char *attribute)
{
    void *text = python.PyObject_GetAttrString(object, attribute);
    void *bytes = text ? python.PyUnicode_EncodeFSDefault(text) : NULL;
    python.Py_DecRef(text);
    python.PyErr_Clear();
    return bytes;
}

/* Names the frame if it is the first or lies in the script. Returns whether it lies there. */
static bool name_frame(void *frame, char *name, size_t capacity)
{
    void *code = python.PyFrame_GetCode(frame);
    void *file = encoded_attribute(code, "co_filename");
    void *function = encoded_attribute(code, "co_name");
    const char *path = file && function ? python.PyBytes_AsString(file) : NULL;
    bool in_script = path && !strstr(path, "-packages/") && !strstr(path, "/lib/python3") &&
                     strncmp(path, "<frozen", strlen("<frozen")) != 0;
    if (in_script || (path && !*name))
        snprintf(name, capacity, "%.24s (%.48s:%d)", python.PyBytes_AsString(function),
                 basename(path), python.PyFrame_GetLineNumber(frame));
    python.Py_DecRef(function);
    python.Py_DecRef(file);
    python.Py_DecRef(code);
    return in_script;
}

static void name_stack(char *name, size_t capacity)
{
    void *frame = python.PyEval_GetFrame();
    python.Py_IncRef(frame);
    while (frame && !name_frame(frame, name, capacity)) {
        void *outer = python.PyFrame_GetBack(frame);
        python.Py_DecRef(frame);
        frame = outer;
    }
    python.Py_DecRef(frame);
}

/* mpi4py and ctypes take the interpreter's lock as soon as MPI returns, so taking it a little
 * earlier is safe. Other code may hold a lock of its own that a Python thread is waiting for. */
static bool may_take_lock(void *caller)
{
    Dl_info object;
    return python.PyGILState_Check() ||
           (dladdr(caller, &object) &&
            (strstr(object.dli_fname, "/mpi4py/") || strstr(object.dli_fname, "/libffi")));
}

bool python_site_name(void *caller, char *name, size_t capacity)
{
    if (!has_python || !python.Py_IsInitialized() || !may_take_lock(caller))
        return false;
    *name = '\0';
    int state = python.PyGILState_Ensure();
    if (!python.PyErr_Occurred())
        name_stack(name, capacity);
    python.PyGILState_Release(state);
    return *name != '\0';
}

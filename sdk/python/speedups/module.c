// The extension module `_wasmill_speedups`. Its functions return `NotImplemented` where they decline.

#include "speedups.h"

#if defined(__wasm__) && __clang_major__ < 14
#error "componentize-py cannot link a library from a clang before 14"
#endif

static PyObject *or_declined(PyObject *result) {
    if (result) {
        return result;
    }
    PyErr_Clear();
    return Py_NewRef(&_Py_NotImplementedStruct);
}

static PyObject *parse(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    return or_declined(count == 2 ? parse_json(arguments[0], arguments[1]) : NULL);
}

static PyObject *split(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    return or_declined(count == 1 ? split_json(arguments[0]) : NULL);
}

static PyObject *write(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    return or_declined(count == 2 ? write_json(arguments[0], arguments[1]) : NULL);
}

static PyMethodDef methods[] = {
    {"parse", parse, METH_FASTCALL, NULL},
    {"split", split, METH_FASTCALL, NULL},
    {"write", write, METH_FASTCALL, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {.object.references = 1, .name = "_wasmill_speedups", .methods = methods};

__attribute__((visibility("default"))) PyObject *PyInit__wasmill_speedups(void) {
    return PyModuleDef_Init(&definition);
}

// The part of CPython's stable ABI that the speedups use. componentize-py comes with no headers, and with these few
// declarations the build needs nothing but clang and wasm-ld.

#pragma once

#include <stddef.h>

typedef ptrdiff_t Py_ssize_t;

typedef struct PyObject {
    Py_ssize_t references;
    struct PyObject *type;
} PyObject;

enum { METH_FASTCALL = 0x80 };

typedef struct {
    const char *name;
    PyObject *(*function)(PyObject *module, PyObject *const *arguments, Py_ssize_t count);
    int flags;
    const char *doc;
} PyMethodDef;

typedef struct {
    PyObject object;
    PyObject *(*init)(void);
    Py_ssize_t index;
    PyObject *copy;
    const char *name;
    const char *doc;
    Py_ssize_t size;
    PyMethodDef *methods;
    void *slots;
    void *traverse;
    void *clear;
    void *free;
} PyModuleDef;

extern PyObject PyBytes_Type, PyDict_Type, PyFloat_Type, PyList_Type, PyLong_Type, PyTuple_Type, PyUnicode_Type;
extern PyObject _Py_FalseStruct, _Py_NoneStruct, _Py_NotImplementedStruct, _Py_TrueStruct;

PyObject *PyModuleDef_Init(PyModuleDef *definition);
void PyErr_Clear(void);

void Py_IncRef(PyObject *object);
void Py_DecRef(PyObject *object_or_null);
PyObject *Py_NewRef(PyObject *object);
PyObject *PyObject_CallFunctionObjArgs(PyObject *function, ...);
PyObject *PyObject_Repr(PyObject *object);

void *PyMem_Malloc(size_t size);
void *PyMem_Realloc(void *memory, size_t size);
void PyMem_Free(void *memory);

PyObject *PyBytes_FromStringAndSize(const char *bytes, Py_ssize_t size);
int PyBytes_AsStringAndSize(PyObject *object, char **bytes, Py_ssize_t *size);

PyObject *PyUnicode_DecodeUTF8(const char *bytes, Py_ssize_t size, const char *errors);
const char *PyUnicode_AsUTF8AndSize(PyObject *text, Py_ssize_t *size);

PyObject *PyLong_FromLongLong(long long number);
long long PyLong_AsLongLongAndOverflow(PyObject *number, int *overflow);
PyObject *PyFloat_FromDouble(double number);

PyObject *PyDict_New(void);
int PyDict_SetItem(PyObject *dict, PyObject *key, PyObject *value);
int PyDict_Next(PyObject *dict, Py_ssize_t *position, PyObject **key, PyObject **value);
Py_ssize_t PyDict_Size(PyObject *dict);

PyObject *PyList_New(Py_ssize_t size);
int PyList_Append(PyObject *list, PyObject *item);
PyObject *PyList_GetItem(PyObject *list, Py_ssize_t index);
Py_ssize_t PyList_Size(PyObject *list);
PyObject *PyTuple_GetItem(PyObject *tuple, Py_ssize_t index);
Py_ssize_t PyTuple_Size(PyObject *tuple);

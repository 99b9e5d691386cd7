// A position in JSON text, and the strings and numbers that can be read there.

#pragma once

#include "speedups.h"

typedef struct {
    const char *at;
    // CPython puts a zero byte here. No token holds one, so a search for a token's end needs no other bound.
    const char *end;
    PyObject *read_number;
} Reader;

// Each starts at the token's first byte, and moves past its last.
PyObject *read_string(Reader *reader);
PyObject *read_key(Reader *reader);
PyObject *read_number(Reader *reader);
bool skip_string(Reader *reader);
bool skip_number(Reader *reader);

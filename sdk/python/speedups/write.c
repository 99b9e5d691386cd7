// Writes compact JSON, byte for byte as the SDK's Python code does.

#include "speedups.h"

enum { FIRST_CAPACITY = 2048, LONGEST_INTEGER = 20 };

typedef struct {
    char *bytes;
    size_t size;
    size_t capacity;
    PyObject *simplify;
} Writer;

static bool grow(Writer *writer, size_t more) {
    // Half as much again, since a large value must fit in the instance's memory beside its copies.
    size_t needed = writer->size + more;
    size_t capacity = needed + (writer->capacity ? writer->capacity / 2 : FIRST_CAPACITY);
    char *bytes = needed >= more && capacity > needed ? PyMem_Realloc(writer->bytes, capacity) : NULL;
    if (bytes) {
        writer->bytes = bytes;
        writer->capacity = capacity;
    }
    return bytes != NULL;
}

static inline bool reserve(Writer *writer, size_t more) {
    return writer->capacity - writer->size >= more || grow(writer, more);
}

static inline bool put_byte(Writer *writer, char byte) {
    if (!reserve(writer, 1)) {
        return false;
    }
    writer->bytes[writer->size++] = byte;
    return true;
}

// Most pieces are short, and for those a loop is faster than WebAssembly's bulk copy, which calls the host.
static inline bool put_bytes(Writer *writer, const char *at, const char *end) {
    if (!reserve(writer, (size_t)(end - at))) {
        return false;
    }
    char *out = writer->bytes + writer->size;
    writer->size += (size_t)(end - at);
    for (; end - at >= (ptrdiff_t)sizeof(Word); at += sizeof(Word), out += sizeof(Word)) {
        __builtin_memcpy(out, at, sizeof(Word));
    }
    while (at < end) {
        *out++ = *at++;
    }
    return true;
}

#define PUT_LITERAL(writer, literal) put_bytes(writer, literal, &(literal)[sizeof(literal) - 1])

static bool put_escape(Writer *writer, char byte) {
    static const char letters[] = {
        ['"'] = '"', ['\\'] = '\\', ['\b'] = 'b', ['\f'] = 'f', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't',
    };
    static const char hex[] = "0123456789abcdef";
    char letter = letters[(uint8_t)byte];
    if (letter) {
        return put_byte(writer, '\\') && put_byte(writer, letter);
    }
    return PUT_LITERAL(writer, "\\u00") && put_byte(writer, hex[byte >> 4]) && put_byte(writer, hex[byte & 0xF]);
}

static bool write_string(Writer *writer, PyObject *text) {
    Py_ssize_t size;
    const char *at = PyUnicode_AsUTF8AndSize(text, &size);
    if (!at || !put_byte(writer, '"')) {
        return false;
    }
    const char *end = at + size;
    while (true) {
        const char *special = find_special(at, end);
        if (!put_bytes(writer, at, special)) {
            return false;
        }
        if (special == end) {
            return put_byte(writer, '"');
        }
        if (!put_escape(writer, *special)) {
            return false;
        }
        at = special + 1;
    }
}

static bool write_integer(Writer *writer, long long number) {
    char digits[LONGEST_INTEGER];
    char *end = digits + LONGEST_INTEGER;
    char *at = end;
    uint64_t rest = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;
    do {
        *--at = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest);
    if (number < 0) {
        *--at = '-';
    }
    return put_bytes(writer, at, end);
}

// Declines `inf` and `nan`, which end in no digit.
static bool write_repr(Writer *writer, PyObject *number) {
    PyObject *text = PyObject_Repr(number);
    Py_ssize_t size;
    const char *bytes = text ? PyUnicode_AsUTF8AndSize(text, &size) : NULL;
    bool is_written = bytes && bytes[size - 1] <= '9' && put_bytes(writer, bytes, bytes + size);
    Py_DecRef(text);
    return is_written;
}

static bool write_value(Writer *writer, PyObject *value, int depth);

static bool write_simplified(Writer *writer, PyObject *value, int depth) {
    PyObject *simple = PyObject_CallFunctionObjArgs(writer->simplify, value, NULL);
    bool is_written;
    if (simple && simple->type == &PyBytes_Type) {
        char *bytes;
        Py_ssize_t size;
        is_written = PyBytes_AsStringAndSize(simple, &bytes, &size) == 0 && put_bytes(writer, bytes, bytes + size);
    } else {
        is_written = simple && write_value(writer, simple, depth);
    }
    Py_DecRef(simple);
    return is_written;
}

static bool write_dict(Writer *writer, PyObject *dict, int depth) {
    size_t start = writer->size;
    if (!put_byte(writer, '{')) {
        return false;
    }
    Py_ssize_t position = 0;
    PyObject *key, *value;
    for (bool is_first = true; PyDict_Next(dict, &position, &key, &value); is_first = false) {
        if (key->type != &PyUnicode_Type) {
            writer->size = start;
            return write_simplified(writer, dict, depth);
        }
        if (!((is_first || put_byte(writer, ',')) && write_string(writer, key) && put_byte(writer, ':') &&
              write_value(writer, value, depth))) {
            return false;
        }
    }
    return put_byte(writer, '}');
}

// A list's size is asked for at each step, since `simplify` may run code that changes it.
static bool write_array(Writer *writer, PyObject *array, int depth) {
    bool is_list = array->type == &PyList_Type;
    if (!put_byte(writer, '[')) {
        return false;
    }
    for (Py_ssize_t index = 0; index < (is_list ? PyList_Size(array) : PyTuple_Size(array)); index++) {
        PyObject *item = is_list ? PyList_GetItem(array, index) : PyTuple_GetItem(array, index);
        if (!((index == 0 || put_byte(writer, ',')) && write_value(writer, item, depth))) {
            return false;
        }
    }
    return put_byte(writer, ']');
}

// Holds the value meanwhile, since `simplify` may run code that takes it out of its container.
static bool write_compound(Writer *writer, PyObject *value, int depth) {
    bool is_written;
    Py_IncRef(value);
    if (value->type == &PyDict_Type) {
        is_written = write_dict(writer, value, depth);
    } else if (value->type == &PyList_Type || value->type == &PyTuple_Type) {
        is_written = write_array(writer, value, depth);
    } else {
        is_written = write_simplified(writer, value, depth);
    }
    Py_DecRef(value);
    return is_written;
}

static bool write_value(Writer *writer, PyObject *value, int depth) {
    if (value->type == &PyUnicode_Type) {
        return write_string(writer, value);
    }
    if (value->type == &PyLong_Type) {
        int overflow;
        long long number = PyLong_AsLongLongAndOverflow(value, &overflow);
        return overflow ? write_repr(writer, value) : write_integer(writer, number);
    }
    if (value->type == &PyFloat_Type) {
        return write_repr(writer, value);
    }
    if (value == &_Py_TrueStruct) {
        return PUT_LITERAL(writer, "true");
    }
    if (value == &_Py_FalseStruct) {
        return PUT_LITERAL(writer, "false");
    }
    if (value == &_Py_NoneStruct) {
        return PUT_LITERAL(writer, "null");
    }
    return depth < DEEPEST && write_compound(writer, value, depth + 1);
}

PyObject *write_json(PyObject *value, PyObject *simplify) {
    Writer writer = {.simplify = simplify};
    bool is_written = reserve(&writer, 1) && write_value(&writer, value, 0);
    PyObject *json = is_written ? PyBytes_FromStringAndSize(writer.bytes, (Py_ssize_t)writer.size) : NULL;
    PyMem_Free(writer.bytes);
    return json;
}

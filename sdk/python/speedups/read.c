// JSON's grammar: reads a whole value, or checks an object and splits it into its members.

#include "reader.h"

// Moves past white space, and gives the byte after it.
static inline char peek(Reader *reader) {
    char byte = *reader->at;
    while ((uint8_t)byte <= ' ' && (byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t')) {
        byte = *++reader->at;
    }
    return byte;
}

static inline bool take(Reader *reader, char byte) {
    bool is_there = peek(reader) == byte;
    reader->at += is_there;
    return is_there;
}

static bool take_word(Reader *reader, const char *word) {
    for (; *word; word++, reader->at++) {
        if (*reader->at != *word) {
            return false;
        }
    }
    return true;
}

static PyObject *kept_if(bool is_kept, PyObject *object) {
    if (is_kept) {
        return object;
    }
    Py_DecRef(object);
    return NULL;
}

// Reads a key, and its colon.
static PyObject *read_label(Reader *reader) {
    PyObject *key = peek(reader) == '"' ? read_key(reader) : NULL;
    return kept_if(key && take(reader, ':'), key);
}

// Takes over both references. Either may be NULL, which is a failure.
static bool put(PyObject *dict, PyObject *key, PyObject *value) {
    bool is_put = key && value && PyDict_SetItem(dict, key, value) == 0;
    Py_DecRef(key);
    Py_DecRef(value);
    return is_put;
}

static PyObject *read_value(Reader *reader, int depth);

static bool read_members(Reader *reader, PyObject *dict, int depth) {
    do {
        PyObject *key = read_label(reader);
        if (!put(dict, key, key ? read_value(reader, depth) : NULL)) {
            return false;
        }
    } while (take(reader, ','));
    return take(reader, '}');
}

static bool read_items(Reader *reader, PyObject *list, int depth) {
    do {
        PyObject *item = read_value(reader, depth);
        bool is_added = item && PyList_Append(list, item) == 0;
        Py_DecRef(item);
        if (!is_added) {
            return false;
        }
    } while (take(reader, ','));
    return take(reader, ']');
}

static PyObject *read_value(Reader *reader, int depth) {
    switch (peek(reader)) {
    case '"':
        return read_string(reader);
    case '{': {
        reader->at++;
        PyObject *dict = depth < DEEPEST ? PyDict_New() : NULL;
        return kept_if(dict && (take(reader, '}') || read_members(reader, dict, depth + 1)), dict);
    }
    case '[': {
        reader->at++;
        PyObject *list = depth < DEEPEST ? PyList_New(0) : NULL;
        return kept_if(list && (take(reader, ']') || read_items(reader, list, depth + 1)), list);
    }
    case 't':
        return take_word(reader, "true") ? Py_NewRef(&_Py_TrueStruct) : NULL;
    case 'f':
        return take_word(reader, "false") ? Py_NewRef(&_Py_FalseStruct) : NULL;
    case 'n':
        return take_word(reader, "null") ? Py_NewRef(&_Py_NoneStruct) : NULL;
    default:
        return read_number(reader);
    }
}

static bool skip_value(Reader *reader, int depth);

// Skips an object or an array.
static bool skip_container(Reader *reader, char closer, int depth) {
    reader->at++;
    if (take(reader, closer)) {
        return true;
    }
    do {
        bool is_labelled = closer == ']' || (peek(reader) == '"' && skip_string(reader) && take(reader, ':'));
        if (!is_labelled || !skip_value(reader, depth)) {
            return false;
        }
    } while (take(reader, ','));
    return take(reader, closer);
}

static bool skip_value(Reader *reader, int depth) {
    switch (peek(reader)) {
    case '"':
        return skip_string(reader);
    case '{':
        return depth < DEEPEST && skip_container(reader, '}', depth + 1);
    case '[':
        return depth < DEEPEST && skip_container(reader, ']', depth + 1);
    case 't':
        return take_word(reader, "true");
    case 'f':
        return take_word(reader, "false");
    case 'n':
        return take_word(reader, "null");
    default:
        return skip_number(reader);
    }
}

static bool split_members(Reader *reader, PyObject *members) {
    Py_ssize_t count = 0;
    do {
        peek(reader);
        const char *start = reader->at;
        PyObject *key = read_label(reader);
        PyObject *member = key && skip_value(reader, 1) ? PyBytes_FromStringAndSize(start, reader->at - start) : NULL;
        if (!put(members, key, member)) {
            return false;
        }
        count++;
    } while (take(reader, ','));
    return take(reader, '}') && PyDict_Size(members) == count;
}

static bool start_reading(Reader *reader, PyObject *data) {
    char *bytes;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(data, &bytes, &size) != 0) {
        return false;
    }
    reader->at = bytes;
    reader->end = bytes + size;
    return true;
}

static bool is_at_end(Reader *reader) {
    peek(reader);
    return reader->at == reader->end;
}

PyObject *parse_json(PyObject *data, PyObject *read_number) {
    Reader reader = {.read_number = read_number};
    PyObject *value = start_reading(&reader, data) ? read_value(&reader, 0) : NULL;
    return kept_if(value && is_at_end(&reader), value);
}

PyObject *split_json(PyObject *data) {
    Reader reader = {0};
    PyObject *members = start_reading(&reader, data) && take(&reader, '{') ? PyDict_New() : NULL;
    bool is_split = members && (take(&reader, '}') || split_members(&reader, members));
    return kept_if(is_split && is_at_end(&reader), members);
}

#include "layout.h"

#include <stdlib.h>

void number(buffer *to, int64_t value, size_t size) {
    for (size_t i = 0; i < size; i++) {
        to->data[to->size++] = (char)((uint64_t)value >> 8 * i);
    }
}

static void length(buffer *to, const char *text) {
    number(to, text ? (int64_t)strlen(text) : -1, 4);
}

static void bytes(buffer *to, const char *text) {
    while (text && *text) {
        to->data[to->size++] = *text++;
    }
}

void fields(buffer *to, record from) {
    const int count = !!from.headers[0][0] + !!from.headers[1][0];
    length(to, from.topic);
    length(to, from.key);
    length(to, from.value);
    number(to, count, 4);
    bytes(to, from.topic);
    bytes(to, from.key);
    for (int i = 0; i < count; i++) {
        length(to, from.headers[i][0]);
        length(to, from.headers[i][1]);
        bytes(to, from.headers[i][0]);
        bytes(to, from.headers[i][1]);
    }
    bytes(to, from.value);
}

// With no more room than is asked for, so that a sanitizer sees any use of more.
char *pack_of(const record *records, size_t count) {
    buffer pack = {0};
    number(&pack, (int64_t)count, 4);
    for (size_t i = 0; i < count; i++) {
        number(&pack, 0x1000000fe + (int64_t)i, 8);
        number(&pack, i % 2 ? INT64_MIN : -5, 8);
        number(&pack, 7, 4);
        number(&pack, 1 + (int64_t)i, 4);
        fields(&pack, records[i]);
    }
    char *exact = malloc(pack.size + 1);
    CHECK(exact);
    return memcpy(exact, pack.data, pack.size);
}

void done(buffer *to, int outputs) {
    number(to, 0, 4);
    number(to, outputs, 4);
}

void echo(buffer *to, record message) {
    number(to, INT64_MIN, 8);
    number(to, INT32_MIN, 4);
    message.topic = NULL;
    fields(to, message);
}

void failure(buffer *to, int kind, int64_t after, const char *reason) {
    number(to, kind, 4);
    number(to, after, 4);
    length(to, reason);
    bytes(to, reason);
}

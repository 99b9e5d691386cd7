// The bytes of packs and answers, spelled out apart from the SDK's structs.
#ifndef WASMILL_LAYOUT_H
#define WASMILL_LAYOUT_H

#include "check.h"

typedef struct {
    char data[1024];
    size_t size;
} buffer;

typedef struct {
    const char *topic;
    const char *key;
    const char *value;
    const char *headers[2][2];
} record;

void number(buffer *to, int64_t value, size_t size);
// What a message and an output have in common.
void fields(buffer *to, record from);
// The caller frees it.
char *pack_of(const record *records, size_t count);

void done(buffer *to, int outputs);
// An output with the message's key, value and headers.
void echo(buffer *to, record message);
void failure(buffer *to, int kind, int64_t after, const char *reason);

#endif

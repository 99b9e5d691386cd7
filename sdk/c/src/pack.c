// Reads the messages of a pack, one at a time.
#include "pack.h"

#include <string.h>

wm_pack wm_pack_open(char *bytes) {
    wm_pack pack = {.at = bytes + sizeof pack.left};
    memcpy(&pack.left, bytes, sizeof pack.left);
    pack.displaced = pack.left ? (unsigned char)*pack.at : 0;
    return pack;
}

static wm_bytes take(char **at, uint32_t size) {
    if (size == WM_ABSENT) {
        return (wm_bytes){0};
    }
    *at += size;
    return (wm_bytes){*at - size, size};
}

wm_bytes wm_pack_field(char **at, uint32_t size) {
    return wm_copy(take(at, size));
}

const wm_header *wm_pack_headers(char **at, uint32_t count) {
    wm_header *headers = wm_alloc_array(count, sizeof *headers);
    for (uint32_t i = 0; i < count; i++) {
        wm_header_head head;
        memcpy(&head, take(at, sizeof head).data, sizeof head);
        headers[i].key = wm_pack_field(at, head.key_size).data;
        headers[i].value = wm_pack_field(at, head.value_size);
    }
    return headers;
}

bool wm_pack_next(wm_pack *pack, wm_message *message) {
    if (!pack->left) {
        return false;
    }
    wm_message_head head;
    memcpy(&head, take(&pack->at, sizeof head).data, sizeof head);
    if (head.topic_size != WM_ABSENT) {
        pack->topic = take(&pack->at, head.topic_size);
    }
    message->topic = wm_copy(pack->topic).data;
    message->partition = head.partition;
    message->offset = (head.offset & ~INT64_C(0xff)) | pack->displaced;
    message->has_timestamp = head.timestamp != WM_NO_TIMESTAMP;
    message->timestamp = message->has_timestamp ? head.timestamp : 0;
    message->attempt = head.attempt;
    message->key = wm_pack_field(&pack->at, head.key_size);
    message->headers = wm_pack_headers(&pack->at, head.header_count);
    message->header_count = head.header_count;
    message->value = take(&pack->at, head.value_size);

    // A value may be large, so it is not copied. Its NUL takes the place of the next offset's lowest byte.
    pack->left--;
    pack->displaced = pack->left ? (unsigned char)*pack->at : 0;
    *pack->at = '\0';
    return true;
}

// Recursive descent, with the depth bounded so that no input can overflow the stack.
//
// The grammar is written once, and compiled twice: with a node to fill in, and with NULL, to check the text only.
#include "json_token.h"

#include <limits.h>

typedef struct {
    wm_reader reader;
    const char *original;
    const char *copy;
    unsigned built_depth; // Values that are nested deeper get no node.
} parser;

static char *build_children(parser *p, char *at, wm_json *parent, unsigned depth) __attribute__((nonnull));
static char *check_children(parser *p, char *at, unsigned depth);

WM_INLINE wm_json *new_node(void) {
    wm_json *node = wm_alloc_small(sizeof *node);
    *node = (wm_json){.type = WM_JSON_NULL};
    return node;
}

WM_INLINE char *value(parser *p, char *start, wm_json *node, unsigned depth) {
    const char first = *start;
    wm_json_type type = WM_JSON_NULL;
    char *at = NULL;
    if (first == '"') {
        type = WM_JSON_STRING;
        at = wm_json_quoted(&p->reader, start + 1, node ? &node->string : NULL);
    } else if (wm_json_is_digit(first) || first == '-') {
        type = WM_JSON_NUMBER;
        at = wm_json_number(&p->reader, start);
    } else if (first == '{' || first == '[') {
        type = first == '{' ? WM_JSON_OBJECT : WM_JSON_ARRAY;
        at = node && depth < p->built_depth ? build_children(p, start, node, depth + 1) : check_children(p, start, depth + 1);
    } else {
        type = first == 'n' ? WM_JSON_NULL : WM_JSON_BOOL;
        at = wm_json_word(&p->reader, start);
    }
    if (at && node) {
        node->type = type;
        node->source = (wm_bytes){p->original + (start - p->copy), (size_t)(at - start)};
    }
    return at;
}

// Reads a key and its colon.
WM_INLINE char *key(parser *p, char *at, wm_json *node) {
    if (*at != '"') {
        return wm_json_fail(&p->reader, at, "expected a key");
    }
    at = wm_json_quoted(&p->reader, at + 1, node ? &node->key : NULL);
    if (at && *at != ':') {
        at = wm_json_space(at);
        if (*at != ':') {
            return wm_json_fail(&p->reader, at, "expected ':'");
        }
    }
    return at ? wm_json_space(at + 1) : NULL;
}

// Reads an array or an object.
WM_INLINE char *children(parser *p, char *at, wm_json *parent, unsigned depth) {
    const bool object = *at++ == '{';
    const char close = object ? '}' : ']';
    if (depth > WM_JSON_MAX_DEPTH) {
        return wm_json_fail(&p->reader, at, "nested too deeply");
    }
    at = wm_json_space(at);
    if (*at == close) {
        return at + 1;
    }
    const wm_json **link = parent ? &parent->first : NULL;
    for (;; at = wm_json_space(at + 1)) {
        wm_json *child = parent ? new_node() : NULL;
        if (parent) {
            *link = child;
            link = &child->next;
        }
        at = object ? key(p, at, child) : at;
        at = at ? value(p, at, child, depth) : NULL;
        if (!at) {
            return NULL;
        }
        if (*at != ',') {
            at = wm_json_space(at);
            if (*at != ',') {
                break;
            }
        }
    }
    return *at == close ? at + 1 : wm_json_fail(&p->reader, at, object ? "expected ',' or '}'" : "expected ',' or ']'");
}

static char *build_children(parser *p, char *at, wm_json *parent, unsigned depth) {
    return children(p, at, parent, depth);
}

static char *check_children(parser *p, char *at, unsigned depth) {
    return children(p, at, NULL, depth);
}

wm_json *wm_json_parse_to(unsigned depth, wm_bytes text, const char **error) {
    if (!text.data) {
        text = wm_str("");
    }
    char *copy = wm_alloc(text.size < SIZE_MAX - WM_BLOCK_SIZE ? text.size + WM_BLOCK_SIZE : SIZE_MAX);
    memcpy(copy, text.data, text.size);
    memset(copy + text.size, 0, WM_BLOCK_SIZE);

    parser p = {.reader.end = copy + text.size, .original = text.data, .copy = copy, .built_depth = depth};
    wm_json *root = new_node();
    char *at = value(&p, wm_json_space(copy), root, 0);
    if (at) {
        at = wm_json_space(at);
        if (at == p.reader.end) {
            return root;
        }
        wm_json_fail(&p.reader, at, "text after the value");
    }
    if (error) {
        *error = wm_format("%s at byte %td", p.reader.error, p.reader.error_at - copy).data;
    }
    return NULL;
}

const wm_json *wm_json_parse(wm_bytes text, const char **error) {
    return wm_json_parse_to(UINT_MAX, text, error);
}

#ifndef WASMILL_CHECK_H
#define WASMILL_CHECK_H

#include <string.h>
#include <wasmill/testing.h>

#define CHECK(condition) ((condition) ? (void)0 : wm_panic("failed: %s", #condition))
#define COUNT(array) (sizeof(array) / sizeof *(array))

// Whether `misuse`, run in a child process, panics with a message that holds `text`.
bool panics(void (*misuse)(void), const char *text);

void test_handler(void);
void test_json(void);

#endif

#ifndef WASMILL_CHECK_H
#define WASMILL_CHECK_H

#include <string.h>
#include <wasmill/testing.h>

#define CHECK(condition) ((condition) ? (void)0 : wm_panic("failed: %s", #condition))
#define COUNT(array) (sizeof(array) / sizeof *(array))

// Whether `misuse`, run in a child process, panics with a message that holds `text`.
bool panics(void (*misuse)(void), const char *text);

// A number below `limit`, from a sequence that is the same in each run.
uint64_t random_below(uint64_t limit);

void test_handler(void);
void test_http(void);
void test_json(void);
void test_view(void);

#endif

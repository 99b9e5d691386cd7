#include "check.h"

#include <sys/wait.h>
#include <unistd.h>

bool panics(void (*misuse)(void), const char *text) {
    int ends[2];
    CHECK(pipe(ends) == 0);
    const int child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        dup2(ends[1], STDERR_FILENO);
        misuse();
        _exit(0);
    }
    close(ends[1]);
    int status = 0;
    CHECK(waitpid(child, &status, 0) == child);
    char message[256] = {0};
    CHECK(read(ends[0], message, sizeof message - 1) >= 0);
    close(ends[0]);
    return WIFSIGNALED(status) && strstr(message, text);
}

uint64_t random_below(uint64_t limit) {
    static uint64_t state = 1;
    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    return state % limit;
}

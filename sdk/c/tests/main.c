#include "check.h"

int main(void) {
    test_json();
    test_view();
    test_http();
    test_handler();
    return 0;
}

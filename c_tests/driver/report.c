#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "driver.h"

static char current_case[256];
static int complaints;

static void name_the_case(int number) {
    static const char ending[] = ": the process died here\n";
    if (write(STDERR_FILENO, current_case, strlen(current_case)) > 0) {
        (void)!write(STDERR_FILENO, ending, sizeof ending - 1);
    }
    signal(number, SIG_DFL);
    raise(number);
}

void begin_case(const char* format, ...) {
    if (!current_case[0]) {
        signal(SIGABRT, name_the_case);
#ifdef SIGALRM
        signal(SIGALRM, name_the_case);
#endif
#ifndef TEST_UNDER_SANITIZER
        signal(SIGSEGV, name_the_case);
#endif
    }
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(current_case, sizeof current_case, format, arguments);
    va_end(arguments);
}

void complain(const char* format, ...) {
    fprintf(stderr, "%s: ", current_case);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    __atomic_fetch_add(&complaints, 1, __ATOMIC_RELAXED);
}

int complaint_count(void) {
    return __atomic_load_n(&complaints, __ATOMIC_RELAXED);
}

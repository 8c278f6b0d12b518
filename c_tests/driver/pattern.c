#include <string.h>

#include "driver.h"

#ifndef _WIN32

#include <fnmatch.h>

bool matches(const char* pattern, const char* name) {
    return fnmatch(pattern, name, FNM_EXTMATCH) == 0;
}

#else

// Windows has no fnmatch. This knows the patterns that the tests use: *, @(a|b), ?(a) and !(a|b).

typedef struct span {
    const char *begin, *end;
} span;

// Finds the | or ) that ends the choice which begins at `at`.
static const char* end_of_choice(const char* at) {
    for (int depth = 0; depth > 0 || (*at != '|' && *at != ')'); at++) {
        depth += (*at == '(') - (*at == ')');
    }
    return at;
}

static bool match(span pattern, span name) {
    const char* at = pattern.begin;
    if (at == pattern.end) {
        return name.begin == name.end;
    }
    const bool is_group = at[1] == '(';
    if (!is_group && *at != '*') {
        return name.begin != name.end && *at == *name.begin &&
               match((span){at + 1, pattern.end}, (span){name.begin + 1, name.end});
    }
    for (const char* cut = name.begin; cut <= name.end; cut++) {
        bool fits = !is_group || (*at == '?' && cut == name.begin);
        const char* last = at + is_group;
        while (is_group && *last != ')') {
            const span choice = {last + 1, end_of_choice(last + 1)};
            fits = fits || match(choice, (span){name.begin, cut});
            last = choice.end;
        }
        if (fits != (*at == '!') && match((span){last + 1, pattern.end}, (span){cut, name.end})) {
            return true;
        }
    }
    return false;
}

bool matches(const char* pattern, const char* name) {
    return match((span){pattern, pattern + strlen(pattern)}, (span){name, name + strlen(name)});
}

#endif

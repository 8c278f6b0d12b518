// With second_unit.cpp: a definition in the headers that is not inline fails the link.
#include <cstdio>

#include <weir.hpp>

const char* version_in_second_unit();

int main() {
    weir::set_spin_limit(weir::no_wait);
    std::printf("weir %s\n", version_in_second_unit());
}

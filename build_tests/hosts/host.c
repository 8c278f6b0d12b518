// The program of every host project in these tests, as C and as C++.
#include <stdbool.h>
#include <stdio.h>

#include <weir.h>

#ifdef WITH_OTHER_RUST
bool other_rust_works(void);
#endif

int main(void) {
#ifdef WITH_OTHER_RUST
    if (!other_rust_works()) return 1;
#endif
    printf("weir %s\n", weir_version());
    return 0;
}

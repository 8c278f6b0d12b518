#include <weir.hpp>

const char* version_in_second_unit() {
    return weir::version();
}

// The other tests here spoil valid calls. These show that there is one for every function.
#include <stdlib.h>

#include "driver.h"

static void count_export(void* count, const char* name) {
    begin_case("%s", name);
    if (!function_named(name)) {
        complain("describe_api.py did not find it in weir.h");
    }
    ++*(size_t*)count;
}

TEST(every_exported_function_is_described) {
    size_t count = 0;
    test_visit_exports_of_weir(count_export, &count);
    CHECK_EQ(count, api_function_count);
    CHECK_EQ(complaint_count(), 0);
}

static void call_validly(const api_function* function, void* was_called) {
    const char* expected = setting(recipe_to_succeed(function)->settings, "returns");
    call call;
    call_prepare(&call, function, NULL);
    for (const slot* it = call.slots; it < call.slots + call.slot_count; it++) {
        if (!it->parent && it->item->kind == API_HANDLE && !slot_get(it)) {
            complain("no recipe gives it a %s", it->item->handle_type);
        }
    }
    if (call_make(&call) != (expected ? atoi(expected) : WEIR_OK)) {
        complain("its recipe gives %s: %s", weir_status_name(call.status), call.message);
    }
    *(bool*)was_called = true;
}

TEST(every_function_has_a_valid_call) {
    FOR_EACH_FUNCTION(function) {
        bool was_called = false;
        begin_case("%s", function->name);
        stage(function, recipe_to_succeed(function), call_validly, &was_called);
        world_end();
        CHECK(was_called);
    }
    CHECK_EQ(complaint_count(), 0);
}

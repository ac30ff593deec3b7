#include "supervisor/oom.h"

#include "runtime/base/fs.h"
#include "tests/support/test.h"

static int own_score(void)
{
    AUTO(buf_release) struct buf text = { 0 };
    struct error err;

    assert_ok(fs_read("/proc/self/oom_score_adj", 16, &text, &err));
    return (int)strtol(buf_text(&text), NULL, 10);
}

static void children_are_raised_as_far_as_the_node_requires(UNUSED void **state)
{
    static const struct oom_scores cases[] = {
        { -1000, -700, 500 }, { -900, -700, 500 }, { -800, -600, 500 }, { 0, 200, 500 },
        { 500, 700, 900 },    { 998, 999, 1000 },  { 999, 999, 1000 },  { 1000, 1000, 1000 },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct oom_scores plan = oom_plan(cases[i].node);

        assert_memory_equal(&plan, &cases[i], sizeof plan);
    }
}

static void the_order_is_strict_wherever_the_range_allows(UNUSED void **state)
{
    for (int node = -1000; node <= 998; node++) {
        struct oom_scores plan = oom_plan(node);

        assert_true(node < plan.controllers && plan.controllers < plan.replicas);
        assert_true(plan.replicas <= 1000);
    }
}

static void claiming_plans_from_the_score_that_the_node_really_has(UNUSED void **state)
{
    int before = own_score();
    struct oom_scores claimed = oom_claim(), expected = oom_plan(own_score());

    assert_true(claimed.node == before || (claimed.node == -900 && before > -900));
    assert_memory_equal(&claimed, &expected, sizeof claimed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(children_are_raised_as_far_as_the_node_requires),
        cmocka_unit_test(the_order_is_strict_wherever_the_range_allows),
        cmocka_unit_test(claiming_plans_from_the_score_that_the_node_really_has),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

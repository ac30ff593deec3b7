#include "runtime/module/manager.h"

#include "runtime/base/alloc.h"
#include "tests/support/test.h"

enum {
    BASE,
    LITE_ONLY,
    MIDDLE,
    TOP,
    FAKE_COUNT
};

struct fixture {
    struct node node; /* first, so that a module can find the rest */
    struct config config;
    struct fake {
        const char *problem;
        bool fails;
    } fakes[FAKE_COUNT];
    struct buf started, states;
    int changes;
};

static int start(struct node *node, int which, void **out_self, struct error *err)
{
    struct fixture *f = (struct fixture *)node;

    buf_printf(&f->started, "%c", "blmt"[which]);
    *out_self = &f->fakes[which];
    return f->fakes[which].fails ? error_set(err, ERROR_EXISTS, "the port is taken") : 0;
}

static const char *check(void *self)
{
    return ((const struct fake *)self)->problem;
}

#define FAKE_TYPE(name, which)                                                     \
    static int name##_start(struct node *node, void **out_self, struct error *err) \
    {                                                                              \
        return start(node, which, out_self, err);                                  \
    }                                                                              \
    static const struct module_type name##_type = { name##_start, check }

FAKE_TYPE(base, BASE);
FAKE_TYPE(lite_only, LITE_ONLY);
FAKE_TYPE(middle, MIDDLE);
FAKE_TYPE(top, TOP);

static const struct module modules[FAKE_COUNT] = {
    { "base", &base_type, MODE_BIT(MODE_AUTONOMY), false },
    { "lite-only", &lite_only_type, MODE_BIT(MODE_LITE), false },
    { "middle", &middle_type, MODE_BIT(MODE_AUTONOMY), false, { "lite-only", "base" } },
    { "top", &top_type, MODE_BIT(MODE_AUTONOMY), true, { "middle" } },
};

static int set_up(void **state)
{
    struct fixture *f = *state = NEW(struct fixture);

    f->config.mode = MODE_AUTONOMY;
    f->node = (struct node){ .loop = test_loop(), .config = &f->config };
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;

    manager_free(f->node.manager);
    loop_free(f->node.loop);
    buf_release(&f->started);
    buf_release(&f->states);
    free(f);
    return 0;
}

static void on_change(void *arg)
{
    ((struct fixture *)arg)->changes++;
}

/* The manager works by deferred calls alone, so one step runs all that it has to do. */
static void recheck(struct fixture *f)
{
    node_recheck(&f->node);
    loop_step(f->node.loop, 0);
}

static void begin(struct fixture *f, enum hosting hosting)
{
    f->node.manager =
        manager_new(&f->node, &(struct manager_spec){ modules, FAKE_COUNT, hosting, on_change, f });
    recheck(f);
}

static const char *states(struct fixture *f)
{
    AUTO(json_release) json_t *described = manager_describe(f->node.manager);

    buf_clear(&f->states);
    JSON_FOREACH(item, described)
        buf_printf(&f->states, "%s(%s)", json_get_text(item, "state"),
                   json_get_text_or(item, "reason", ""));
    return buf_text(&f->states);
}

static void a_module_starts_once_and_only_when_its_needs_are_ready(void **state)
{
    struct fixture *f = *state;

    f->fakes[BASE].problem = "warming up";
    begin(f, HOST_ALL);
    assert_string_equal(states(f), "starting(warming up)waiting(needs base)waiting(needs middle)");
    assert_string_equal(buf_text(&f->started), "b");

    f->fakes[BASE].problem = NULL;
    recheck(f);
    assert_true(manager_is_ready(f->node.manager));

    f->fakes[BASE].problem = "disk full";
    assert_string_equal(states(f), "unready(disk full)running()running()");
    assert_false(manager_is_ready(f->node.manager));
    f->fakes[BASE].problem = NULL;
    recheck(f);
    assert_true(manager_is_ready(f->node.manager));
    assert_string_equal(buf_text(&f->started), "bmt");
}

static void a_failed_start_fails_the_node_and_starts_nothing_more(void **state)
{
    struct fixture *f = *state;

    f->fakes[MIDDLE].fails = true;
    begin(f, HOST_ALL);
    recheck(f);
    assert_true(f->node.failed);
    assert_int_equal(f->node.failure.code, ERROR_EXISTS);
    assert_string_equal(f->node.failure.message, "start middle: the port is taken");
    assert_string_equal(buf_text(&f->started), "bm");
}

static void the_child_starts_only_the_controllers(void **state)
{
    struct fixture *f = *state;

    begin(f, HOST_CONTROLLERS);
    assert_string_equal(buf_text(&f->started), "t");
    assert_true(manager_is_ready(f->node.manager));
}

static void the_child_speaks_only_for_the_controllers(void **state)
{
    struct fixture *f = *state;
    AUTO(json_release)
    json_t *described =
        test_json("[{'name': 'top', 'state': 'running'}, {'name': 'base', 'state': 'down'},"
                  " {'name': 'top', 'state': 'odd'}, {'name': 'other', 'state': 'down'}, 5]");

    begin(f, HOST_ALL_BUT_CONTROLLERS);
    assert_string_equal(buf_text(&f->started), "bm");
    assert_true(manager_hosted_are_ready(f->node.manager));
    assert_false(manager_is_ready(f->node.manager));
    manager_adopt(f->node.manager, described);
    assert_true(manager_is_ready(f->node.manager));
    manager_adopt(f->node.manager, NULL);
    assert_string_equal(states(f), "running()running()down(the controllers are restarting)");
}

static void a_long_reason_that_stays_the_same_is_no_change(void **state)
{
    struct fixture *f = *state;
    AUTO(memory_release) char *reason = xasprintf("%500s", "long");

    f->fakes[BASE].problem = reason;
    begin(f, HOST_ALL);
    f->changes = 0;
    recheck(f);
    assert_int_equal(f->changes, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_module_starts_once_and_only_when_its_needs_are_ready,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_failed_start_fails_the_node_and_starts_nothing_more,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_child_starts_only_the_controllers, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_child_speaks_only_for_the_controllers, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_long_reason_that_stays_the_same_is_no_change, set_up,
                                        tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

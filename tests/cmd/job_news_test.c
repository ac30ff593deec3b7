#include "cmd/job_news.h"

#include "tests/support/expect.h"
#include "tests/support/test.h"

#define LINK_WAIT "{'for': 'link', 'party': 'bob', 'since_ms': 1000, 'until_ms': 61000}"
#define LINK_NEWS \
    "'It waits for the link to bob, since 1970-01-01T00:00:01Z and until 1970-01-01T00:01:01Z'"

struct step {
    int64_t now_ms;
    const char *state, *phase, *waits, *texts;
};

static void walk(struct job_news *news, const struct step *steps, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        AUTO(json_release)
        json_t *view = test_json("{'job_id': 'j', 'state': '%s', 'tasks': [{'alias': 't', 'phase': "
                                 "'%s'}], 'waits': [%s]}",
                                 steps[i].state, steps[i].phase, steps[i].waits);
        AUTO(json_release) json_t *items = job_news_take(news, view, steps[i].now_ms);
        AUTO(json_release) json_t *texts = json_array();

        JSON_FOREACH(item, items)
            json_array_append(texts, json_object_get(item, "text"));
        assert_json(texts, steps[i].texts);
    }
}

static void each_change_is_told_once_and_in_order(UNUSED void **state)
{
    static const struct step steps[] = {
        { 0, "Pending", "waiting", "", "['Pending']" },
        { 0, "Running", "running", "", "['Running', 'Task t: running']" },
        { 1000, "Running", "running", LINK_WAIT, "[" LINK_NEWS "]" },
        { 2000, "Running", "running", LINK_WAIT, "[]" },
        { 3000, "Running", "running", "", "['No longer so: it waits for the link to bob']" },
        { 4000, "Running", "running", LINK_WAIT, "[" LINK_NEWS "]" },
        { 5000, "Succeeded", "succeeded", "", "['Task t: succeeded', 'Succeeded']" },
    };
    AUTO(job_news_release) struct job_news news = { 0 };

    walk(&news, steps, ARRAY_SIZE(steps));
}

static void progress_leaves_out_a_wait_until_it_has_lasted(UNUSED void **state)
{
    static const struct step steps[] = {
        { 1000, "Running", "waiting", LINK_WAIT, "['Running']" },
        { 1100, "Running", "waiting", "", "[]" },
        { 1000 + WAIT_SHOWN_AFTER_MS, "Running", "waiting", LINK_WAIT, "[" LINK_NEWS "]" },
    };
    AUTO(job_news_release) struct job_news news = { .skips_short_waits = true };

    walk(&news, steps, ARRAY_SIZE(steps));
}

static void a_clock_that_is_ahead_hides_no_wait(UNUSED void **state)
{
    static const struct step steps[] = {
        { 0, "Running", "waiting", LINK_WAIT, "['Running', " LINK_NEWS "]" },
    };
    AUTO(job_news_release) struct job_news news = { .skips_short_waits = true };

    walk(&news, steps, ARRAY_SIZE(steps));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_change_is_told_once_and_in_order),
        cmocka_unit_test(progress_leaves_out_a_wait_until_it_has_lasted),
        cmocka_unit_test(a_clock_that_is_ahead_hides_no_wait),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

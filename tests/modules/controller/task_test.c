#include "modules/controller/task.h"

#include "runtime/base/alloc.h"
#include "tests/support/rig.h"

#define ALONE "'parties': ['alice']"
#define TWO_OF_THREE \
    "'tasks': [{'parties': ['alice', 'bob', 'carol'], 'schedule_config': {'min_members': 2}}]"

static struct rig_node *alice, *bob, *carol;

static void begin(void)
{
    rig_reset(NULL);
    alice = rig_add("alice", MODE_AUTONOMY);
    bob = rig_add("bob", MODE_AUTONOMY);
    carol = rig_add("carol", MODE_AUTONOMY);
}

/* The job "hog" takes all of a node's room. */
static void fill(struct rig_node *node)
{
    AUTO(memory_release)
    char *members = xasprintf("'job_id': 'hog', 'tasks': [{'parties': ['%s']}]", node->domain);

    rig_set_room(node, 1);
    rig_submit(node, members);
}

/* Ends the oldest task that is under way, until none is; writes who was under way each time. */
static void run_tasks(struct buf *out)
{
    while (!job_has_ended(rig_job(alice))) {
        AUTO(memory_release) char *oldest = NULL;

        DOCS_FOREACH(assignment, docs_of_kind(&alice->store.live, KIND_ASSIGNMENT)) {
            if (work_has_ended(work_state_of(assignment->body)))
                continue;
            buf_append_text(out, json_get_text(assignment->body, "alias"));
            if (!oldest)
                oldest = xstrdup(assignment->id);
        }
        assert_non_null(oldest);
        buf_append_text(out, " ");
        rig_end(alice, oldest, CAUSE_NONE);
    }
}

static void tasks_go_by_dependency_then_priority_within_the_parallelism(UNUSED void **state)
{
    static const char *const orders[] = { "b c d a ", "bc ca ad d ", "bca ca ad d " };

    for (size_t i = 0; i < ARRAY_SIZE(orders); i++) {
        AUTO(buf_release) struct buf order = { 0 };
        AUTO(memory_release)
        char *members =
            xasprintf("'max_parallelism': %zu, 'tasks': [{'alias': 'a', 'priority': -1, " ALONE "},"
                      " {'alias': 'b', " ALONE "}, {'alias': 'c', " ALONE "},"
                      " {'alias': 'd', 'priority': 9, 'dependencies': ['b', 'c'], " ALONE "}]",
                      i + 1);

        begin();
        rig_submit(alice, members);
        run_tasks(&order);
        assert_string_equal(buf_text(&order), orders[i]);
        assert_string_equal(rig_state(alice), "Succeeded");
    }
}

static void scarce_room_goes_to_the_task_of_the_highest_priority(UNUSED void **state)
{
    begin();
    rig_set_room(alice, 1);
    rig_submit(alice, "'max_parallelism': 2, 'tasks': [{'alias': 'low', " ALONE "},"
                      " {'alias': 'high', 'priority': 9, " ALONE "}]");
    assert_string_equal(rig_phases(alice), "low:reserving high:running");
}

static void what_a_failure_ends_depends_on_the_mode_and_on_tolerance(UNUSED void **state)
{
    /* Task a fails while b runs; c needs a, and d needs c. */
    static const struct {
        const char *mode;
        bool a_tolerable, rest_tolerable;
        const char *phases, *end;
    } cases[] = {
        { "BestEffort", false, false, "a:failed b:running d:skipped c:skipped" },
        { "BestEffort", false, true, "a:failed b:running d:skipped c:skipped" },
        { "BestEffort", true, false, "a:failed b:running d:skipped c:skipped" },
        { "BestEffort", true, true, "a:failed b:running d:skipped c:skipped", "Succeeded" },
        { "Strict", false, true, "a:failed b:failed d:skipped c:skipped" },
        { "Strict", true, false, "a:failed b:failed d:skipped c:skipped" },
        { "Strict", true, true, "a:failed b:running d:skipped c:skipped", "Succeeded" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const char *rest = cases[i].rest_tolerable ? "true" : "false";
        AUTO(memory_release)
        char *members =
            xasprintf("'schedule_mode': '%s', 'max_parallelism': 2, 'tasks': ["
                      " {'alias': 'a', 'tolerable': %s}, {'alias': 'b', " ALONE "},"
                      " {'alias': 'd', 'tolerable': %s, 'dependencies': ['c']},"
                      " {'alias': 'c', 'tolerable': %s, 'dependencies': ['a']}]",
                      cases[i].mode, cases[i].a_tolerable ? "true" : "false", rest, rest);

        begin();
        rig_submit(alice, members);
        rig_end(bob, "/a/", CAUSE_BAD_INPUT);
        assert_string_equal(rig_phases(bob), cases[i].phases);
        if (strstr(cases[i].phases, "b:running"))
            rig_end(alice, "/b/", CAUSE_NONE);
        assert_string_equal(rig_state(bob), cases[i].end ? cases[i].end : "Failed bob a bad_input");
        assert_int_equal(alice->replicas.count, 0);
    }
}

static void best_effort_starts_what_it_can_and_names_the_first_failure(UNUSED void **state)
{
    begin();
    rig_submit(alice, "'tasks': [{'alias': 'late'}, {'alias': 'early', 'priority': 1}]");
    rig_end(bob, "/early/", CAUSE_BAD_INPUT);
    rig_run_at(2000);
    rig_end(alice, "/late/", CAUSE_ENGINE_FAILED);
    assert_string_equal(rig_state(alice), "Failed bob early bad_input");
}

static void members_reserve_in_the_order_of_their_names_and_start_together(UNUSED void **state)
{
    begin();
    fill(bob);
    rig_submit(carol, "'tasks': [{'parties': ['carol', 'bob', 'alice']}]");
    assert_string_equal(rig_work(alice), "reserved");
    assert_string_equal(rig_work(bob), "running queued");
    assert_string_equal(rig_work(carol), "");
    rig_end(bob, "hog/", CAUSE_NONE);
    for (size_t i = 0; i < rig.count; i++)
        assert_string_equal(rig_work(&rig.nodes[i]), "running");
}

static void two_initiators_that_compete_for_full_nodes_both_finish(UNUSED void **state)
{
    begin();
    rig_set_room(alice, 1);
    rig_set_room(bob, 1);
    alice->frozen = bob->frozen = true;
    rig_submit(alice, "");
    rig_submit(bob, "'job_id': 'rival'");
    alice->frozen = bob->frozen = false;
    rig_settle();
    for (int i = 0; i < 2; i++) {
        rig_end(alice, "/t/", CAUSE_NONE);
        rig_end(bob, "/t/", CAUSE_NONE);
    }
    assert_string_equal(rig_state(alice), "Succeeded");
    assert_int_equal(job_state_of(rig_doc(bob, KIND_JOB, "rival")), JOB_SUCCEEDED);
}

static void a_lease_ends_in_a_pause_that_holds_no_room_and_then_a_new_round(UNUSED void **state)
{
    begin();
    fill(bob);
    rig_submit(alice, "'tasks': [{'schedule_config': {'resource_reserved_seconds': 10,"
                      " 'resource_reallocation_interval_seconds': 5}}]");
    assert_int_equal(alice->wake_ms, 11000);
    rig_run_at(10999);
    assert_string_equal(rig_work(alice), "reserved");
    rig_run_at(11000);
    assert_string_equal(rig_work(alice), "");
    assert_string_equal(rig_work(bob), "running");
    assert_string_equal(rig_waits(bob), "retry bob t 11000+5s;room bob t 1000+300s no_room;");
    assert_int_equal(alice->wake_ms, 16000);

    rig_end(bob, "hog/", CAUSE_NONE);
    rig_run_at(15999);
    assert_string_equal(rig_phases(alice), "t:pausing");
    rig_run_at(16000);
    assert_string_equal(rig_phases(alice), "t:running");
    assert_int_equal(json_get_int(job_task_status(rig_job(bob), "t"), "round"), 2);
}

static void a_reservation_of_an_earlier_round_starts_nothing(UNUSED void **state)
{
    begin();
    fill(bob);
    rig_submit(alice, "");
    bob->frozen = true;
    rig_run_at(31000);
    rig_run_at(61000);
    rig_tell(alice, "bob", "'consent': 'given', 'tasks': {'t': {'state': 'reserved', 'round': 1}}");
    rig_settle();
    assert_string_equal(rig_work(alice), "reserved");
    rig_tell(alice, "bob", "'consent': 'given', 'tasks': {'t': {'state': 'reserved', 'round': 2}}");
    rig_settle();
    assert_string_equal(rig_work(alice), "running");
}

static void a_task_starts_without_a_spare_member_that_is_full_and_lets_it_join(UNUSED void **state)
{
    begin();
    fill(bob);
    rig_submit(alice, TWO_OF_THREE);
    assert_string_equal(rig_work(carol), "running");
    assert_string_equal(rig_waits(alice), "room bob t 1000+300s no_room;");
    rig_end(bob, "hog/", CAUSE_NONE);
    assert_string_equal(rig_work(bob), "running");
    rig_end(bob, "job/", CAUSE_NONE);
    assert_string_equal(rig_state(alice), "Running");
    rig_end(carol, "job/", CAUSE_NONE);
    assert_string_equal(rig_state(alice), "Succeeded");
    assert_int_equal(alice->replicas.count, 0);
}

static void a_task_does_not_start_with_fewer_than_its_minimum(UNUSED void **state)
{
    begin();
    fill(bob);
    fill(carol);
    rig_submit(alice, TWO_OF_THREE);
    assert_string_equal(rig_work(alice), "reserved");
    rig_end(bob, "hog/", CAUSE_NONE);
    assert_string_equal(rig_work(alice), "running");
}

static void a_task_outlives_as_many_members_as_it_can_spare(UNUSED void **state)
{
    begin();
    rig_submit(alice, TWO_OF_THREE);
    rig_end(carol, "/t/", CAUSE_ENGINE_FAILED);
    assert_string_equal(rig_state(alice), "Running");
    rig_end(bob, "/t/", CAUSE_BAD_INPUT);
    assert_string_equal(rig_state(carol), "Failed bob t bad_input");
}

static void a_member_that_was_dropped_does_not_join_later(UNUSED void **state)
{
    begin();
    fill(bob);
    rig_submit(alice, TWO_OF_THREE);
    rig_run_at(RIG_START_MS + 300 * SECOND_MS);
    assert_string_equal(rig_state(alice), "Running");
    rig_end(bob, "hog/", CAUSE_NONE);
    assert_string_equal(rig_work(bob), "failed:no_room");
}

static void a_party_needs_its_minimum_of_replicas_to_start_and_to_succeed(UNUSED void **state)
{
    for (int fails = 0; fails < 2; fails++) {
        begin();
        rig_set_room(alice, 3);
        rig_submit(alice, "'tasks': [{'parties':"
                          " [{'domain_id': 'alice', 'replicas': 4, 'min_replicas': 2}]}]");
        assert_string_equal(rig_work(alice), "running running running queued");
        rig_end(alice, "//0", CAUSE_TOO_LARGE);
        assert_string_equal(rig_work(alice), "failed:too_large running running running");
        rig_end(alice, "//1", CAUSE_NONE);
        rig_end(alice, "//2", CAUSE_ENGINE_FAILED);
        assert_string_equal(rig_state(alice), "Running");
        rig_end(alice, "//3", fails ? CAUSE_ENGINE_FAILED : CAUSE_NONE);
        assert_string_equal(rig_state(alice), fails ? "Failed alice t too_large" : "Succeeded");
    }
}

static void each_role_of_a_party_must_succeed(UNUSED void **state)
{
    for (int fails = 0; fails < 2; fails++) {
        begin();
        rig_submit(alice, "'tasks': [{'parties': [{'domain_id': 'bob', 'role': 'server'},"
                          " {'domain_id': 'bob', 'role': 'client', 'replicas': 2,"
                          "  'min_replicas': 1}]}]");
        assert_string_equal(buf_text(&bob->launched),
                            "1/t/bob/server/0 1/t/bob/client/0 1/t/bob/client/1 ");
        rig_end(bob, "client", CAUSE_NONE);
        assert_string_equal(rig_state(alice), "Running");
        rig_end(bob, "server", fails ? CAUSE_ENGINE_FAILED : CAUSE_NONE);
        assert_string_equal(rig_state(alice), fails ? "Failed bob t engine_failed" : "Succeeded");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tasks_go_by_dependency_then_priority_within_the_parallelism),
        cmocka_unit_test(scarce_room_goes_to_the_task_of_the_highest_priority),
        cmocka_unit_test(what_a_failure_ends_depends_on_the_mode_and_on_tolerance),
        cmocka_unit_test(best_effort_starts_what_it_can_and_names_the_first_failure),
        cmocka_unit_test(members_reserve_in_the_order_of_their_names_and_start_together),
        cmocka_unit_test(two_initiators_that_compete_for_full_nodes_both_finish),
        cmocka_unit_test(a_lease_ends_in_a_pause_that_holds_no_room_and_then_a_new_round),
        cmocka_unit_test(a_reservation_of_an_earlier_round_starts_nothing),
        cmocka_unit_test(a_task_starts_without_a_spare_member_that_is_full_and_lets_it_join),
        cmocka_unit_test(a_task_does_not_start_with_fewer_than_its_minimum),
        cmocka_unit_test(a_task_outlives_as_many_members_as_it_can_spare),
        cmocka_unit_test(a_member_that_was_dropped_does_not_join_later),
        cmocka_unit_test(a_party_needs_its_minimum_of_replicas_to_start_and_to_succeed),
        cmocka_unit_test(each_role_of_a_party_must_succeed),
    };

    return cmocka_run_group_tests(tests, NULL, rig_reset);
}

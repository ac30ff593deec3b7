#include "modules/interconn/lite_status.h"

#include "tests/support/rig.h"

#define GIVEN "'consent': 'given'"
#define REPLICA(domain, state) "'replicas': {'1/t/" domain "//0': {'state': '" state "'}}"
#define ON_HOME "{'domain_id': 'bob', 'inputs': [{'table': 'people'}]}"

static struct rig_node *hub, *alice, *bob, *worker;

/* Bob must approve, and his worker has no part in the job. */
static void begin(void)
{
    rig_reset(NULL);
    hub = rig_add(RIG_MASTER, MODE_MASTER);
    alice = rig_add("alice", MODE_LITE);
    bob = rig_add("bob", MODE_LITE);
    worker = rig_add(RIG_WORKER, MODE_LITE);
    rig_add("carol", MODE_LITE);
    rig_add("partner", MODE_AUTONOMY);
}

static void submit_on_home(void)
{
    rig_submit(alice, "'tasks': [{'parties': ['alice', " ON_HOME "]}]");
}

static void tell(const char *machine, const char *members)
{
    assert_int_equal(rig_tell(hub, machine, members), CAUSE_NONE);
    rig_settle();
}

static void only_a_machine_that_was_briefed_may_speak_of_a_job(UNUSED void **state)
{
    static const struct {
        const char *sender, *members;
        enum cause refusal;
    } cases[] = {
        { "carol", "'request': 'stop', 'serial': 1", CAUSE_INVALID_JOB },
        { RIG_WORKER, GIVEN, CAUSE_INVALID_JOB },
        { "partner", "'type': 'status'", CAUSE_INVALID_JOB },
        { "bob", "'type': 'report'", CAUSE_INVALID_JOB },
        { "bob", "'type': 'probe'", CAUSE_INVALID_JOB },
        { "bob", "'attempt': 2", CAUSE_INVALID_JOB },
        { "bob", "'uid': 'ffffffffffffffffffffffffffffffff'", CAUSE_INVALID_JOB },
        { "bob", "'job': 'unheard-of'", CAUSE_DELETED },
    };

    begin();
    submit_on_home();
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        if (rig_tell(hub, cases[i].sender, cases[i].members) != cases[i].refusal)
            fail_msg("%s says %s", cases[i].sender, cases[i].members);
    memory_store_put(&hub->store, KIND_PEER, "bob", NULL,
                     test_json("{'role': 'lite', 'fingerprint': 'new'}"));
    assert_int_equal(rig_tell(hub, "bob", GIVEN), CAUSE_INVALID_JOB);
}

static void a_lite_speaks_for_itself_whomever_it_names(UNUSED void **state)
{
    begin();
    submit_on_home();
    tell("alice", GIVEN ", 'speaker': 'bob'");
    assert_string_equal(rig_state(hub), "AwaitingApproval");

    begin();
    submit_on_home();
    rig_answer(bob, true);
    rig_spread_news();
    tell("alice", REPLICA("bob", "failed"));
    assert_string_equal(rig_work(hub), "running running");
    tell("alice", "'speaker': 'bob', 'request': 'stop', 'serial': 1");
    assert_string_equal(rig_state(hub), "Failed alice stopped");
}

static void a_worker_that_submits_a_job_cannot_consent_to_it(UNUSED void **state)
{
    begin();
    rig_submit(worker, "'tasks': [{'parties': [" ON_HOME "]}]");
    tell(RIG_WORKER, GIVEN ", 'speaker': 'bob'");
    assert_string_equal(rig_state(worker), "AwaitingApproval");
    assert_null(rig_part(hub, KIND_CONSENT, RIG_WORKER));
    rig_answer(bob, true);
    assert_int_equal(bob->replicas.count, 1);
}

static void consent_and_replicas_only_move_forward(UNUSED void **state)
{
    begin();
    submit_on_home();
    rig_answer(bob, true);
    rig_spread_news();
    bob->frozen = true;
    tell("bob", "'consent': 'rejected', " REPLICA("bob", "queued"));
    tell("bob", "'sequence': 1, " REPLICA("bob", "failed"));
    assert_string_equal(rig_work(hub), "running running");
    tell("bob", REPLICA("bob", "succeeded"));
    tell("bob", REPLICA("bob", "failed"));
    assert_string_equal(rig_work(hub), "running succeeded");
    assert_string_equal(rig_state(hub), "Running");
}

static void room_is_held_until_the_machine_says_that_its_engine_has_ended(UNUSED void **state)
{
    begin();
    rig_submit(alice, "'tasks': [{'parties': [{'domain_id': 'bob', 'replicas': 2}]}]");
    assert_true(bob->replicas.count == 1 && worker->replicas.count == 1);
    rig_spread_news();
    worker->slow_to_stop = true;
    rig_ask(hub, REQUEST_CANCEL);
    assert_string_equal(rig_state(worker), "Cancelled hub stopped");
    assert_string_equal(rig_work(hub), "failed:stopped running");
    rig_end(worker, "/t/", CAUSE_STOPPED);
    assert_false(rig_is_live(hub) || rig_is_live(worker));
}

static void a_machine_that_refuses_its_brief_fails_the_job(UNUSED void **state)
{
    begin();
    memory_store_put_archived(&bob->store, KIND_JOB, "job", NULL, json_object());
    submit_on_home();
    assert_string_equal(rig_state(alice), "Failed bob duplicate_job");
}

static void a_machine_that_is_removed_loses_its_task_at_once(UNUSED void **state)
{
    begin();
    rig_submit(alice, "'tasks': [{'parties': [{'domain_id': 'bob', 'replicas': 2}]}]");
    memory_store_remove(&hub->store, KIND_PEER, RIG_WORKER);
    rig_settle();
    assert_string_equal(rig_state(alice), "Failed bob t machine_lost");
    assert_false(rig_is_live(hub));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_machine_that_was_briefed_may_speak_of_a_job),
        cmocka_unit_test(a_lite_speaks_for_itself_whomever_it_names),
        cmocka_unit_test(a_worker_that_submits_a_job_cannot_consent_to_it),
        cmocka_unit_test(consent_and_replicas_only_move_forward),
        cmocka_unit_test(room_is_held_until_the_machine_says_that_its_engine_has_ended),
        cmocka_unit_test(a_machine_that_refuses_its_brief_fails_the_job),
        cmocka_unit_test(a_machine_that_is_removed_loses_its_task_at_once),
    };

    return cmocka_run_group_tests(tests, NULL, rig_reset);
}

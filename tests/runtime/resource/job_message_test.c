#include "runtime/resource/job_message.h"

#include "runtime/base/alloc.h"
#include "tests/support/expect.h"
#include "tests/support/sample.h"
#include "tests/support/test.h"

static json_t *two_task_job(void)
{
    static const struct memory_store no_peers;

    return sample_job(&no_peers,
                      sample_request("job", "alice",
                                     json_pack("[oo]", sample_psi_task("ab", "alice", "bob"),
                                               sample_psi_task("ac", "alice", "carol"))),
                      1000);
}

static void a_job_crosses_with_its_state_and_without_our_times_or_keys(UNUSED void **state)
{
    AUTO(json_release) json_t *ours = two_task_job();
    AUTO(json_release) json_t *theirs = two_task_job();

    job_set_state(ours, JOB_RUNNING, 2000);
    job_set_phase(ours, "ab", TASK_RESERVING, "bob", 2000);
    json_set_int(ours, "sequence", 4);
    sample_edit(ours, "fingerprints/carol", "'key-of-carol'");

    AUTO(json_release) json_t *message = job_to_message(ours);
    struct error err;
    assert_ok(job_from_message(message, theirs, 77, &err));
    assert_json(job_task_status(theirs, "ab"),
                "{'phase': 'reserving', 'turn': 'bob', 'since_ms': 77}");
    assert_int_equal(json_get_int(theirs, "started_ms"), 77);
    assert_int_equal(json_get_int(theirs, "sequence"), 4);
    sample_edit(message, "spec", NULL);
    assert_json(message, "{'type': 'job', 'job': 'job', 'uid': '" SAMPLE_UID "', 'sequence': 4,"
                         " 'state': 'Running', 'tasks': {'ac': {'phase': 'waiting'},"
                         " 'ab': {'phase': 'reserving', 'turn': 'bob'}}}");
}

static void a_job_message_that_makes_no_sense_is_refused(UNUSED void **state)
{
    static const struct {
        const char *path, *value, *message;
    } cases[] = {
        { "state", "'Dancing'", "its state is unknown" },
        { "tasks", "[]", "the state of task ab is unknown" },
        { "tasks/ac", NULL, "the state of task ac is unknown" },
        { "tasks/ab/phase", "'reserving'", "the state of task ab is unknown" },
        { "tasks/ab", "{'phase': 'reserving', 'turn': 'carol'}", "the state of task ab" },
        { "failure", "{'party': 'mallory'}", "its failure names no party" },
        { "failure", "7", "its failure names no party" },
        { "failure", "{'party': 'bob', 'task': 'other'}", "a task that the job does not have" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(json_release) json_t *job = two_task_job();
        AUTO(json_release) json_t *message = job_to_message(job);
        struct error err;

        sample_edit(message, "state", "'Failed'");
        sample_edit(message, cases[i].path, cases[i].value);
        assert_fails(job_from_message(message, job, 0, &err), cases[i].message);
    }
}

static void a_report_keeps_only_what_this_release_knows(UNUSED void **state)
{
    AUTO(json_release) json_t *job = two_task_job();
    AUTO(json_release) json_t *report = NULL;
    AUTO(json_release)
    json_t *message =
        test_json("{'sequence': 2, 'consent': 'given', 'request': 'dance', 'extra': 1, 'tasks':"
                  " {'other': {}, 'ab': {'state': 'failed', 'cause': 'meteor', 'text': 'x'}}}");
    struct error err;

    assert_ok(report_from_message(message, job, "bob", &report, &err));
    assert_json(report, "{'sequence': 2, 'consent': 'given',"
                        " 'tasks': {'ab': {'state': 'failed', 'cause': 'unknown'}}}");
    assert_fails(report_from_message(message, job, "carol", &report, &err), "task ab is not valid");

    AUTO(memory_release) char *reason = xasprintf("%*s", JOB_REASON_MAX_BYTES + 1, "");
    json_set_text(message, "reason", reason);
    assert_fails(report_from_message(message, job, "bob", &report, &err), "its reason is over");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_crosses_with_its_state_and_without_our_times_or_keys),
        cmocka_unit_test(a_job_message_that_makes_no_sense_is_refused),
        cmocka_unit_test(a_report_keeps_only_what_this_release_knows),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

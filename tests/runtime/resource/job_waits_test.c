#include "runtime/resource/job_waits.h"

#include <inttypes.h>

#include "tests/support/sample.h"
#include "tests/support/test.h"

#define CREATED_MS 1000
#define PHASE_MS 2000

static void each_wait_names_its_party_its_start_and_its_cause(UNUSED void **state)
{
    static const struct {
        const char *viewer;
        enum job_state state;
        enum task_phase phase;
        const char *bobs_report;
        int down_ms; /* of the link to the other party */
        const char *waits;
    } cases[] = {
        { "alice", JOB_PENDING, TASK_WAITING, "{}", 0, "delivery bob 1000+300s undelivered;" },
        { "bob", JOB_PENDING, TASK_WAITING, "{}", 0, "" },
        { "alice", JOB_PENDING, TASK_WAITING, "{'consent': 'given'}", 500, "" },
        { "bob", JOB_AWAITING_APPROVAL, TASK_WAITING, "{'consent': 'awaiting'}", 0,
          "approval bob 1000+604800s approval_timeout;" },
        { "alice", JOB_RUNNING, TASK_WAITING, "{}", 500, "" },
        { "alice", JOB_RUNNING, TASK_RESERVING, "{}", 500,
          "room bob 2000+300s no_room;link bob 2000+60s unreachable;" },
        { "alice", JOB_RUNNING, TASK_RUNNING, "{'tasks': {'t': {'state': 'running'}}}", 0, "" },
        { "alice", JOB_RUNNING, TASK_RUNNING, "{'tasks': {'t': {'state': 'queued'}}}", 0,
          "room bob 2000+300s no_room;" },
        { "alice", JOB_RUNNING, TASK_RUNNING, "{'tasks': {'t': {'state': 'succeeded'}}}", 500, "" },
        { "bob", JOB_RUNNING, TASK_RUNNING, "{}", 3000, "link alice 3000+60s unreachable;" },
        { "alice", JOB_FAILED, TASK_RUNNING, "{}", 500, "" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(memory_store_release) struct memory_store store = { 0 };
        AUTO(buf_release) struct buf text = { 0 };
        json_t *tasks = json_pack("[o]", sample_psi_task("t", "alice", "bob"));
        AUTO(json_release)
        json_t *job = sample_job(&store, sample_request("job", "alice", tasks), CREATED_MS);

        job_set_state(job, cases[i].state, PHASE_MS);
        job_set_phase(job, "t", cases[i].phase, "bob", PHASE_MS);
        memory_store_put(&store, KIND_REPORT, "job/bob", "job",
                         test_json("%s", cases[i].bobs_report));
        memory_store_put(
            &store, KIND_ROUTE, text_equal(cases[i].viewer, "bob") ? "alice" : "bob", NULL,
            json_pack("{sb si}", "up", !cases[i].down_ms, "since_ms", MAX(cases[i].down_ms, 1)));

        AUTO(json_release) json_t *waits = job_waits(&store.live, job, cases[i].viewer);
        JSON_FOREACH(wait, waits) {
            int64_t since_ms = json_get_int(wait, "since_ms");

            buf_printf(&text, "%s %s %" PRId64 "+%" PRId64 "s %s;", json_get_text(wait, "for"),
                       json_get_text(wait, "party"), since_ms,
                       (json_get_int(wait, "until_ms") - since_ms) / SECOND_MS,
                       json_get_text(wait, "cause"));
        }
        assert_string_equal(buf_text(&text), cases[i].waits);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_wait_names_its_party_its_start_and_its_cause),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

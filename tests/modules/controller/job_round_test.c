#include "modules/controller/job_round.h"

#include "modules/controller/lifecycle.h"
#include "runtime/base/alloc.h"
#include "runtime/resource/job_waits.h"
#include "tests/support/expect.h"
#include "tests/support/sample.h"
#include "tests/support/test.h"

#define START_MS 1000
#define GIVEN "{'consent': 'given'}"
#define WORK(state) "{'consent': 'given', 'tasks': {'t': {'state': '" state "'}}}"
#define FAILED(cause) WORK("failed', 'cause': '" cause)

/* One node, with a job that alice has initiated. */
struct fixture {
    struct memory_store store;
    const char *domain;
    int64_t now_ms, wake_ms;
    struct buf text;
};

static void fixture_release(struct fixture *f)
{
    memory_store_release(&f->store);
    buf_release(&f->text);
}

static json_t *body(const struct fixture *f, const char *kind, const char *id)
{
    return docs_body(&f->store.all, kind, id);
}

static json_t *job(const struct fixture *f)
{
    return body(f, KIND_JOB, "job");
}

static void settle(struct fixture *f)
{
    for (int rounds = 0;; rounds++) {
        AUTO(round_release)
        struct round round = memory_store_round(&f->store, f->domain, "job", f->now_ms);

        assert_true(rounds < 10);
        job_round_decide(&round);
        f->wake_ms = round.wake_ms;
        if (txn_is_empty(&round.txn))
            return;
        assert_true(memory_store_commit(&f->store, &round.txn));
    }
}

static void put(struct fixture *f, const char *kind, const char *id, const char *text)
{
    memory_store_put(&f->store, kind, id, "job", test_json("%s", text));
    settle(f);
}

static void set_work(struct fixture *f, const char *alias, enum work_state state, enum cause cause)
{
    json_t *before = body(f, KIND_ASSIGNMENT, part_id("job", alias).text);

    assert_non_null(before);
    memory_store_put(&f->store, KIND_ASSIGNMENT, part_id("job", alias).text, "job",
                     cause ? assignment_failed(before, cause, "private text", f->now_ms)
                           : assignment_moved(before, state, f->now_ms));
    settle(f);
}

static void begin_with(struct fixture *f, const char *domain, json_t *request)
{
    *f = (struct fixture){ .domain = domain, .now_ms = START_MS };
    sample_pair(&f->store, text_equal(domain, "alice") ? "bob" : "alice");
    sample_put_job(&f->store, sample_job(&f->store, request, f->now_ms));
    settle(f);
}

static void begin(struct fixture *f, const char *domain)
{
    begin_with(
        f, domain,
        sample_request("job", "alice", json_pack("[o]", sample_psi_task("t", "alice", "bob"))));
}

static void begin_running(struct fixture *f)
{
    begin(f, "alice");
    put(f, KIND_CONSENT, "job", GIVEN);
    put(f, KIND_REPORT, "job/bob", GIVEN);
    set_work(f, "t", WORK_RESERVED, CAUSE_NONE);
    put(f, KIND_REPORT, "job/bob", WORK("reserved"));
    assert_int_equal(work_state_of(body(f, KIND_ASSIGNMENT, "job/t")), WORK_STARTING);
}

static void assert_ends_at(struct fixture *f, int64_t deadline_ms, const char *failure)
{
    assert_int_equal(f->wake_ms, deadline_ms);
    f->now_ms = deadline_ms - 1;
    settle(f);
    assert_false(job_has_ended(job(f)));
    f->now_ms = deadline_ms;
    settle(f);
    assert_int_equal(job_state_of(job(f)), JOB_FAILED);
    assert_json(json_object_get(job(f), "failure"), failure);
}

static void every_event_in_every_state_leads_where_it_should(UNUSED void **state)
{
    static const char letters[] = "PARSFXC"; /* by state; X is rejected */
    /* Approval asked, all consent, rejection, failure, all done, cancel. */
    static const char *const expected[JOB_STATE_COUNT] = {
        [JOB_PENDING] = "ARXFPC",   [JOB_AWAITING_APPROVAL] = "ARXFAC",
        [JOB_RUNNING] = "RRRFSC",   [JOB_SUCCEEDED] = "SSSSSS",
        [JOB_FAILED] = "FFFFFF",    [JOB_REJECTED] = "XXXXXX",
        [JOB_CANCELLED] = "CCCCCC",
    };

    for (enum job_state from = 0; from < JOB_STATE_COUNT; from++) {
        char row[JOB_EVENT_COUNT + 1] = "";

        for (enum job_event event = 0; event < JOB_EVENT_COUNT; event++)
            row[event] = letters[job_next_state(from, event)];
        assert_string_equal(row, expected[from]);
    }
}

static void a_job_that_fails_our_own_checks_is_never_announced(UNUSED void **state)
{
    AUTO(fixture_release) struct fixture f;

    begin(&f, "alice");
    put(&f, KIND_CONSENT, "job", "{'consent': 'unable', 'cause': 'data_missing', 'task': 't'}");
    assert_json(json_object_get(job(&f), "failure"),
                "{'party': 'alice', 'task': 't', 'cause': 'data_missing'}");
    assert_null(body(&f, KIND_OUTBOX, "job/bob"));
    assert_null(docs_get(&f.store.live, KIND_JOB, "job"));
}

static void a_partners_answer_decides_the_state(UNUSED void **state)
{
    static const struct {
        const char *report, *description;
    } cases[] = {
        { GIVEN, "Running" },
        { "{'consent': 'awaiting'}", "AwaitingApproval" },
        { "{'consent': 'rejected', 'reason': 'no'}", "ApprovalReject at bob; its reason: no" },
        { "{'consent': 'unable', 'cause': 'app_missing', 'task': 't'}",
          "Failed at bob, in task t: it does not have the app (app_missing)" },
        { "{'consent': 'given', 'request': 'stop'}",
          "Failed at bob: it stopped the job (stopped)" },
        { "{'request': 'cancel'}", "Cancelled at bob: it stopped the job (stopped)" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(fixture_release) struct fixture f;

        begin(&f, "alice");
        put(&f, KIND_CONSENT, "job", GIVEN);
        put(&f, KIND_REPORT, "job/bob", cases[i].report);
        job_describe(job(&f), &f.text);
        assert_string_equal(buf_text(&f.text), cases[i].description);
        assert_int_equal(job_state_of(json_object_get(body(&f, KIND_OUTBOX, "job/bob"), "message")),
                         job_state_of(job(&f)));
    }
}

static void each_wait_ends_the_job_exactly_at_its_deadline(UNUSED void **state)
{
    static const struct {
        const char *report;
        int64_t timeout_ms;
        const char *failure;
    } cases[] = {
        { "{}", DELIVERY_TIMEOUT_MS, "{'party': 'bob', 'cause': 'undelivered'}" },
        { "{'consent': 'awaiting'}", APPROVAL_TIMEOUT_MS,
          "{'party': 'bob', 'cause': 'approval_timeout'}" },
        { GIVEN, ROOM_TIMEOUT_MS, "{'party': 'alice', 'task': 't', 'cause': 'no_room'}" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(fixture_release) struct fixture f;

        begin(&f, "alice");
        put(&f, KIND_CONSENT, "job", GIVEN);
        put(&f, KIND_REPORT, "job/bob", cases[i].report);
        assert_ends_at(&f, START_MS + cases[i].timeout_ms, cases[i].failure);
        assert_null(docs_get(&f.store.live, KIND_JOB, "job"));
    }
}

static void a_link_that_stays_down_ends_the_job_which_waits_for_its_engine(UNUSED void **state)
{
    AUTO(fixture_release) struct fixture f;

    begin_running(&f);
    assert_int_equal(f.wake_ms, 0);
    put(&f, KIND_ROUTE, "bob", "{'up': false, 'since_ms': 5000}");
    assert_ends_at(&f, 5000 + LINK_TIMEOUT_MS,
                   "{'party': 'bob', 'task': 't', 'cause': 'unreachable'}");
    assert_non_null(json_get_text(body(&f, KIND_ASSIGNMENT, "job/t"), "stop"));
    assert_non_null(docs_get(&f.store.live, KIND_JOB, "job"));
    set_work(&f, "t", WORK_FAILED, CAUSE_STOPPED);
    assert_null(docs_get(&f.store.live, KIND_JOB, "job"));
    assert_non_null(docs_get(&f.store.live, KIND_OUTBOX, "job/bob"));
}

static void an_engine_that_lost_its_partner_waits_for_the_partners_cause(UNUSED void **state)
{
    for (int answers = 0; answers < 2; answers++) {
        AUTO(fixture_release) struct fixture f;

        begin_running(&f);
        set_work(&f, "t", WORK_FAILED, CAUSE_PARTNER_LEFT);
        if (answers) {
            put(&f, KIND_REPORT, "job/bob", FAILED("bad_input"));
            assert_json(json_object_get(job(&f), "failure"),
                        "{'party': 'bob', 'task': 't', 'cause': 'bad_input'}");
        } else {
            assert_ends_at(&f, START_MS + FAILING_GRACE_MS,
                           "{'party': 'alice', 'task': 't', 'cause': 'partner_left'}");
        }
    }
}

static void a_peer_with_a_new_key_has_no_part_in_an_old_job(UNUSED void **state)
{
    for (int initiates = 0; initiates < 2; initiates++) {
        AUTO(fixture_release) struct fixture f;

        begin(&f, initiates ? "alice" : "bob");
        put(&f, KIND_PEER, initiates ? "bob" : "alice", "{'fingerprint': 'another-key'}");
        assert_int_equal(cause_of(json_object_get(job(&f), "failure")), CAUSE_UNPAIRED);
    }
}

/* Ends the oldest task that is under way, until none is; writes who was under way each time. */
static void run_tasks(struct fixture *f)
{
    while (!job_has_ended(job(f))) {
        AUTO(memory_release) char *oldest = NULL;

        DOCS_FOREACH(assignment, docs_of_kind(&f->store.live, KIND_ASSIGNMENT)) {
            if (work_has_ended(work_state_of(assignment->body)))
                continue;
            buf_append_text(&f->text, json_get_text(assignment->body, "alias"));
            if (!oldest)
                oldest = xstrdup(json_get_text(assignment->body, "alias"));
        }
        assert_non_null(oldest);
        buf_append_text(&f->text, " ");
        set_work(f, oldest, WORK_RESERVED, CAUSE_NONE);
        set_work(f, oldest, WORK_SUCCEEDED, CAUSE_NONE);
    }
}

static void tasks_go_by_dependency_then_priority_within_the_parallelism(UNUSED void **state)
{
    static const char *const tasks[] = {
        "'alias': 'a', 'priority': -1",
        "'alias': 'b'",
        "'alias': 'c'",
        "'alias': 'd', 'priority': 9, 'dependencies': ['b', 'c']",
    };
    static const char *const orders[] = { "b c d a ", "bc ca ad d ", "abc bc c d " };

    for (size_t i = 0; i < ARRAY_SIZE(orders); i++) {
        AUTO(fixture_release) struct fixture f;
        json_t *request = sample_request("job", "alice", json_array());

        for (size_t t = 0; t < ARRAY_SIZE(tasks); t++)
            json_array_append_new(
                json_object_get(request, "tasks"),
                test_json("{%s, 'app_image': 'x', 'parties': [{'domain_id': 'alice'}]}", tasks[t]));
        json_set_int(request, "max_parallelism", (int64_t)i + 1);
        begin_with(&f, "alice", request);
        put(&f, KIND_CONSENT, "job", GIVEN);
        run_tasks(&f);
        assert_string_equal(buf_text(&f.text), orders[i]);
        assert_int_equal(job_state_of(job(&f)), JOB_SUCCEEDED);
    }
}

static void hear(struct fixture *f, enum task_phase phase, const char *turn)
{
    json_t *copy = job_copy(job(f));

    job_set_state(copy, JOB_RUNNING, f->now_ms);
    job_set_phase(copy, "t", phase, turn, f->now_ms);
    sample_put_job(&f->store, copy);
    settle(f);
}

static void a_partner_works_only_with_consent_in_its_turn_and_once(UNUSED void **state)
{
    AUTO(fixture_release) struct fixture f;

    begin(&f, "bob");
    put(&f, KIND_CONSENT, "job", "{'consent': 'awaiting'}");
    hear(&f, TASK_RESERVING, "bob");
    hear(&f, TASK_RUNNING, NULL);
    put(&f, KIND_CONSENT, "job", GIVEN);
    hear(&f, TASK_RESERVING, "alice");
    assert_null(body(&f, KIND_ASSIGNMENT, "job/t"));

    hear(&f, TASK_RESERVING, "bob");
    hear(&f, TASK_RUNNING, NULL);
    assert_int_equal(work_state_of(body(&f, KIND_ASSIGNMENT, "job/t")), WORK_QUEUED);
    set_work(&f, "t", WORK_FAILED, CAUSE_BAD_INPUT);
    hear(&f, TASK_RESERVING, "bob");
    assert_json(json_object_get(body(&f, KIND_OUTBOX, "job/alice"), "message"),
                "{'type': 'report', 'job': 'job', 'uid': '" SAMPLE_UID "', 'sequence': 4,"
                " 'consent': 'given', 'tasks': {'t': {'state': 'failed', 'cause': 'bad_input'}}}");
}

static void a_partner_frees_its_room_and_later_the_job_if_the_initiator_is_gone(UNUSED void **state)
{
    AUTO(fixture_release) struct fixture f;

    begin(&f, "bob");
    put(&f, KIND_CONSENT, "job", GIVEN);
    hear(&f, TASK_RESERVING, "bob");
    set_work(&f, "t", WORK_RESERVED, CAUSE_NONE);
    put(&f, KIND_ROUTE, "alice", "{'up': false, 'since_ms': 5000}");
    assert_int_equal(f.wake_ms, 5000 + LINK_TIMEOUT_MS);
    f.now_ms = f.wake_ms;
    settle(&f);
    assert_int_equal(cause_of(body(&f, KIND_ASSIGNMENT, "job/t")), CAUSE_PARTNER_LEFT);
    f.now_ms = f.wake_ms;
    settle(&f);
    assert_ends_at(&f, 5000 + LINK_TIMEOUT_MS + APPROVAL_TIMEOUT_MS + DELIVERY_TIMEOUT_MS,
                   "{'party': 'alice', 'cause': 'abandoned'}");
}

static void a_partners_own_stop_holds_if_the_initiator_ignores_it(UNUSED void **state)
{
    AUTO(fixture_release) struct fixture f;

    begin(&f, "bob");
    put(&f, KIND_ORDER, "job", "{'request': 'stop'}");
    assert_ends_at(&f, START_MS + DELIVERY_TIMEOUT_MS, "{'party': 'bob', 'cause': 'stopped'}");
    assert_null(docs_get(&f.store.live, KIND_JOB, "job"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_event_in_every_state_leads_where_it_should),
        cmocka_unit_test(a_job_that_fails_our_own_checks_is_never_announced),
        cmocka_unit_test(a_partners_answer_decides_the_state),
        cmocka_unit_test(each_wait_ends_the_job_exactly_at_its_deadline),
        cmocka_unit_test(a_link_that_stays_down_ends_the_job_which_waits_for_its_engine),
        cmocka_unit_test(an_engine_that_lost_its_partner_waits_for_the_partners_cause),
        cmocka_unit_test(a_peer_with_a_new_key_has_no_part_in_an_old_job),
        cmocka_unit_test(tasks_go_by_dependency_then_priority_within_the_parallelism),
        cmocka_unit_test(a_partner_works_only_with_consent_in_its_turn_and_once),
        cmocka_unit_test(a_partner_frees_its_room_and_later_the_job_if_the_initiator_is_gone),
        cmocka_unit_test(a_partners_own_stop_holds_if_the_initiator_ignores_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

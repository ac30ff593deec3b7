#include "runtime/resource/order.h"

#include "tests/support/rig.h"

#define READS(domain) "{'domain_id': '" domain "', 'inputs': [{'table': 'people'}]}"
#define ON_TABLES "'tasks': [{'parties': [" READS("alice") ", " READS("bob") "]}]"

static struct rig_node *alice, *bob;

static void begin(enum mode mode)
{
    rig_reset(NULL);
    if (mode == MODE_LITE)
        rig_add(RIG_MASTER, MODE_MASTER);
    alice = rig_add("alice", mode);
    bob = rig_add("bob", mode);
}

/* Carol's silence keeps the job Pending. */
static void begin_in(enum mode mode, enum job_state state)
{
    begin(mode);
    if (state == JOB_PENDING) {
        rig_add("carol", mode)->frozen = true;
        rig_submit(alice, "'tasks': [{'parties': ['alice', 'bob', 'carol']}]");
        return;
    }
    rig_submit(alice, ON_TABLES);
    if (state != JOB_AWAITING_APPROVAL)
        rig_answer(bob, state != JOB_REJECTED);
    if (state == JOB_SUSPENDED || state == JOB_CANCELLED)
        rig_ask(alice, state == JOB_SUSPENDED ? REQUEST_SUSPEND : REQUEST_CANCEL);
    if (state == JOB_SUCCEEDED)
        rig_end(alice, "/t/", CAUSE_NONE);
    if (state == JOB_SUCCEEDED || state == JOB_FAILED)
        rig_end(bob, "/t/", state == JOB_FAILED ? CAUSE_ENGINE_FAILED : CAUSE_NONE);
    assert_int_equal(job_state_of(rig_job(bob)), state);
}

/* Pending, Awaiting, Running, sUspended, Failed, Succeeded, reJected, Cancelled, and gone. */
static char letter_at(const struct rig_node *node)
{
    return "PARUFSJC."[job_state_of(rig_job(node))];
}

static void every_request_in_every_state_leads_where_it_should(UNUSED void **state)
{
    /*
     * Where the other party is after a stop, suspend, restart, cancel and delete; - is a refusal.
     * Alice has initiated the job, and bob must approve it. His restart is his approval. Alice must
     * approve in turn if he restarts what she has suspended.
     */
    static const char *const expected[JOB_STATE_COUNT][2] = {
        [JOB_PENDING] = { "F--C.", "F--CC" },  [JOB_AWAITING_APPROVAL] = { "F--C.", "F--CC" },
        [JOB_RUNNING] = { "FU-C.", "FU-CC" },  [JOB_SUSPENDED] = { "F-AC.", "F-ACC" },
        [JOB_FAILED] = { "F-AC.", "F-RCF" },   [JOB_SUCCEEDED] = { "S--S.", "S--SS" },
        [JOB_REJECTED] = { "J--J.", "J--JJ" }, [JOB_CANCELLED] = { "C--C.", "C--CC" },
    };

    for (int i = 0; i < JOB_STATE_COUNT * 4; i++) {
        enum job_state from = i / 4;
        bool by_bob = i & 1, on_lites = i & 2;
        char row[JOB_REQUEST_COUNT + 1] = "-----";

        for (enum job_request request = 0; request < JOB_REQUEST_COUNT; request++) {
            struct error err;

            begin_in(on_lites ? MODE_LITE : MODE_AUTONOMY, from);

            struct rig_node *asker = by_bob ? bob : alice, *other = by_bob ? alice : bob;
            if (rig_order(asker, request, &err) < 0) {
                assert_int_equal(err.code, ERROR_REFUSED);
                assert_contains(err.message, job_state_name(from));
                continue;
            }
            rig_settle();
            row[request] = letter_at(other);
            assert_int_equal(letter_at(asker), request == REQUEST_DELETE ? '.' : row[request]);
            assert_int_equal(alice->replicas.count + bob->replicas.count,
                             row[request] == 'R' ? 2 : 0);
        }
        if (!text_equal(row, expected[from][by_bob]))
            fail_msg("%s, asked by %s%s: %s", job_state_name(from), by_bob ? "bob" : "alice",
                     on_lites ? " on lites" : "", row);
    }
}

static void a_verdict_is_taken_only_while_it_is_awaited_and_only_once(UNUSED void **state)
{
    struct error err;

    for (enum job_state from = 0; from < JOB_STATE_COUNT; from++) {
        begin_in(MODE_AUTONOMY, from);
        assert_fails(rig_approve(alice, true, &err), "does not await");
        assert_int_equal(rig_approve(bob, false, &err), from == JOB_AWAITING_APPROVAL ? 0 : -1);
        assert_fails(rig_approve(bob, true, &err), "does not await");
    }
    begin_in(MODE_AUTONOMY, JOB_AWAITING_APPROVAL);
    assert_ok(rig_order(bob, REQUEST_STOP, &err));
    assert_fails(rig_approve(bob, true, &err), "does not await");
}

static void a_request_on_its_way_is_not_replaced_by_a_weaker_one(UNUSED void **state)
{
    struct error err;

    begin_in(MODE_AUTONOMY, JOB_RUNNING);
    alice->frozen = true;
    rig_ask(bob, REQUEST_STOP);
    assert_fails(rig_order(bob, REQUEST_SUSPEND, &err), "already asked to stop");
    rig_ask(bob, REQUEST_CANCEL);
    rig_ask(bob, REQUEST_STOP);
    alice->frozen = false;
    rig_settle();
    assert_string_equal(rig_state(alice), "Cancelled bob stopped");
}

static void a_job_has_only_so_many_attempts(UNUSED void **state)
{
    struct error err;

    begin(MODE_AUTONOMY);
    rig_submit(alice, "");
    for (int attempt = 1; attempt < JOB_MAX_ATTEMPTS; attempt++) {
        rig_ask(alice, REQUEST_STOP);
        rig_ask(alice, REQUEST_RESTART);
    }
    rig_ask(alice, REQUEST_STOP);
    assert_fails(rig_order(bob, REQUEST_RESTART, &err), "has had 100 attempts");
    rig_tell(alice, "bob", "'request': 'restart', 'serial': 1");
    rig_settle();
    assert_string_equal(rig_state(alice), "Failed alice stopped");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_request_in_every_state_leads_where_it_should),
        cmocka_unit_test(a_verdict_is_taken_only_while_it_is_awaited_and_only_once),
        cmocka_unit_test(a_request_on_its_way_is_not_replaced_by_a_weaker_one),
        cmocka_unit_test(a_job_has_only_so_many_attempts),
    };

    return cmocka_run_group_tests(tests, NULL, rig_reset);
}

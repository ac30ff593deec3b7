#include "runtime/resource/order.h"

#include <inttypes.h>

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

static void a_job_that_its_owner_has_deleted_does_not_run_there_again(UNUSED void **state)
{
    begin(MODE_AUTONOMY);
    rig_submit(alice, "");
    bob->slow_to_stop = true;
    rig_ask(alice, REQUEST_STOP);
    rig_ask(bob, REQUEST_DELETE);
    rig_ask(alice, REQUEST_RESTART);
    rig_end(bob, "/t/", CAUSE_STOPPED);
    assert_string_equal(buf_text(&bob->launched), "1/t/bob//0 ");
    assert_string_equal(rig_state(bob), "gone");
    assert_true(job_has_ended(rig_job(alice)));
}

/* What bob has allowed, going only by what he did and saw. */
struct ledger {
    bool approved[JOB_MAX_ATTEMPTS + 2], launched[JOB_MAX_ATTEMPTS + 2];
    size_t checked; /* of his list of launches */
};

static void owner_acts(struct rig_node *node, uint64_t *seed, struct ledger *ledger)
{
    static const enum job_request usual[] = { REQUEST_STOP, REQUEST_SUSPEND, REQUEST_RESTART,
                                              REQUEST_RESTART };
    uint32_t choice = test_random(seed, 100);
    int64_t attempt = attempt_of(rig_job(node));
    enum job_request request = choice == 0   ? REQUEST_CANCEL
                               : choice == 1 ? REQUEST_DELETE
                                             : usual[choice % ARRAY_SIZE(usual)];
    struct error err;

    if (choice >= 40) {
        if (rig_approve(node, choice > 40, &err) == 0 && node == bob)
            ledger->approved[attempt] = choice > 40;
    } else if (rig_order(node, request, &err) == 0 && node == bob && node->wrote) {
        ledger->approved[attempt + 1] = request == REQUEST_RESTART && ledger->approved[attempt];
    }
}

static int check_launches(struct ledger *ledger, uint64_t run, bool halted)
{
    int count = 0;

    for (; ledger->checked < bob->launched.length; count++) {
        const char *name = buf_text(&bob->launched) + ledger->checked;
        long attempt = strtol(name, NULL, 10);

        if (!ledger->approved[attempt] || ledger->launched[attempt] || halted)
            fail_msg("seed %" PRIu64 ": bob launched %s", run, name);
        ledger->launched[attempt] = true;
        ledger->checked += strcspn(name, " ") + 1;
    }
    return count;
}

static void no_sequence_of_requests_runs_an_attempt_without_approval(UNUSED void **state)
{
    int later_launches = 0;

    for (uint64_t run = 1; run <= 200; run++) {
        struct ledger ledger = { 0 };
        uint64_t seed = run;
        char finals[2] = { 0 };

        begin(run % 4 ? MODE_AUTONOMY : MODE_LITE);
        rig_submit(alice, ON_TABLES);
        for (int step = 0; step < 300; step++) {
            struct rig_node *node = &rig.nodes[test_random(&seed, (uint32_t)rig.count)];
            uint32_t choice = test_random(&seed, 20);
            json_t *order = rig_part(bob, KIND_ORDER, "bob");
            bool halted = rig_job(bob) && request_is_pending(order, rig_job(bob)) &&
                          job_request_of(order) != REQUEST_RESTART;

            if (choice < 3)
                owner_acts(test_random(&seed, 2) ? alice : bob, &seed, &ledger);
            else if (choice == 3)
                rig_settle();
            else if (choice < 14)
                rig_step(node);
            else
                rig_send(node);
            later_launches +=
                check_launches(&ledger, run, halted && choice != 3) && attempt_of(rig_job(bob)) > 1;
            for (int i = 0; i < 2; i++) {
                char now = letter_at(i ? bob : alice);

                assert_true(!finals[i] || now == finals[i] || now == '.');
                if (strchr("SJC", now))
                    finals[i] = now;
            }
        }
        rig_settle();
        check_launches(&ledger, run, false);
        if (rig_job(alice) && rig_job(bob) && letter_at(alice) != letter_at(bob))
            fail_msg("seed %" PRIu64 ": alice ends at %c, and bob at %c", run, letter_at(alice),
                     letter_at(bob));
    }
    assert_true(later_launches > 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_request_in_every_state_leads_where_it_should),
        cmocka_unit_test(a_verdict_is_taken_only_while_it_is_awaited_and_only_once),
        cmocka_unit_test(a_request_on_its_way_is_not_replaced_by_a_weaker_one),
        cmocka_unit_test(a_job_has_only_so_many_attempts),
        cmocka_unit_test(a_job_that_its_owner_has_deleted_does_not_run_there_again),
        cmocka_unit_test(no_sequence_of_requests_runs_an_attempt_without_approval),
    };

    return cmocka_run_group_tests(tests, NULL, rig_reset);
}

#include "modules/scheduler/reservation.h"

#include "runtime/resource/job.h"
#include "tests/support/memory_store.h"
#include "tests/support/test.h"

#define NOW_MS 100000
#define MAX_ASSIGNMENTS 4

/* By work state: queued, reserved, starting, going, done and failed. */
static const char letters[] = "qrsgdf";

static void room_goes_in_order_of_arrival_and_a_lease_ends_only_under_demand(UNUSED void **state)
{
    static const struct {
        int capacity;
        const char *before, *after;
        int ages_ms[MAX_ASSIGNMENTS];
        int64_t wake_ms;
    } cases[] = {
        { 1, "", "" },
        { 2, "qqq", "qrr", { 1, 3, 2 } },
        { 2, "qqq", "rrq" },
        { 1, "dfq", "dfr" },
        { 2, "sgq", "sgq", { LEASE_MS, LEASE_MS } },
        { 1, "ggq", "ggq" },
        { 1, "rq", "rq", { LEASE_MS - 1 }, NOW_MS + 1 },
        { 1, "rq", "qr", { LEASE_MS } },
        { 1, "r", "r", { 2 * LEASE_MS } },
        { 2, "rq", "rr", { 2 * LEASE_MS } },
        { 2, "rrq", "qrr", { LEASE_MS, LEASE_MS } },
        { 1, "rgq", "qgq", { LEASE_MS } },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(memory_store_release) struct memory_store store = { 0 };
        AUTO(round_release) struct round round = memory_store_round(&store, "bob", "", NOW_MS);
        AUTO(buf_release) struct buf after = { 0 };

        for (size_t n = 0; cases[i].before[n]; n++)
            memory_store_put(
                &store, KIND_ASSIGNMENT, (char[]){ (char)('a' + n), '\0' }, "job",
                test_json("{'state': '%s', 'since_ms': %d}",
                          work_state_name(strchr(letters, cases[i].before[n]) - letters),
                          NOW_MS - cases[i].ages_ms[n]));
        reservation_decide(&round, cases[i].capacity);
        assert_true(memory_store_commit(&store, &round.txn));
        DOCS_FOREACH(assignment, docs_of_kind(&store.live, KIND_ASSIGNMENT))
            buf_append(&after, &letters[work_state_of(assignment->body)], 1);
        assert_string_equal(buf_text(&after), cases[i].after);
        assert_int_equal(round.wake_ms, cases[i].wake_ms);
    }
}

static void room_is_not_passed_on_if_its_holder_starts_meanwhile(UNUSED void **state)
{
    AUTO(memory_store_release) struct memory_store store = { 0 };
    AUTO(round_release) struct round round = memory_store_round(&store, "bob", "", NOW_MS);

    memory_store_put(&store, KIND_ASSIGNMENT, "a", "job", test_json("{'state': 'reserved'}"));
    memory_store_put(&store, KIND_ASSIGNMENT, "b", "job", test_json("{'state': 'queued'}"));
    reservation_decide(&round, 1);
    memory_store_put(&store, KIND_ASSIGNMENT, "a", "job", test_json("{'state': 'starting'}"));
    assert_false(memory_store_commit(&store, &round.txn));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(room_goes_in_order_of_arrival_and_a_lease_ends_only_under_demand),
        cmocka_unit_test(room_is_not_passed_on_if_its_holder_starts_meanwhile),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

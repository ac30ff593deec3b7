#include "modules/gateway/pairing.h"

#include "tests/support/expect.h"
#include "tests/support/sample.h"
#include "tests/support/test.h"

#define EXPIRES_MS 5000

static void invite_bob(struct memory_store *store)
{
    memory_store_put(store, KIND_INVITATION, invitation_id("secret").text, NULL,
                     test_json("{'guest': 'bob', 'expires_ms': %d}", EXPIRES_MS));
}

static enum refusal redeem(const struct memory_store *store, const char *domain, const char *secret,
                           const char *key, int64_t now_ms, struct txn *txn)
{
    AUTO(json_release) json_t *greeting = greeting_new(PURPOSE_PAIR, domain);

    json_set_text(greeting, "secret", secret);
    return pairing_redeem(&store->live, greeting, key, now_ms, txn);
}

static void only_the_named_guest_may_redeem_the_secret_in_time(UNUSED void **state)
{
    const struct hex stored_id = invitation_id("secret");
    const struct {
        const char *domain, *secret, *key;
        int64_t now_ms;
        enum refusal refusal;
    } cases[] = {
        { "bob", "secret", "key-of-bob", EXPIRES_MS - 1, REFUSAL_NONE },
        { "bob", "secret", "key-of-bob", EXPIRES_MS, REFUSAL_INVITATION_EXPIRED },
        { "bob", "guess", "key-of-bob", 1, REFUSAL_INVITATION_UNKNOWN },
        { "bob", NULL, "key-of-bob", 1, REFUSAL_INVITATION_UNKNOWN },
        { "bob", stored_id.text, "key-of-bob", 1, REFUSAL_INVITATION_UNKNOWN },
        { "carol", "secret", "key-of-carol", 1, REFUSAL_INVITATION_OTHER_GUEST },
        { "bob", "secret", "another-key", 1, REFUSAL_KEY_CHANGED },
    };
    AUTO(memory_store_release) struct memory_store store = { 0 };

    invite_bob(&store);
    sample_pair(&store, "bob");
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(txn_release) struct txn txn = { 0 };

        assert_int_equal(
            redeem(&store, cases[i].domain, cases[i].secret, cases[i].key, cases[i].now_ms, &txn),
            cases[i].refusal);
        assert_int_equal(txn_is_empty(&txn), cases[i].refusal != REFUSAL_NONE);
    }
}

static void of_two_that_redeem_at_once_only_one_is_pinned(UNUSED void **state)
{
    AUTO(memory_store_release) struct memory_store store = { 0 };
    struct txn first = { 0 }, second = { 0 };

    invite_bob(&store);
    assert_int_equal(redeem(&store, "bob", "secret", "one", 1, &first), REFUSAL_NONE);
    assert_int_equal(redeem(&store, "bob", "secret", "two", 1, &second), REFUSAL_NONE);
    assert_true(memory_store_commit(&store, &first));
    assert_false(memory_store_commit(&store, &second));
    assert_json(docs_body(&store.live, KIND_PEER, "bob"),
                "{'role': 'partner', 'fingerprint': 'one', 'paired_ms': 1}");
    memory_store_remove(&store, KIND_PEER, "bob");
    assert_int_equal(redeem(&store, "bob", "secret", "two", 2, &second), REFUSAL_INVITATION_USED);
}

static void a_guest_takes_a_new_address_but_never_a_new_key(UNUSED void **state)
{
    AUTO(memory_store_release) struct memory_store store = { 0 };
    struct invitation invitation = { "alice", "bob", { "127.0.0.1", 1080 }, { "key-of-alice" } };
    struct txn txn = { 0 };
    struct error err;

    sample_pair(&store, "alice");
    assert_fails(pairing_check(&store.live, &invitation, "alice", &err), "from alice itself");
    assert_fails(pairing_check(&store.live, &invitation, "carol", &err), "is for bob");
    assert_ok(pairing_check(&store.live, &invitation, "bob", &err));
    pairing_accept(&store.live, &invitation, 1, &txn);
    assert_true(memory_store_commit(&store, &txn));
    assert_string_equal(json_get_text(docs_body(&store.live, KIND_PEER, "alice"), "address"),
                        "127.0.0.1:1080");
    invitation.fingerprint = (struct hex){ "another-key" };
    assert_fails(pairing_check(&store.live, &invitation, "bob", &err), "sotto peer rm alice");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_named_guest_may_redeem_the_secret_in_time),
        cmocka_unit_test(of_two_that_redeem_at_once_only_one_is_pinned),
        cmocka_unit_test(a_guest_takes_a_new_address_but_never_a_new_key),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

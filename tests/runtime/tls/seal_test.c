#include "runtime/tls/seal.h"

#include <openssl/ec.h>
#include <openssl/evp.h>
#include <openssl/rsa.h>

#include "tests/support/test.h"

static const struct seal_key one = { { 1 } }, other = { { 2 } };

static void a_text_opens_only_under_its_key_and_label(UNUSED void **state)
{
    static const char *const texts[] = { "", "x", "two\nlines, and \xc3\xa9" };

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        AUTO(memory_release) char *sealed = seal(&one, "label", texts[i]);
        AUTO(memory_release) char *again = seal(&one, "label", texts[i]);
        AUTO(buf_release) struct buf out = { 0 };

        assert_string_not_equal(sealed, again);
        assert_false(unseal(&other, "label", sealed, &out));
        assert_false(unseal(&one, "labe", sealed, &out));
        assert_true(unseal(&one, "label", sealed, &out));
        assert_string_equal(buf_text(&out), texts[i]);
    }
}

static void no_changed_or_shortened_text_opens(UNUSED void **state)
{
    AUTO(memory_release) char *sealed = seal(&one, "label", "a password");
    AUTO(buf_release) struct buf out = { 0 };

    for (char *at = sealed; *at; at++) {
        char kept = *at;

        *at = kept == 'A' ? 'B' : 'A';
        assert_false(unseal(&one, "label", sealed, &out));
        *at = '\0';
        assert_false(unseal(&one, "label", sealed, &out));
        *at = kept;
    }
    assert_int_equal(out.length, 0);
}

/* Takes `from`. */
static struct seal_key derive(EVP_PKEY *from)
{
    struct seal_key key;
    struct error err;

    assert_ok(seal_key_derive(from, &key, &err));
    EVP_PKEY_free(from);
    return key;
}

/* The P-256 key whose secret number is the bytes 1 to 32. */
static EVP_PKEY *known_key(void)
{
    uint8_t der[51] = { 0x30, 0x31, 2,    1,    1,    4,    32, [39] = 0xa0, 10, 6,
                        8,    0x2a, 0x86, 0x48, 0xce, 0x3d, 3,  1,           7 };
    const uint8_t *at = der;

    for (uint8_t i = 1; i <= 32; i++)
        der[6 + i] = i;
    return d2i_PrivateKey(EVP_PKEY_EC, NULL, &at, sizeof der);
}

/* Python's hashlib.blake2b gave the key, and libsodium called from Python the sealed text. */
static void what_a_store_holds_stays_readable(UNUSED void **state)
{
    struct seal_key key = derive(known_key());
    AUTO(buf_release) struct buf out = { 0 };

    assert_true(unseal(&key, "label",
                       "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXi+fHVX8mNAfuksLTRv2Yxy+UH4U=", &out));
    assert_string_equal(buf_text(&out), "kept");
}

static void each_ec_or_rsa_key_gives_a_key_of_its_own(UNUSED void **state)
{
    struct seal_key keys[] = { derive(EVP_EC_gen("P-256")), derive(EVP_EC_gen("P-256")),
                               derive(EVP_RSA_gen(1024)), derive(EVP_RSA_gen(1024)) };

    for (size_t i = 1; i < ARRAY_SIZE(keys); i++)
        assert_memory_not_equal(&keys[i - 1], &keys[i], sizeof keys[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_text_opens_only_under_its_key_and_label),
        cmocka_unit_test(no_changed_or_shortened_text_opens),
        cmocka_unit_test(what_a_store_holds_stays_readable),
        cmocka_unit_test(each_ec_or_rsa_key_gives_a_key_of_its_own),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "runtime/tls/credential.h"

#include <openssl/x509v3.h>
#include <stdio.h>
#include <sys/stat.h>

#include "runtime/base/alloc.h"
#include "tests/support/test.h"

static const struct credential_spec authority_spec = { "ca", "Test", "alice" };

static char *path_of(const char *folder, const char *name)
{
    return xasprintf("%s/%s", folder, name);
}

static void an_authority_is_made_once_with_a_private_key_file(UNUSED void **state)
{
    AUTO(test_folder_release) char *folder = test_folder();
    AUTO(memory_release) char *key_path = path_of(folder, "ca.key");
    AUTO(memory_release) char *certificate_path = path_of(folder, "ca.crt");
    struct credential loaded[3] = { 0 };
    struct stat status;
    struct error err;

    assert_ok(credential_load(folder, &authority_spec, &loaded[0], &err));
    assert_int_equal(stat(key_path, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
    assert_ok(credential_load(folder, &authority_spec, &loaded[1], &err));
    assert_int_equal(X509_cmp(loaded[0].certificate, loaded[1].certificate), 0);

    /* As after a crash between the two writes. */
    assert_int_equal(unlink(certificate_path), 0);
    assert_ok(credential_load(folder, &authority_spec, &loaded[2], &err));
    assert_string_equal(certificate_fingerprint(loaded[0].certificate).text,
                        certificate_fingerprint(loaded[2].certificate).text);
    for (size_t i = 0; i < ARRAY_SIZE(loaded); i++)
        credential_release(&loaded[i]);
}

static void an_authority_with_a_bad_key_is_an_error_and_is_never_replaced(UNUSED void **state)
{
    static const struct {
        const char *key_from, *message;
    } cases[] = {
        { NULL, "ca.key is missing; restore it from a backup" },
        { "other.key", "ca.key is not the key of its certificate" },
        { "other.crt", "ca.key does not hold a PEM private key" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(test_folder_release) char *folder = test_folder();
        AUTO(memory_release) char *key_path = path_of(folder, "ca.key");
        struct credential credential = { 0 };
        struct error err;

        assert_ok(credential_load(folder, &authority_spec, &credential, &err));
        credential_release(&credential);
        assert_ok(credential_load(folder, &(struct credential_spec){ "other", "Test", "alice" },
                                  &credential, &err));
        credential_release(&credential);
        assert_int_equal(unlink(key_path), 0);
        if (cases[i].key_from) {
            AUTO(memory_release) char *from = path_of(folder, cases[i].key_from);

            assert_int_equal(rename(from, key_path), 0);
        }
        for (int attempt = 0; attempt < 2; attempt++)
            assert_fails(credential_load(folder, &authority_spec, &credential, &err),
                         cases[i].message);
    }
}

static void an_issued_certificate_is_made_again_only_when_its_spec_changes(UNUSED void **state)
{
    static const struct {
        const char *hosts;
        int issuer;
        bool remade;
    } steps[] = {
        { "['localhost', '::1']", 0, true },
        { "['::1', 'localhost']", 0, false },
        { "['localhost', '::1', 'alice.example']", 0, true },
        { "['localhost', '::1']", 0, true },
        { "['localhost', '::1']", 1, true },
        { "[]", 1, true },
        { "[]", 1, false },
    };
    AUTO(test_folder_release) char *folder = test_folder();
    AUTO(credential_release) struct credential before = { 0 };
    struct credential issuers[2] = { 0 };
    struct error err;

    assert_ok(credential_load(folder, &authority_spec, &issuers[0], &err));
    assert_ok(credential_load(folder, &(struct credential_spec){ "other", "Test", "alice" },
                              &issuers[1], &err));
    for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
        AUTO(json_release) json_t *hosts = test_json("%s", steps[i].hosts);
        struct credential_spec spec = { "api", "Test", "alice", &issuers[steps[i].issuer], hosts };
        struct credential now = { 0 };

        assert_ok(credential_load(folder, &spec, &now, &err));
        assert_int_equal(X509_verify(now.certificate, spec.issuer->key), 1);
        assert_int_equal(X509_check_host(now.certificate, "alice.example", 0, 0, NULL),
                         json_has_text(hosts, "alice.example"));
        if (i > 0) {
            assert_int_equal(X509_cmp(now.certificate, before.certificate) != 0, steps[i].remade);
            assert_int_equal(EVP_PKEY_eq(now.key, before.key), 1);
        }
        credential_release(&before);
        before = now;
    }
    credential_release(&issuers[0]);
    credential_release(&issuers[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_authority_is_made_once_with_a_private_key_file),
        cmocka_unit_test(an_authority_with_a_bad_key_is_an_error_and_is_never_replaced),
        cmocka_unit_test(an_issued_certificate_is_made_again_only_when_its_spec_changes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

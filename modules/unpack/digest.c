#include "modules/unpack/digest.h"

#include <assert.h>
#include <sodium.h>
#include <string.h>

#include "runtime/base/scope.h"

/* OpenSSL's, unlike libsodium's, uses the processor's SHA instructions. */
EVP_MD_CTX *digest_begin(void)
{
    EVP_MD_CTX *state = EVP_MD_CTX_new();
    int begun = state && EVP_DigestInit_ex(state, EVP_sha256(), NULL);

    assert(begun);
    return state;
}

void digest_add(EVP_MD_CTX *state, const void *bytes, size_t length)
{
    EVP_DigestUpdate(state, bytes, length);
}

struct digest digest_end(EVP_MD_CTX *state)
{
    struct digest digest = { "sha256:" };
    size_t prefix = strlen(digest.text);
    uint8_t bytes[32] = { 0 };

    EVP_DigestFinal_ex(state, bytes, NULL);
    sodium_bin2hex(digest.text + prefix, sizeof digest.text - prefix, bytes, sizeof bytes);
    return digest;
}

void digest_release(EVP_MD_CTX **state)
{
    EVP_MD_CTX_free(MOVE(*state));
}

/* SHA-256 of a stream, written as images write it. */
#pragma once

#include <openssl/evp.h>

struct digest {
    char text[sizeof "sha256:" + 64];
};

EVP_MD_CTX *digest_begin(void);
void digest_add(EVP_MD_CTX *state, const void *bytes, size_t length);
struct digest digest_end(EVP_MD_CTX *state);
void digest_release(EVP_MD_CTX **state);
